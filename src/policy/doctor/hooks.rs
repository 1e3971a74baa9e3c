//! Whether Slurm is told to run the three hooks: directly, through a glob, or from a site's script.

use std::path::{Path, PathBuf};

use super::installation::Installation;
use super::test::{Fix, Test, Topic, quoted};
use crate::model::{LiveConfig, SlurmRelease};

/// Before this release, the last `Prolog=` line hides the others.
const REPEATED_LINES_SINCE: SlurmRelease = (24, 5);
pub const NHC_CONF: &str = "etc/nhc/nhc.conf";

/// How slurm.conf and the report name a hook.
pub struct Slot {
    pub topic: Topic,
    pub key: &'static str,
    pub program: &'static str,
}

pub const SLOTS: [Slot; 3] = [
    Slot {
        topic: Topic::Prolog,
        key: "Prolog",
        program: "gpuvet-prolog",
    },
    Slot {
        topic: Topic::Epilog,
        key: "Epilog",
        program: "gpuvet-epilog",
    },
    Slot {
        topic: Topic::HealthCheck,
        key: "HealthCheckProgram",
        program: "gpuvet-healthcheck",
    },
];

pub struct Programs {
    /// What Slurm would start for each of [`SLOTS`].
    pub configured: [Vec<Program>; 3],
    /// A test job's evidence, which counts however deeply a site's scripts bury the call.
    pub seen_running: Vec<Topic>,
}

pub struct Program {
    pub path: PathBuf,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Missing,
    NotExecutable,
    /// Our hook, a link to it, or a script that calls it.
    Ours,
    Foreign,
}

pub fn judge(programs: &Programs, live: &LiveConfig, installation: &Installation) -> Vec<Test> {
    let judge_slot = |(slot, configured): (&Slot, &Vec<Program>)| {
        let ours = installation.hooks.join(slot.program);
        let with = |kind| configured.iter().find(|program| program.kind == kind);

        if let Some(broken) = with(Kind::Missing).or(with(Kind::NotExecutable)) {
            return slot.judge_broken(broken, &ours);
        }
        match with(Kind::Ours) {
            Some(Program { path, .. }) if slot.topic == Topic::HealthCheck => {
                judge_timer(path, live)
            }
            Some(Program { path, .. }) => Test::ok(slot.topic, path.display()),
            None if programs.seen_running.contains(&slot.topic) => {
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
        let effect = match self.topic {
            Topic::HealthCheck => "no health check runs",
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
        match self.topic {
            Topic::HealthCheck => Test::warn(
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
        if self.topic == Topic::HealthCheck {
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
