//! `gpuvet scan`: the incidents in saved logs.

use std::fmt;
use std::path::PathBuf;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Serialize, Serializer};

use super::logs::Logs;
use super::table::Table;
use crate::checks::xid::INCIDENT_WINDOW;
use crate::cli::output::{BAD, FAINT, GOOD, WARNING, local_time};
use crate::cli::{Common, Exit, Outcome};
use crate::model::{Class, EventKind, GpuId, PciAddress, Remedy, counted};
use crate::reports::fleet::logs::{Clock, Line, SavedIncident, Settings};
use crate::reports::fleet::short_name;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Logs in any usual style, gzipped or not; directories of them; or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(args: &Args, common: &Common) -> Outcome {
    let settings = Settings {
        zone: TimeZone::system(),
        overrides: common.options.load()?.xid.class,
        longest_pause: INCIDENT_WINDOW,
    };
    let scan = Scan(Logs::read(&args.files, &settings, Timestamp::MAX)?);
    common.output.show(&scan)?;
    Ok(match scan.verdict() {
        Verdict::Drain => Exit::Fault,
        _ => Exit::Success,
    })
}

struct Scan(Logs);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Verdict {
    /// There were no kernel messages to judge.
    Unknown,
    Healthy,
    Warning,
    Drain,
}

impl Verdict {
    fn of(class: Class) -> Self {
        match class {
            Class::Info | Class::App => Self::Healthy,
            Class::Watch => Self::Warning,
            Class::Reset | Class::Reboot | Class::Service => Self::Drain,
        }
    }
}

impl Scan {
    fn verdict(&self) -> Verdict {
        match self.0.incidents.iter().map(SavedIncident::class).max() {
            Some(gravest) => Verdict::of(gravest),
            None if self.0.kernel_logs == 0 => Verdict::Unknown,
            None => Verdict::Healthy,
        }
    }

    fn conclusion(&self) -> String {
        let Logs {
            incidents,
            kernel_logs,
            ..
        } = &self.0;
        let draining = incidents
            .iter()
            .filter(|incident| incident.class() >= Class::Reset);
        let nodes = draining
            .clone()
            .map(|incident| &incident.host)
            .unique()
            .count();
        let total = counted(incidents.len(), "incident");
        match self.verdict() {
            Verdict::Unknown => "No kernel messages found: this is not a kernel log.".into(),
            Verdict::Drain => format!(
                "{total}. gpuvet would have drained {} for {} of them.",
                counted(nodes, "node"),
                draining.count()
            ),
            _ if incidents.is_empty() => {
                format!("No GPU errors in {}.", counted(*kernel_logs, "kernel log"))
            }
            _ => format!("{total}. gpuvet would have drained nothing."),
        }
    }
}

impl fmt::Display for Scan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let titles = [
            "When",
            "Host",
            "GPU",
            "Root cause",
            "What followed",
            "gpuvet would",
        ];
        let table = Table::new(titles, self.0.incidents.iter().flat_map(rows));
        if !table.is_empty() {
            writeln!(f, "{table}")?;
        }
        for note in &self.0.notes {
            writeln!(f, "{FAINT}{note}{FAINT:#}")?;
        }
        let style = match self.verdict() {
            Verdict::Healthy => GOOD,
            Verdict::Unknown | Verdict::Warning => WARNING,
            Verdict::Drain => BAD,
        };
        writeln!(f, "{style}{}{style:#}", self.conclusion())
    }
}

