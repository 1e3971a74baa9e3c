//! Whether Slurm is told to run the three hooks: directly, through a glob, or from a site's script.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::installation::Installation;
use super::test::{Fix, Test, Topic, quoted};
use crate::hooks::Hook;
use crate::model::config::Paths;
use crate::slurm::{LiveConfig, Release};

/// Before this release, the last `Prolog=` line hides the others.
const REPEATED_LINES_SINCE: Release = (24, 5);
const LONGEST_SCRIPT: u64 = 1 << 20;
const NHC_CONF: &str = "etc/nhc/nhc.conf";

/// How slurm.conf and the report name a hook.
struct Slot {
    hook: Hook,
    topic: Topic,
    key: &'static str,
    program: &'static str,
}

const SLOTS: [Slot; 3] = [
    Slot {
        hook: Hook::Prolog,
        topic: Topic::Prolog,
        key: "Prolog",
        program: "gpuvet-prolog",
    },
    Slot {
        hook: Hook::Epilog,
        topic: Topic::Epilog,
        key: "Epilog",
        program: "gpuvet-epilog",
    },
    Slot {
        hook: Hook::HealthCheck,
        topic: Topic::HealthCheck,
        key: "HealthCheckProgram",
        program: "gpuvet-healthcheck",
    },
];

pub struct Programs {
    /// What Slurm would start for each of [`SLOTS`].
    configured: [Vec<Program>; 3],
    /// A test job's evidence, which counts however deeply a site's scripts bury the call.
    pub seen_running: Vec<Hook>,
}

struct Program {
    path: PathBuf,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Missing,
    NotExecutable,
    /// Our hook, a link to it, or a script that calls it.
    Ours,
    Foreign,
}

pub fn observe(live: &LiveConfig, paths: &Paths) -> Programs {
    let programs = |slot: &Slot| {
        let files = live.all(slot.key).flat_map(expand);
        let examine = |path: PathBuf| Program {
            kind: kind_of(&path, slot.program, paths),
            path,
        };
        files.map(examine).collect()
    };
    Programs {
        configured: SLOTS.each_ref().map(programs),
        seen_running: Vec::new(),
    }
}

/// A pattern that matches nothing stands for itself, since Slurm fails on it as on a missing file.
fn expand(pattern: &str) -> Vec<PathBuf> {
    let matches: Vec<_> = glob::glob(pattern)
        .into_iter()
        .flatten()
        .flatten()
        .collect();
    if matches.is_empty() {
        vec![pattern.into()]
    } else {
        matches
    }
}

fn kind_of(path: &Path, program: &str, paths: &Paths) -> Kind {
    let Ok(file) = path.canonicalize() else {
        return Kind::Missing;
    };
    if !fs::metadata(&file).is_ok_and(|file| file.permissions().mode() & 0o111 != 0) {
        return Kind::NotExecutable;
    }
    let is_ours = file.ends_with(program)
        || calls(&file, program)
        || (file.ends_with("nhc") && calls(&paths.on_host(NHC_CONF), program));
    if is_ours { Kind::Ours } else { Kind::Foreign }
}

fn calls(script: &Path, program: &str) -> bool {
    let text = File::open(script).and_then(|file| io::read_to_string(file.take(LONGEST_SCRIPT)));
    let is_a_call = |line: &str| !line.trim_start().starts_with('#') && line.contains(program);
    text.is_ok_and(|text| text.lines().any(is_a_call))
}

pub fn judge(programs: &Programs, live: &LiveConfig, installation: &Installation) -> Vec<Test> {
    let judge_slot = |(slot, configured): (&Slot, &Vec<Program>)| {
        let ours = installation.hooks.join(slot.program);
        let with = |kind| configured.iter().find(|program| program.kind == kind);

        if let Some(broken) = with(Kind::Missing).or(with(Kind::NotExecutable)) {
            return slot.judge_broken(broken, &ours);
        }
        match with(Kind::Ours) {
            Some(Program { path, .. }) if slot.hook == Hook::HealthCheck => judge_timer(path, live),
            Some(Program { path, .. }) => Test::ok(slot.topic, path.display()),
            None if programs.seen_running.contains(&slot.hook) => {
                Test::ok(slot.topic, "run by one of the site's scripts")
            }
            None => slot.judge_absent(with(Kind::Foreign), live, &ours),
        }
    };
    let slots = SLOTS.iter().zip(&programs.configured);
    slots.map(judge_slot).collect()
}

impl Slot {
    fn own_line(&self, ours: &Path) -> Fix {
        Fix::in_slurm_conf(format!("{}={}", self.key, ours.display()))
    }

    fn judge_broken(&self, Program { path, kind }: &Program, ours: &Path) -> Test {
        let (problem, fix) = match kind {
            Kind::Missing => ("does not exist", self.own_line(ours)),
            _ => (
                "is not executable",
                Fix::run(format!("chmod +x {}", quoted(path))),
            ),
        };
        let effect = match self.hook {
            Hook::HealthCheck => "no health check runs",
            _ => "any job drains this node",
        };
        let message = format!("{} {problem}, so {effect}", path.display());
        Test::fail(self.topic, message, fix)
    }

    fn judge_absent(&self, foreign: Option<&Program>, live: &LiveConfig, ours: &Path) -> Test {
        let fix = foreign.map_or_else(
            || self.own_line(ours),
            |foreign| self.beside(&foreign.path, live, ours),
        );
        let absence = format!("Slurm does not run {}", self.program);
        match self.hook {
            Hook::HealthCheck => Test::warn(
                self.topic,
                format!("{absence}, so no node is repaired or resumed by itself"),
                fix,
            ),
            _ => Test::fail(self.topic, absence, fix),
        }
    }

    /// How to add our hook and keep the site's own.
    fn beside(&self, foreign: &Path, live: &LiveConfig, ours: &Path) -> Fix {
        let call = quoted(ours);
        if self.hook == Hook::HealthCheck {
            return if foreign.ends_with("nhc") {
                Fix::put(format!("/{NHC_CONF}"), format!("* || {call}"))
            } else {
                Fix::put(foreign.display(), call)
            };
        }
        if let Some(pattern) = live.all(self.key).find(|value| value.contains('*')) {
            let link = quoted(pattern.replace('*', "gpuvet"));
            Fix::run(format!("ln -s {call} {link}"))
        } else if live.release() >= Some(REPEATED_LINES_SINCE) {
            self.own_line(ours)
        } else {
            Fix::put(foreign.display(), format!("{call} || exit 1"))
        }
    }
}

fn judge_timer(program: &Path, live: &LiveConfig) -> Test {
    let topic = Topic::HealthCheck;
    let mut states = live.flags("HealthCheckNodeState");
    // This one spreads the runs over the interval, and chooses no nodes.
    states.retain(|&state| state != "CYCLE");
    match live.seconds("HealthCheckInterval") {
        None | Some(0) => Test::warn(
            topic,
            "it has no interval, so it never runs",
            Fix::in_slurm_conf("HealthCheckInterval=300"),
        ),
        Some(_) if !states.is_empty() && !states.contains(&"ANY") => Test::warn(
            topic,
            format!("it runs only on nodes that are {}", states.join(" or ")),
            Fix::in_slurm_conf("HealthCheckNodeState=ANY"),
        ),
        Some(seconds) => Test::ok(topic, format!("{}, every {seconds} s", program.display())),
    }
}
