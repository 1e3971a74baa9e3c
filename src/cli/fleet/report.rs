//! `gpuvet report`: a reliability study of many nodes.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::cluster;
use super::scope::Scope;
use crate::cli::{Common, Exit, Outcome};
use crate::model::parse_duration;
use crate::reports::fleet::Report;
use crate::reports::fleet::input::{Accounting, Logs};
use crate::reports::fleet::logs::Settings;
use crate::reports::fleet::show::page;
use crate::reports::fleet::study::{Method, period_before};

const GUESSED_PERIOD: &str = "Rates depend on the period, which was taken from the files. If they hold only errors, give --since and --until.";

#[derive(Debug, clap::Args)]
pub struct Arguments {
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

    #[command(flatten)]
    scope: Scope,

    /// The memory of one GPU
    #[arg(long, value_name = "GB", value_parser = gigabytes)]
    gpu_memory: Option<f64>,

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

pub fn run(arguments: &Arguments, common: &Common) -> Outcome {
    let config = common.options.load()?;
    let settings = Settings {
        zone: TimeZone::system(),
        overrides: config.xid.class.clone(),
        longest_pause: arguments.merge_window,
    };
    let mut accounting = Accounting::read(&arguments.jobs, &arguments.drains)?;
    let accounted = accounting.span().period();
    let logs = Logs::read(
        &arguments.logs,
        &settings,
        arguments.scope.horizon(accounted.as_ref()),
    )?;
    let covered = logs.span.period().or(accounted);
    let period = arguments.scope.period(covered.clone())?;

    let mut hardware = arguments.scope.hardware();
    hardware.memory_gb = arguments.gpu_memory;
    if arguments.asks_slurm() {
        let both_periods = period_before(&period).start.max(Timestamp::UNIX_EPOCH)..period.end;
        cluster::add_accounting(&mut accounting, &both_periods, &config)?;
        if hardware.gpus().is_none() {
            hardware.models = cluster::models(&config)?;
        }
    }
    let method = Method {
        period,
        merge_window: arguments.merge_window,
        failure_window: arguments.failure_window,
        stop_grace: config.jobs.stop_grace,
        hardware,
    };
    let progress = ProgressBar::new_spinner().with_message("matching jobs to errors");
    progress.enable_steady_tick(Duration::from_millis(100));
    let mut report = Report::new(logs, accounting, &method);
    progress.finish_and_clear();
    if covered.is_some() && !arguments.scope.gives_the_period() && report.study.gpus.is_some() {
        report.notes.push(GUESSED_PERIOD.into());
    }
    if let Some(path) = &arguments.html {
        let written = fs::write(path, page(&report.study, &report.notes)?);
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    common.output.show(&report)?;
    Ok(Exit::Success)
}

impl Arguments {
    fn asks_slurm(&self) -> bool {
        self.slurm
            || [&self.logs, &self.jobs, &self.drains]
                .iter()
                .all(|paths| paths.is_empty())
    }
}
