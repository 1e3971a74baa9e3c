//! The options that say which period and which fleet a command is about.

use std::ops::Range;

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::reports::fleet::accounting::{BadRow, Dates};
use crate::reports::fleet::logs::HALF_A_YEAR;
use crate::reports::fleet::study::{Hardware, Model};

/// The period, if neither an option nor a file gives one.
const USUAL_PERIOD: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Debug, clap::Args)]
pub struct Scope {
    /// The period's start [default: that of the files; for Slurm, 30 days before its end]
    #[arg(long, value_name = "DATE", value_parser = date)]
    since: Option<Timestamp>,

    /// The first moment after the period [default: the end of the files; for Slurm, now]
    #[arg(long, value_name = "DATE", value_parser = date)]
    until: Option<Timestamp>,

    /// How many GPUs the fleet has, healthy ones included
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    gpus: Option<u64>,

    /// How many GPUs a drained node takes out of service
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    gpus_per_node: Option<u32>,

    /// One model of GPU, such as H100:4:96:gh[001-152]; repeat it for each
    #[arg(long = "model", value_name = "NAME:GPUS-PER-NODE:GB:NODES")]
    models: Vec<Model>,
}

fn date(text: &str) -> Result<Timestamp, BadRow> {
    Dates::new(TimeZone::system()).read(text.trim())
}

impl Scope {
    pub fn gives_the_period(&self) -> bool {
        self.since.is_some() && self.until.is_some()
    }

    pub fn hardware(&self) -> Hardware {
        Hardware {
            gpus: self.gpus,
            gpus_per_node: self.gpus_per_node,
            memory_gb: None,
            models: self.models.clone(),
        }
    }

    /// A date with no year goes into the twelve months before this, which are centred on the period.
    /// If no option gives the period, the tables of jobs and drains tell the year.
    pub fn horizon(&self, accounted: Option<&Range<Timestamp>>) -> Timestamp {
        let later = |time: Timestamp, by| time.checked_add(by).unwrap_or(time);
        match (self.since, self.until) {
            (Some(since), Some(until)) => {
                until.max(later(since, until.duration_since(since) / 2 + HALF_A_YEAR))
            }
            (Some(since), None) => later(since, HALF_A_YEAR * 2),
            (None, Some(until)) => later(until, HALF_A_YEAR),
            (None, None) => accounted.map_or(Timestamp::MAX, |tables| {
                tables.end.max(later(tables.start, HALF_A_YEAR * 2))
            }),
        }
    }

    /// The options decide, and then the time that the files cover.
    pub fn period(&self, covered: Option<Range<Timestamp>>) -> Result<Range<Timestamp>> {
        let (first, last) = covered.map(|span| (span.start, span.end)).unzip();
        let until = self.until.or(last).unwrap_or_else(Timestamp::now);
        let since = self
            .since
            .or(first)
            .unwrap_or(until.saturating_sub(USUAL_PERIOD)?);
        ensure!(
            since < until,
            "the period from {since:.0} until {until:.0} is empty; check --since and --until, which is exclusive"
        );
        Ok(since..until)
    }
}
