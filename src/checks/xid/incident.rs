//! Groups a node's events into incidents, and tells causes from echoes.
//!
//! One fault prints dozens of lines on several GPUs, and the cause is often not the first of them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::time::Duration;

use itertools::Itertools;

use super::Assessment;
use crate::model::{
    Blame, Certainty, Class, EventKind, KernelEvent, Message, PciAddress, Rank, Uptime,
};

/// Events no further apart than this belong together.
pub const INCIDENT_WINDOW: Duration = Duration::from_secs(30);

/// One kind of message from one device, however often it was repeated.
#[derive(Clone, Debug)]
pub struct Assessed<'a> {
    pub first: &'a KernelEvent,
    pub last_at: Uptime,
    pub count: usize,
    pub assessment: Assessment,
    /// It only reflects another device's fault, so its own device is not blamed.
    pub is_echo: bool,
    pub novelty: Novelty,
}

/// The watcher reads an incident while it is still being logged, so it comes in parts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Novelty {
    New,
    /// An earlier part had a line of the same kind.
    Repeated,
    /// It is from an earlier part, and this one changes what it means.
    Revised,
    /// It is from an earlier part, and only helps to judge this one.
    Known,
}

/// Never empty, and in order of first appearance.
#[derive(Clone, Debug)]
pub struct Incident<'a>(Vec<Assessed<'a>>);

/// A device with errors of its own in an incident.
#[derive(Clone, Debug)]
pub struct Culprit<'a> {
    pub root: &'a Assessed<'a>,
    /// The gravest class among its errors, which need not be the root's.
    pub class: Class,
    /// Certain if any of its errors that drain is.
    pub certainty: Certainty,
    pub last_at: Uptime,
    pub kills_jobs: bool,
}

/// `events` must be in order of time.
pub fn incidents(
    events: &[KernelEvent],
    assess: impl Fn(&Message) -> Assessment,
) -> Vec<Incident<'_>> {
    incidents_after(&[], events, assess)
}

/// `known` is the [`Incident::latest_lines`] of the last look, which the first incident may continue.
pub fn incidents_after<'a>(
    known: &'a [KernelEvent],
    events: &'a [KernelEvent],
    assess: impl Fn(&Message) -> Assessment,
) -> Vec<Incident<'a>> {
    let belong_together =
        |earlier: &KernelEvent, later: &KernelEvent| later.at.since(earlier.at) <= INCIDENT_WINDOW;
    let incident = |(place, burst): (usize, &'a [KernelEvent])| match known.last() {
        Some(last) if place == 0 && belong_together(last, &burst[0]) => {
            Incident::continued(known, burst, &assess)
        }
        _ => Incident::of(group(burst, &assess)),
    };
    events
        .chunk_by(belong_together)
        .enumerate()
        .map(incident)
        .collect()
}

/// One line for each kind of message from each device.
fn group(events: &[KernelEvent], assess: impl Fn(&Message) -> Assessment) -> Vec<Assessed<'_>> {
    let mut lines: Vec<Assessed> = Vec::new();
    let mut places = BTreeMap::new();
    for event in events {
        let line = Assessed {
            first: event,
            last_at: event.at,
            count: 0,
            assessment: assess(&event.message),
            is_echo: false,
            novelty: Novelty::New,
        };
        let place = *places.entry(line.kind()).or_insert(lines.len());
        if place == lines.len() {
            lines.push(line);
        }
        lines[place].count += 1;
        lines[place].last_at = event.at;
    }
    lines
}

impl Assessed<'_> {
    pub fn message(&self) -> &Message {
        &self.first.message
    }

    fn kind(&self) -> impl Ord + Hash + use<> {
        let Message {
            name,
            pci,
            mig_instance,
            ..
        } = *self.message();
        let Assessment {
            class,
            blame,
            may_be_an_echo,
            ..
        } = self.assessment;
        (name, pci, mig_instance, class, blame, may_be_an_echo)
    }

    fn xid(&self) -> Option<u32> {
        self.message().name.xid()
    }

    fn gpu(&self) -> Option<PciAddress> {
        self.message().gpu()
    }

    fn drains(&self) -> bool {
        self.assessment.class >= Class::Reset
    }

    fn is_certain(&self) -> bool {
        self.assessment.certainty == Certainty::Certain
    }

    /// Hardware outranks programs' errors. Among equals, the earlier line wins.
    fn precedence(&self) -> impl Ord + use<> {
        let Assessment {
            class, rank, blame, ..
        } = self.assessment;
        (
            !self.is_echo,
            self.drains(),
            blame,
            class > Class::Info,
            rank,
            Reverse((self.first.at, self.first.sequence)),
        )
    }

    fn echoes(&self, other: &Self) -> bool {
        let elsewhere = self.gpu() != other.gpu();
        if !elsewhere || !other.drains() || !other.is_certain() || other.assessment.may_be_an_echo {
            return false;
        }
        // The far end of a link reports an error when a GPU is lost or a switch fails.
        let is_a_link_error = self.xid() == Some(74) || self.message().name.kind == EventKind::Sxid;
        let outranked =
            other.assessment.rank >= Rank::Switch && other.assessment.rank > self.assessment.rank;
        self.assessment.may_be_an_echo || (is_a_link_error && outranked)
    }
}

