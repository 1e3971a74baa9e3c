//! Asks Slurm for a period's jobs and drains, and for the GPUs that it has.

use std::io::Cursor;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish};
use jiff::{SignedDuration, Timestamp};

use crate::model::config::Config;
use crate::reports::fleet::input::Accounting;
use crate::reports::fleet::input::files::Blocks;
use crate::reports::fleet::study::Model;
use crate::slurm::Slurm;

/// slurmdbd builds each answer in memory, and refuses one that grows too large.
const ONE_QUERY: SignedDuration = SignedDuration::from_hours(7 * 24);

/// A person is waiting rather than a job, so the hooks' limit does not apply.
const PATIENCE: Duration = Duration::from_secs(600);

const ADVICE: &str = "cannot read Slurm's accounting (for saved files, give --logs or --jobs)";

pub fn add_accounting(
    accounting: &mut Accounting,
    period: &Range<Timestamp>,
    config: &Config,
) -> Result<()> {
    let slurm = Slurm::new(config);
    let weeks = weeks(period);
    let progress = ProgressBar::new(weeks.len() as u64).with_finish(ProgressFinish::AndClear);
    for week in progress.wrap_iter(weeks.iter()) {
        slurm.allow(PATIENCE);
        let jobs = slurm
            .job_table(week, config.jobs.comment.slurm_name())
            .context(ADVICE)?;
        accounting.add_jobs("sacct", Blocks::new(Cursor::new(jobs)))?;
    }
    accounting.is_from_slurm = true;
    add_drains(accounting, period, config).context(ADVICE)
}

pub fn add_drains(
    accounting: &mut Accounting,
    period: &Range<Timestamp>,
    config: &Config,
) -> Result<()> {
    let slurm = Slurm::new(config);
    slurm.allow(PATIENCE);
    let drains = slurm.drain_table(period)?;
    accounting.add_drains("sacctmgr", Blocks::new(Cursor::new(drains)))
}

/// The GPUs that the cluster has today.
pub fn models(config: &Config) -> Result<Vec<Model>> {
    let gres = Slurm::new(config).gres_of_nodes();
    Ok(Model::from_sinfo(&gres.context(
        "cannot count the GPUs (give --model or --gpus)",
    )?))
}

fn weeks(period: &Range<Timestamp>) -> Vec<Range<Timestamp>> {
    let week_from = |start: Timestamp| {
        let end = start
            .checked_add(ONE_QUERY)
            .map_or(period.end, |end| end.min(period.end));
        Some(start..end).filter(|week| !week.is_empty())
    };
    std::iter::successors(week_from(period.start), |week| week_from(week.end)).collect()
}
