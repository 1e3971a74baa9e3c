//! Whether the health check can find slurm.conf. slurmd gives it no `SLURM_CONF`.

use std::path::Path;

use super::test::{Fix, Test, Topic};
use crate::model::State;
use crate::model::config::Paths;

/// Slurm's commands look in these by themselves, in Debian's and SchedMD's packages.
const USUAL_PLACES: [&str; 2] = ["/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf"];

/// `given` is the `SLURM_CONF` with which `doctor` itself has reached the controller.
pub fn judge(given: Option<&Path>, paths: &Paths, state: &State, config: &Path) -> Option<Test> {
    let is_known = paths.slurm_conf.is_some() || state.slurm_conf.is_some();
    let is_usual = |path: &&Path| USUAL_PLACES.iter().any(|usual| *path == Path::new(usual));
    let unusual = given.filter(|path| !is_known && !is_usual(path))?;
    Some(Test::warn(
        Topic::HealthCheck,
        "it is given no SLURM_CONF, so it may be unable to drain this node until a job has run here",
        Fix::in_section(config, "paths", format!("slurm-conf = {unusual:?}")),
    ))
}