impl<'a> Incident<'a> {
    fn continued(
        known: &'a [KernelEvent],
        events: &'a [KernelEvent],
        assess: impl Fn(&Message) -> Assessment,
    ) -> Self {
        let (known, mut new) = (group(known, &assess), group(events, &assess));
        for line in &mut new {
            if known.iter().any(|known| known.kind() == line.kind()) {
                line.novelty = Novelty::Repeated;
            }
        }
        let before = Self::of(known.clone());
        let mut whole = Self::of([known, new].concat());

        // The root's remedy has to cover what the driver now asks of a peer.
        let new_echoes = whole.0[before.0.len()..].iter().filter(|line| line.is_echo);
        let asked = new_echoes.map(|line| line.assessment.class).max();
        for (line, before) in whole.0.iter_mut().zip(&before.0) {
            let falls_short = line.drains() && !line.is_echo && Some(line.assessment.class) < asked;
            let is_the_same =
                (&line.assessment, line.is_echo) == (&before.assessment, before.is_echo);
            line.novelty = match is_the_same && !falls_short {
                true => Novelty::Known,
                false => Novelty::Revised,
            };
        }
        whole
    }

    /// The latest line of each kind, as far as it can bear on lines that are yet to come.
    pub fn latest_lines(&self) -> Vec<KernelEvent> {
        let end = self
            .0
            .iter()
            .map(|line| line.last_at)
            .max()
            .unwrap_or_default();
        let lines = self.0.iter().rev();
        let recent = lines.filter(|line| end.since(line.last_at) <= INCIDENT_WINDOW);
        let as_last_seen = |line: &Assessed| KernelEvent {
            at: line.last_at,
            ..line.first.clone()
        };
        let distinct = recent.unique_by(|line| line.kind());
        distinct
            .map(as_last_seen)
            .sorted_by_key(|event| (event.at, event.sequence))
            .collect()
    }

    fn of(lines: Vec<Assessed<'a>>) -> Self {
        let mut incident = Self(lines);
        incident.revise(follow_neighbours);
        incident.revise(follow_an_excuse);
        incident.revise(follow_an_echo);
        incident.revise(|line, all| line.is_echo = all.iter().any(|other| line.echoes(other)));
        incident
    }

    /// Reconsiders each line in the light of all of them.
    fn revise(&mut self, revise: impl Fn(&mut Assessed, &[Assessed])) {
        let before = self.0.clone();
        self.0.iter_mut().for_each(|line| revise(line, &before));
    }

    pub fn lines(&self) -> &[Assessed<'a>] {
        &self.0
    }

    pub fn root(&self) -> &Assessed<'a> {
        let root = self.0.iter().max_by_key(|line| line.precedence());
        root.expect("an incident has at least one line")
    }

    /// The root's device comes first. Two GPUs can fail at once, so there may be more.
    pub fn culprits(&self) -> Vec<Culprit<'_>> {
        let is_own = |line: &&Assessed| !line.is_echo && line.novelty != Novelty::Known;
        let mut own: Vec<&Assessed> = self.0.iter().filter(is_own).collect();
        own.sort_by_key(|line| Reverse(line.precedence()));

        let mut culprits: Vec<Culprit> = Vec::new();
        for line in own {
            let Assessment {
                class,
                blame,
                certainty,
                ..
            } = line.assessment;
            let kills_jobs = blame == Some(Blame::Hardware);
            match culprits
                .iter_mut()
                .find(|culprit| culprit.root.gpu() == line.gpu())
            {
                None => culprits.push(Culprit {
                    root: line,
                    class,
                    certainty,
                    last_at: line.last_at,
                    kills_jobs,
                }),
                Some(culprit) if line.drains() => {
                    culprit.class = culprit.class.max(class);
                    culprit.certainty = culprit.certainty.max(certainty);
                    culprit.last_at = culprit.last_at.max(line.last_at);
                    culprit.kills_jobs |= kills_jobs;
                }
                Some(_) => {}
            }
        }

        // A peer is not blamed for its echo, but the remedy has to cover what the driver asked of it.
        let echoed = self
            .0
            .iter()
            .filter(|line| line.is_echo && line.is_certain())
            .map(|line| line.assessment.class)
            .max();
        if let (Some(root), Some(echoed)) = (culprits.first_mut(), echoed) {
            root.class = root.class.max(echoed.min(Class::Reboot));
        }
        culprits
    }
}

