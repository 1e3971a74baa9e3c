//! What slurmd tells a prolog or an epilog about the job.

use std::env;
use std::path::PathBuf;

use super::gres;
use crate::model::{GpuRequest, Job, TestRequest, TestScope, TestSize};

/// `None` when the program was not started by Slurm.
pub fn job(node: &str) -> Option<Job> {
    let list = |name| {
        variable(name)
            .split(',')
            .filter(|item| !item.is_empty())
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    let positions: Vec<u32> = list("SLURM_JOB_GPUS")
        .iter()
        .filter_map(|position| position.parse().ok())
        .collect();
    let layout = env::var_os("SLURM_CONF")
        .map(|path| gres::layout(&PathBuf::from(path), node, !positions.is_empty()));
    Some(Job {
        id: variable("SLURM_JOB_ID").parse().ok()?,
        restarts: variable("SLURM_JOB_RESTART_COUNT").parse().unwrap_or(0),
        uid: variable("SLURM_JOB_UID").parse().ok(),
        gpus: GpuRequest {
            positions,
            visible: list("CUDA_VISIBLE_DEVICES"),
            layout: layout.unwrap_or_default(),
        },
        // The plugin sets this for `--gpuvet-requeue`. A user can too, and gains only the same.
        wants_requeue: variable("SPANK_GPUVET_REQUEUE") == "1",
        exit: variable("SLURM_JOB_EXIT_CODE2"),
        slurm_conf: env::var_os("SLURM_CONF").map(PathBuf::from),
    })
}

/// What `gpuvet test` may use, in a job or outside one.
pub fn test_request(size: TestSize) -> TestRequest {
    let job = variable("SLURM_JOB_ID").parse().ok();
    let scope = match env::var("CUDA_VISIBLE_DEVICES") {
        Ok(names) => TestScope::Visible(
            names
                .split_terminator(',')
                .map(|name| name.trim().to_owned())
                .collect(),
        ),
        Err(_) if job.is_some() => TestScope::Allocated,
        Err(_) => TestScope::Free,
    };
    TestRequest { size, job, scope }
}

/// Whether the step's first task on this node has the same GPUs as this one, and so speaks for both.
pub fn is_a_spare_task() -> bool {
    let number = |name| variable(name).parse().unwrap_or(0);
    let own_gpus = variable("CUDA_VISIBLE_DEVICES").split(',').count();
    number("SLURM_LOCALID") > 0 && own_gpus >= number("SLURM_GPUS_ON_NODE")
}

/// See [`gres::gpus_are_exclusive`].
pub fn gpus_are_exclusive() -> bool {
    env::var_os("SLURM_CONF").is_some_and(|path| gres::gpus_are_exclusive(path.as_ref()))
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
