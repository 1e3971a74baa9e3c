//! The srun command for one attempt.
//!
//! srun inherits the job's totals of tasks and GPUs, which are too many for a step without the spares.

use std::collections::BTreeMap;

use super::{Attempt, SrunOptions};
use crate::model::{Hostlist, fold_hostnames};

const ATTEMPT: &str = "GPUVET_ATTEMPT";
const MASTER: &str = "MASTER_ADDR";
const JOB_GPUS: &str = "SLURM_GPUS";
const GPU_OPTIONS: [&str; 4] = [
    "--gpus-per-node",
    "--gpus-per-socket",
    "--gpus-per-task",
    "--gres",
];

/// The variables that `gpuvet retry` was started with.
#[derive(Debug, Default)]
pub struct Environment(pub BTreeMap<String, String>);

impl Environment {
    pub fn get(&self, name: &str) -> Option<&str> {
        let value = self.0.get(name).map(String::as_str);
        value.filter(|value| !value.is_empty())
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        self.get(name)?.parse().ok()
    }

    fn job_nodes(&self) -> Vec<String> {
        let nodes = self.get("SLURM_JOB_NODELIST").map(str::parse::<Hostlist>);
        nodes
            .into_iter()
            .flatten()
            .flat_map(|nodes| nodes.expand())
            .collect()
    }
}