/// Settles an ambiguous line by what else its GPU logged.
fn follow_neighbours(line: &mut Assessed, all: &[Assessed]) {
    if line.assessment.class != Class::Watch {
        return;
    }
    let same_gpu = || {
        all.iter()
            .filter(|other| other.gpu() == line.first.message.gpu())
    };
    let recovery = same_gpu().find(|other| other.xid() == Some(154) && other.drains());
    let follows_a_bug = same_gpu().any(|other| other.assessment.class == Class::App);

    match (line.xid(), recovery) {
        (Some(94 | 109 | 144..=150 | 161), Some(recovery)) => {
            line.assessment.class = recovery.assessment.class;
            line.assessment.blame = line.assessment.blame.max(recovery.assessment.blame);
        }
        (Some(109), None) if follows_a_bug => line.assessment.blame = Some(Blame::Application),
        _ => {}
    }
}

/// A contained error is no proof of bad memory if an illegal access came first, unless more says so.
fn follow_an_excuse(line: &mut Assessed, all: &[Assessed]) {
    let Some(excuse) = line.assessment.excused_by else {
        return;
    };
    let gpu = line.gpu();
    let same_gpu = || all.iter().filter(|other| other.gpu() == gpu);
    let tells_of_bad_memory =
        |other: &Assessed| matches!(other.xid(), Some(48 | 63 | 64 | 95 | 171 | 172));
    let is_the_excuse = |other: &Assessed| {
        other.xid() == Some(excuse) && other.first.sequence < line.first.sequence
    };

    if line.drains() || same_gpu().any(tells_of_bad_memory) {
        line.assessment.excused_by = None;
    } else if same_gpu().any(is_the_excuse) {
        line.assessment.blame = Some(Blame::Ambiguous);
        line.assessment.summary = "contained error after an illegal peer access".into();
    }
}

