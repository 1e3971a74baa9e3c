//! What a report's figures leave out, and how to get it.

use super::comparison;
use crate::model::counted;
use crate::reports::fleet::accounting::Jobs;
use crate::reports::fleet::study::Study;

pub fn of_jobs(jobs: &Jobs) -> impl Iterator<Item = String> {
    let oddities = [
        (
            jobs.unknown_states,
            "with a State that is not Slurm's, taken not to have failed",
        ),
        (
            jobs.rounded_ends,
            "with no seconds in End, so too few will seem failed by an error. Use sacct's own output",
        ),
    ];
    tallies("job", oddities.map(|(runs, what)| (runs as u64, what)))
}

pub fn of_study(study: &Study) -> impl Iterator<Item = String> {
    let skipped = study.skipped;
    let lines = [
        (
            skipped.lines_without_a_date,
            "skipped for lack of a usable time; syslog and the journal keep one",
        ),
        (skipped.lines_outside_the_period, "outside the period"),
        (
            skipped.lines_without_a_host,
            "with no host name, and so matched to no job",
        ),
    ];
    tallies("error line", lines)
        .chain(gaps(study).map(String::from))
        .chain(study.previous.as_ref().and_then(comparison::caveat))
}

fn tallies<const N: usize>(
    noun: &'static str,
    counts: [(u64, &'static str); N],
) -> impl Iterator<Item = String> {
    let found = counts.into_iter().filter(|(count, _)| *count > 0);
    found.map(move |(count, what)| format!("{} {what}.", counted(count, noun)))
}

fn gaps(study: &Study) -> impl Iterator<Item = &'static str> {
    let unsized_nodes = study
        .downtime
        .as_ref()
        .is_some_and(|downtime| downtime.gpu_hours_lost.is_none());
    let jobs = study.jobs.as_ref();
    let strangers =
        jobs.is_some_and(|jobs| jobs.total > 0 && jobs.hit == 0 && !study.xids.is_empty());
    let gaps = [
        (
            jobs.is_some_and(|jobs| jobs.total == 0),
            "No job in the table ran in the period. Steps, and rows with no Start or NodeList, are skipped.",
        ),
        (
            jobs.is_some_and(|jobs| jobs.total > 0 && jobs.gpu_hours == 0.0),
            "No job has gres/gpu in AllocTRES, so jobs' GPU-hours show as 0.",
        ),
        (
            study.gpus.is_none(),
            "Give --gpus or --model for rates and availability.",
        ),
        (
            unsized_nodes,
            "Give --gpus-per-node or --model for the GPU-hours lost to drains.",
        ),
        (
            jobs.is_some_and(|jobs| jobs.hit > 0 && jobs.failed == 0) && study.faults > 0,
            "No job failed just after an error. Job times are read in the local time zone; if sacct ran in another, set TZ.",
        ),
        (
            strangers,
            "No job met an error. Check that logs and jobs share their node names and time zone.",
        ),
    ];
    gaps.into_iter()
        .filter_map(|(applies, advice)| applies.then_some(advice))
}