#[derive(Debug, PartialEq)]
pub struct Launch {
    /// All that comes before the command.
    pub options: Vec<String>,
    /// `None` removes one.
    pub variables: Vec<(&'static str, Option<String>)>,
}

/// `is_this_machine` may have to wait for a name server, so it is asked only if nothing else can tell.
pub fn launch(
    attempt: &Attempt,
    user: &SrunOptions,
    environment: &Environment,
    is_this_machine: impl Fn(&str) -> bool,
) -> Launch {
    let width = attempt.nodes.len();
    let job_width = environment.job_nodes().len().max(width);
    let nodelist = fold_hostnames(attempt.nodes.iter().map(String::as_str));

    // Without the second, srun would answer SIGINT with a status report.
    let mut options = vec!["--gpuvet-on-fault=stop".into(), "--disable-status".into()];
    options.extend((attempt.number > 1).then(|| "--open-mode=append".into()));
    options.extend([format!("--nodes={width}"), format!("--nodelist={nodelist}")]);
    options.extend(tasks(width, job_width, user, environment));
    options.extend(export(user, environment));
    let sharing: &[&str] = match (attempt.must_overlap, user.is_exclusive) {
        (false, false) => &[],
        (false, true) => &["--exclusive"],
        (true, false) => &["--overlap"],
        // srun refuses --exclusive beside --overlap, and this is the rest of its meaning.
        (true, true) => &["--overlap", "--exact"],
    };
    options.extend(sharing.iter().map(ToString::to_string));

    let mut variables = vec![
        (ATTEMPT, Some(attempt.number.to_string())),
        (MASTER, master(attempt, environment, is_this_machine)),
    ];
    let can_inherit = width == job_width && !attempt.must_overlap;
    let inherited = environment.get(JOB_GPUS).filter(|_| !can_inherit);
    variables.extend(inherited.map(|_| (JOB_GPUS, None)));
    let share = inherited
        .filter(|_| !user.has(&GPU_OPTIONS))
        .map(|total| scale(total, |count| Some((count / job_width).max(1) * width)));
    let total = user.gpus.clone().or(share.flatten());
    options.extend(total.map(|total| gpus(&total, attempt)));

    // These can then overrule ours, and a word among them that begins the command cannot swallow ours.
    options.extend(user.others.iter().cloned());
    Launch { options, variables }
}

fn tasks(
    width: usize,
    job_width: usize,
    user: &SrunOptions,
    environment: &Environment,
) -> Vec<String> {
    let of_the_job = || match environment.number("SLURM_NTASKS") {
        Some(total) => Some((total / job_width).max(1)),
        None => environment.number("SLURM_NTASKS_PER_NODE"),
    };
    let per_node = match (user.tasks_per_node, user.tasks) {
        (Some(per_node), _) => Some(per_node),
        (None, Some(total)) => (total % width == 0).then_some(total / width),
        (None, None) => of_the_job().filter(|_| width < job_width),
    };
    // Slurm 22.05 needs the total even beside --ntasks-per-node.
    let total = user.tasks.or(per_node.map(|per_node| per_node * width));
    let mut options = Vec::from_iter(total.map(|total| format!("--ntasks={total}")));

    let counts_by_gpu =
        user.has(&["--ntasks-per-gpu"]) || environment.get("SLURM_NTASKS_PER_GPU").is_some();
    let Some(per_node) = per_node.filter(|_| !counts_by_gpu) else {
        return options;
    };
    options.push(format!("--ntasks-per-node={per_node}"));
    if lacks_cpus(per_node, environment) {
        options.push("--overcommit".into());
        // In blocks, the node with the most CPUs would still get the most tasks.
        if !user.has(&["-m", "--distribution"]) {
            options.push("--distribution=cyclic".into());
        }
    }
    options
}

/// For a job-wide `--ntasks`, Slurm may give one node most of the CPUs: `4,1(x2)`.
fn lacks_cpus(tasks_per_node: usize, environment: &Environment) -> bool {
    let list = environment.get("SLURM_TASKS_PER_NODE").unwrap_or_default();
    let room = |item: &str| item.split('(').next()?.parse::<usize>().ok();
    let mut rooms = list.split(',').filter_map(room);
    list.contains(',') && rooms.any(|room| room < tasks_per_node)
}

/// Beside `--overlap`, Slurm 22.05 answers `--gpus` with a single GPU on the first node.
fn gpus(total: &str, attempt: &Attempt) -> String {
    let width = attempt.nodes.len();
    match scale(total, |count| (count % width == 0).then_some(count / width)) {
        Some(per_node) if attempt.must_overlap => format!("--gpus-per-node={per_node}"),
        _ => format!("--gpus={total}"),
    }
}

/// Changes each count in `24`, or in `h100:16,a100:8`.
fn scale(gpus: &str, change: impl Fn(usize) -> Option<usize>) -> Option<String> {
    let scaled = |item: &str| {
        let (model, count) = item.split_at(item.rfind(':').map_or(0, |colon| colon + 1));
        Some(format!("{model}{}", change(count.parse().ok()?)?))
    };
    let items: Option<Vec<String>> = gpus.split(',').map(scaled).collect();
    Some(items?.join(","))
}

/// Our two variables have to reach the tasks even under `--export=NONE`.
fn export(user: &SrunOptions, environment: &Environment) -> Option<String> {
    let inherited = || {
        let names = ["SRUN_EXPORT_ENV", "SLURM_EXPORT_ENV"];
        names.into_iter().find_map(|name| environment.get(name))
    };
    let list = user.export.as_deref().or_else(inherited)?;
    let has = |word| list.split(',').any(|item| item.eq_ignore_ascii_case(word));
    Some(if has("ALL") {
        format!("--export={list}")
    } else if has("NONE") || has("NIL") {
        format!("--export={ATTEMPT},{MASTER}")
    } else {
        format!("--export={list},{ATTEMPT},{MASTER}")
    })
}

/// The user's choice stands, unless it is one of the job's nodes that this attempt leaves out.
fn master(
    attempt: &Attempt,
    environment: &Environment,
    is_this_machine: impl Fn(&str) -> bool,
) -> Option<String> {
    let batch_host = environment.get("SLURMD_NODENAME");
    let lacks_the_batch_host =
        batch_host.is_some_and(|host| attempt.nodes.iter().all(|node| node != host));
    let is_left_out = |address: &str| {
        let host = address.split('.').next().unwrap_or(address);
        let is_named = |node: &String| {
            [address, host]
                .iter()
                .any(|name| node.eq_ignore_ascii_case(name))
        };
        if environment.job_nodes().iter().any(is_named) {
            return !attempt.nodes.iter().any(is_named);
        }
        // Scripts often take it from `hostname -i`, or name the batch host's fast interface.
        let is_loopback = ["localhost", "127", "::1"].contains(&host);
        lacks_the_batch_host && !is_loopback && is_this_machine(address)
    };
    match environment.get(MASTER) {
        Some(address) if !is_left_out(address) => Some(address.to_owned()),
        _ => attempt.nodes.first().cloned(),
    }
}