/// A program whose peer on another node has died goes on to fault on the memory that it shared.
fn follow_an_echo(line: &mut Assessed, all: &[Assessed]) {
    let is_an_earlier_echo = |other: &Assessed| {
        other.assessment.blame == Some(Blame::Echo)
            && (other.gpu().is_none() || other.gpu() == line.gpu())
            && other.first.sequence < line.first.sequence
    };
    if line.assessment.blame == Some(Blame::Application) && all.iter().any(is_an_earlier_echo) {
        line.assessment.blame = Some(Blame::Echo);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::xid::{GpuTraits, LineReader, assess};
    use crate::model::{ClassOverrides, Sequence};
    use crate::testing::{event, xid_line};

    const OOPS: [&str; 2] = ["Oops: 0000 [#1] SMP", "RIP: 0010:f+0x1/0x2 [nvidia]"];

    /// The lines are one second apart.
    fn events(lines: &[impl AsRef<str>]) -> Vec<KernelEvent> {
        let mut reader = LineReader::default();
        let read = |(second, line): (u64, &_)| {
            Some(KernelEvent {
                sequence: Sequence(second),
                at: Duration::from_secs(second).into(),
                message: reader.read(AsRef::as_ref(line))?,
            })
        };
        (0..).zip(lines).filter_map(read).collect()
    }

    fn only_incident(events: &[KernelEvent]) -> Incident<'_> {
        let mut all = incidents(events, |message| {
            let once = assess(message, GpuTraits::default(), &ClassOverrides::new());
            once.repeated(message.name.kind, 3)
        });
        assert_eq!(all.len(), 1);
        all.remove(0)
    }

    /// Each culprit as (root, bus, class).
    fn culprits(lines: &[impl AsRef<str>]) -> Vec<(String, Option<u8>, Class)> {
        let describe = |culprit: &Culprit| {
            (
                culprit.root.message().name.to_string(),
                culprit.root.gpu().map(|pci| pci.bus),
                culprit.class,
            )
        };
        only_incident(&events(lines))
            .culprits()
            .iter()
            .filter(|culprit| culprit.class >= Class::Watch)
            .map(describe)
            .collect()
    }

    #[test]
    fn the_root_is_chosen_by_rank_and_takes_the_gravest_class() {
        let lines = [45, 13, 94, 48, 64, 45].map(|code| xid_line(2, code, "text"));
        assert_eq!(
            culprits(&lines),
            [("Xid 48".into(), Some(2), Class::Service)]
        );
    }

    #[test]
    fn peers_that_echo_a_dead_link_are_not_culprits() {
        let lines = [
            xid_line(1, 145, "RLW_SRC_TRACK Nonfatal XC1 i0 Link 17"),
            xid_line(1, 45, "channel 0x9 caused by previous Xid 145"),
            xid_line(3, 149, "NETIR_LINK_EVT Fatal XC0 i0 Link 06"),
            xid_line(
                2,
                154,
                "changed from 0x0 (None) to 0x2 (Node Reboot Required)",
            ),
        ];
        assert_eq!(
            culprits(&lines),
            [("Xid 149".into(), Some(3), Class::Reboot)]
        );
    }

    #[test]
    fn a_lost_gpu_explains_errors_at_the_far_end_of_its_links() {
        let switch =
            "nvidia-nvswitch2: SXid (PCI:0000:c6:00.0): 20034, Fatal, Link 41 LTSSM Fault Up";
        let lines = [
            switch.into(),
            xid_line(1, 74, "NVLink: fatal error"),
            xid_line(3, 79, "gone"),
        ];
        assert_eq!(
            culprits(&lines),
            [("Xid 79".into(), Some(3), Class::Reboot)]
        );
        assert_eq!(
            culprits(&lines[..2]),
            [("SXid 20034".into(), None, Class::Reset)]
        );
    }

    #[test]
    fn two_gpus_that_fail_at_once_are_both_culprits() {
        assert_eq!(
            culprits(&[xid_line(1, 79, "gone"), xid_line(2, 79, "gone")]).len(),
            2
        );
    }

    #[test]
    fn the_drivers_request_for_recovery_raises_the_error_behind_it() {
        let lines = [
            xid_line(1, 109, "timeout"),
            xid_line(1, 154, "changed from 0x0 (None) to 0x1 (Reset)"),
        ];
        assert_eq!(
            culprits(&lines),
            [("Xid 109".into(), Some(1), Class::Reset)]
        );
    }

    #[test]
    fn a_fault_with_no_number_outranks_the_page_fault_that_follows_it() {
        let page_fault = xid_line(1, 31, "MMU Fault");
        for (lines, kind) in [
            (
                &["nvidia 0000:01:00.0: AER: can't recover (no error_detected callback)"][..],
                EventKind::PcieError,
            ),
            (
                &["nvidia 0000:01:00.0: AMD-Vi: Event logged [IO_PAGE_FAULT]"],
                EventKind::IommuFault,
            ),
            (&OOPS, EventKind::DriverOops),
        ] {
            let events = events(&[lines, &[&page_fault]].concat());
            assert_eq!(only_incident(&events).root().message().name.kind, kind);
        }
    }

    #[test]
    fn a_link_mask_failure_adds_nothing_to_the_fault_behind_it() {
        let failure = "NVRM: f: Failed to update Rx Detect Link mask!";
        assert_eq!(
            culprits(&[failure]),
            [("NVLink".into(), None, Class::Reboot)]
        );
        assert_eq!(
            culprits(&[failure, &xid_line(1, 119, "timeout")]),
            [("Xid 119".into(), Some(1), Class::Reset)]
        );
    }

    #[test]
    fn an_oops_does_not_make_the_drivers_own_request_an_echo() {
        let request = xid_line(1, 154, "changed from 0x0 (None) to 0x1 (Reset)");
        let events = events(&[OOPS[0], OOPS[1], &request]);
        let incident = only_incident(&events);
        let certainties = incident.culprits().into_iter().map(|it| it.certainty);
        assert_eq!(
            Vec::from_iter(certainties),
            [Certainty::Certain, Certainty::Inferred]
        );
    }

    #[test]
    fn only_an_earlier_illegal_access_on_its_own_gpu_excuses_a_contained_error() {
        for (lines, blame) in [
            (&[(1, 137), (1, 94)][..], Blame::Ambiguous),
            (&[(1, 94), (1, 137)], Blame::Hardware),
            (&[(2, 137), (1, 94)], Blame::Hardware),
            (&[(1, 137), (1, 94), (1, 63)], Blame::Hardware),
            (&[(1, 137), (1, 94), (1, 154)], Blame::Hardware),
        ] {
            let text = "changed from 0x0 (None) to 0x1 (Reset)";
            let logged = lines.iter().map(|(bus, code)| xid_line(*bus, *code, text));
            let events = events(&Vec::from_iter(logged));
            let incident = only_incident(&events);
            let contained = incident.lines().iter().find(|line| line.xid() == Some(94));
            assert_eq!(
                contained.unwrap().assessment.blame,
                Some(blame),
                "{lines:?}"
            );
        }
    }

    #[test]
    fn a_quiet_half_minute_ends_an_incident() {
        let events = [0, 30, 61].map(|second| event(second, &xid_line(1, 13, "text")));
        let all = incidents(&events, |message| {
            assess(message, GpuTraits::default(), &ClassOverrides::new())
        });
        assert_eq!(
            all.iter()
                .map(|incident| incident.root().count)
                .collect::<Vec<_>>(),
            [2, 1]
        );
    }
}
