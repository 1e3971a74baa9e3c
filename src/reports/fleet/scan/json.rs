//! A scan as JSON. Its lists are written as they are made, since they can be very long.

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::{Scan, Verdict};
use crate::model::{Class, EventKind, GpuId, PciAddress, Remedy, SCHEMA};
use crate::reports::fleet::logs::{Clock, Line, SavedIncident};

#[derive(Serialize)]
struct ScanJson<'a, Incidents, Events> {
    schema: u32,
    verdict: Verdict,
    kernel_logs: usize,
    incidents: Incidents,
    events: Events,
    notes: &'a [String],
}

struct List<I>(I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for List<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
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
            schema: SCHEMA,
            verdict: self.verdict(),
            kernel_logs: self.0.kernel_logs,
            incidents: List(incidents),
            events: List(events),
            notes: &self.0.notes,
        };
        json.serialize(serializer)
    }
}