/// A row for the incident, and one under it for each further GPU that needs repair.
fn rows(incident: &SavedIncident) -> Vec<[String; 6]> {
    let root = incident.root();
    let others = incident.culprits.iter().skip(1);
    let others: Vec<&Line> = others
        .filter(|culprit| culprit.class >= Class::Reset)
        .map(|culprit| &incident.lines[culprit.line])
        .filter(|line| line.gpu.is_some())
        .collect();

    let has_a_row = |line: &&Line| {
        others
            .iter()
            .chain([&root])
            .any(|row| std::ptr::eq(*row, *line))
    };
    let rest = incident.lines.iter().filter(|line| !has_a_row(line));
    let rest = rest.into_group_map_by(|line| line.name).into_values();
    let rest = rest
        .sorted_by_key(|lines| (lines[0].runs[0], lines[0].name))
        .map(|lines| {
            let count = lines.iter().map(|line| line.count).sum();
            format!("{}{}", short_name(lines[0].name), times(count))
        });

    let gpu = |line: &Line| {
        line.gpu
            .as_ref()
            .and(line.pci)
            .map_or("-".into(), |pci| pci.to_string())
    };
    let mut rows = vec![[
        when(incident),
        incident.host.node().to_string(),
        gpu(root),
        describe(root),
        rest.format(", ").to_string(),
        action(incident.class()),
    ]];
    let blank = String::new;
    rows.extend(others.iter().map(|line| {
        [
            blank(),
            blank(),
            gpu(line),
            describe(line),
            blank(),
            blank(),
        ]
    }));
    rows
}

fn when(incident: &SavedIncident) -> String {
    match (incident.clock, incident.clock.timestamp(incident.began)) {
        (_, Some(time)) => local_time(time).to_string(),
        (Clock::Uptime { .. }, _) => format!("boot + {} s", incident.began.whole_seconds()),
        _ => "no time".into(),
    }
}

fn describe(line: &Line) -> String {
    let number = line.name.code.map(|_| format!("{} ", line.name));
    format!(
        "{}{}{}",
        number.unwrap_or_default(),
        line.summary,
        times(line.count)
    )
}

fn times(count: u64) -> String {
    if count > 1 {
        format!(" (x{count})")
    } else {
        String::new()
    }
}

fn action(class: Class) -> String {
    match class {
        Class::Info => "do nothing".into(),
        Class::App => "blame the program".into(),
        Class::Watch => "warn".into(),
        remedy => format!("drain for {remedy}"),
    }
}

#[derive(Serialize)]
struct ScanJson<'a> {
    verdict: Verdict,
    kernel_logs: usize,
    incidents: Vec<IncidentJson<'a>>,
    events: Vec<EventJson<'a>>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct IncidentJson<'a> {
    verdict: Verdict,
    remedy: Option<Remedy>,
    root: EventJson<'a>,
}

#[derive(Serialize)]
struct EventJson<'a> {
    /// Its incident's place in `incidents`.
    incident: usize,
    time: Option<Timestamp>,
    uptime_seconds: Option<f64>,
    host: Option<&'a str>,
    kind: EventKind,
    code: Option<u32>,
    pci: Option<PciAddress>,
    gpu: Option<&'a GpuId>,
    class: Class,
    summary: &'a str,
    count: u64,
    echo: bool,
}

impl<'a> EventJson<'a> {
    fn new(number: usize, incident: &'a SavedIncident, line: &'a Line) -> Self {
        let (at, _) = line.runs[0];
        Self {
            incident: number,
            time: incident.clock.timestamp(at),
            uptime_seconds: matches!(incident.clock, Clock::Uptime { .. }).then(|| at.seconds()),
            host: incident.host.name(),
            kind: line.name.kind,
            code: line.name.code,
            pci: line.pci,
            gpu: line.gpu.as_ref(),
            class: line.class,
            summary: &line.summary,
            count: line.count,
            echo: line.is_echo,
        }
    }
}

impl Serialize for Scan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let numbered = || self.0.incidents.iter().enumerate();
        let incidents = numbered().map(|(number, incident)| IncidentJson {
            verdict: Verdict::of(incident.class()),
            remedy: incident.class().remedy(),
            root: EventJson::new(number, incident, incident.root()),
        });
        let events = numbered().flat_map(|(number, incident)| {
            incident
                .lines
                .iter()
                .map(move |line| EventJson::new(number, incident, line))
        });
        let json = ScanJson {
            verdict: self.verdict(),
            kernel_logs: self.0.kernel_logs,
            incidents: incidents.collect(),
            events: events.collect(),
            notes: &self.0.notes,
        };
        json.serialize(serializer)
    }
}
