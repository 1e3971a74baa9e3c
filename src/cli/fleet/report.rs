//! `gpuvet report`: a reliability study of many nodes.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::cluster;
use crate::cli::output::{FAINT, STRONG};
use crate::cli::{Common, Exit, Outcome};
use crate::model::parse_duration;
use crate::reports::fleet::Report;
use crate::reports::fleet::accounting::{BadRow, Dates};
use crate::reports::fleet::input::{Accounting, Logs};
use crate::reports::fleet::logs::{HALF_A_YEAR, Settings};
use crate::reports::fleet::show::{Table, figures, page, sections};
use crate::reports::fleet::study::{Hardware, Method, Model};

/// The period, if neither an option nor a file gives one.
const USUAL_PERIOD: SignedDuration = SignedDuration::from_hours(30 * 24);

const GUESSED_PERIOD: &str = "Rates depend on the period, which was taken from the files. If they hold only errors, give --since and --until.";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Kernel logs, syslog and nodes' histories, as files or directories
    #[arg(long, value_name = "PATH", num_args = 1..)]
    logs: Vec<PathBuf>,

    /// Saved output of `sacct -aXDP -o JobID,JobIDRaw,User,State,Start,End,NodeList,AllocTRES,AdminComment`
    #[arg(long, value_name = "SACCT", num_args = 1..)]
    jobs: Vec<PathBuf>,

    /// Saved output of `sacctmgr -P show event`
    #[arg(long, value_name = "EVENTS", num_args = 1..)]
    drains: Vec<PathBuf>,

    /// Ask Slurm for jobs, drains and GPUs [default: only if no file is given]
    #[arg(long)]
    slurm: bool,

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

    /// The memory of one GPU
    #[arg(long, value_name = "GB", value_parser = gigabytes)]
    gpu_memory: Option<f64>,

    /// One model of GPU, such as H100:4:96:gh[001-152]; repeat it for each
    #[arg(long = "model", value_name = "NAME:GPUS-PER-NODE:GB:NODES")]
    models: Vec<Model>,

    /// Identical errors on one GPU this close together are one error
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_duration)]
    merge_window: Duration,

    /// A job that fails this soon after an error was failed by it
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = parse_duration)]
    failure_window: Duration,

    /// Also write a self-contained page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

fn date(text: &str) -> Result<Timestamp, BadRow> {
    Dates::new(TimeZone::system()).read(text.trim())
}

fn gigabytes(text: &str) -> Result<f64, &'static str> {
    let number = text
        .to_lowercase()
        .trim_end_matches("gb")
        .trim()
        .parse()
        .ok();
    number
        .filter(|gb: &f64| gb.is_finite() && *gb > 0.0)
        .ok_or("expected a number such as 80")
}

pub fn run(args: &Args, common: &Common) -> Outcome {
    let config = common.options.load()?;
    let settings = Settings {
        zone: TimeZone::system(),
        overrides: config.xid.class.clone(),
        longest_pause: args.merge_window,
    };
    let mut accounting = Accounting::read(&args.jobs, &args.drains)?;
    let accounted = accounting.span().period();
    let logs = Logs::read(&args.logs, &settings, args.horizon(accounted.as_ref()))?;
    let covered = logs.span.period().or(accounted);
    let period = args.period(covered.clone())?;

    let mut hardware = args.hardware();
    if args.asks_slurm() {
        cluster::add_accounting(&mut accounting, &period, &config)?;
        if hardware.gpus().is_none() {
            hardware.models = cluster::models(&config)?;
        }
    }
    let method = Method {
        period,
        merge_window: args.merge_window,
        failure_window: args.failure_window,
        hardware,
    };
    let progress = ProgressBar::new_spinner().with_message("matching jobs to errors");
    progress.enable_steady_tick(Duration::from_millis(100));
    let mut report = Report::new(logs, accounting, &method);
    progress.finish_and_clear();
    if covered.is_some() && args.since.and(args.until).is_none() && report.study.gpus.is_some() {
        report.notes.push(GUESSED_PERIOD.into());
    }
    if let Some(path) = &args.html {
        let written = fs::write(path, page(&report.study, &report.notes)?);
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    common.output.show(&report)?;
    Ok(Exit::Success)
}

impl Args {
    fn asks_slurm(&self) -> bool {
        self.slurm
            || [&self.logs, &self.jobs, &self.drains]
                .iter()
                .all(|paths| paths.is_empty())
    }

    fn hardware(&self) -> Hardware {
        Hardware {
            gpus: self.gpus,
            gpus_per_node: self.gpus_per_node,
            memory_gb: self.gpu_memory,
            models: self.models.clone(),
        }
    }

    /// A date with no year goes into the twelve months before this, which are centred on the period.
    /// If no option gives the period, the tables of jobs and drains tell the year.
    fn horizon(&self, accounted: Option<&Range<Timestamp>>) -> Timestamp {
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
    fn period(&self, covered: Option<Range<Timestamp>>) -> Result<Range<Timestamp>> {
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

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "{STRONG}GPU reliability, {}{STRONG:#}",
            figures::scope(&self.study)
        )?;
        writeln!(f, "Ranges in brackets are 95% confidence intervals.\n")?;
        let figures = figures::headlines(&self.study).into_iter();
        let figures = figures.map(|figure| [figure.label.into(), figure.value, figure.detail]);
        write!(f, "{}", Table::new(["", ">", ""], figures))?;
        for section in sections::all(&self.study) {
            write!(
                f,
                "\n{STRONG}{}{STRONG:#}\n{}",
                section.title, section.table
            )?;
        }
        if !self.notes.is_empty() {
            writeln!(f)?;
        }
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "{FAINT}{note}{FAINT:#}"))
    }
}
