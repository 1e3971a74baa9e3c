//! Groups each host's bursts into incidents, by the rules that the hooks use.

use std::collections::{BTreeMap, HashMap};

use super::burst::{Burst, Clock, Host, Kind, Micros};
use super::grouping::grouped;
use super::judge::{Role, assess_live, assess_saved};
use crate::checks::xid::{Assessed, incidents};
use crate::model::{
    Blame, Class, ClassOverrides, EventName, GpuId, KernelEvent, Message, PciAddress, Sequence,
    Uptime,
};

/// Its lists are boxed, which leaves them no room to spare, as a year's logs hold very many.
#[derive(Clone, Debug)]
pub struct SavedIncident {
    pub host: Host,
    pub clock: Clock,
    pub began: Micros,
    /// In order of first appearance, and never empty.
    pub lines: Box<[Line]>,
    /// The root's place in `lines`.
    root: usize,
    /// The root's device comes first.
    pub culprits: Box<[Culprit]>,
}

/// One kind of message from one device, however often it was repeated.
#[derive(Clone, Debug)]
pub struct Line {
    pub name: EventName,
    pub pci: Option<PciAddress>,
    pub gpu: Option<GpuId>,
    pub class: Class,
    pub blame: Option<Blame>,
    pub summary: Box<str>,
    pub count: u64,
    /// When this kind of line first and last came, for each unbroken run of it.
    pub runs: Box<[(Micros, Micros)]>,
    pub is_echo: bool,
}

/// A device with errors of its own.
#[derive(Clone, Copy, Debug)]
pub struct Culprit {
    /// Its root among the incident's lines.
    pub line: usize,
    pub class: Class,
    pub kills_jobs: bool,
}

impl SavedIncident {
    pub fn root(&self) -> &Line {
        &self.lines[self.root]
    }

    pub fn class(&self) -> Class {
        let gravest = self.culprits.iter().map(|culprit| culprit.class).max();
        gravest.unwrap_or(Class::Info)
    }
}

/// Dated incidents come first, in order of time.
pub fn saved_incidents(mut bursts: Vec<Burst>, overrides: &ClassOverrides) -> Vec<SavedIncident> {
    let order = |burst: &Burst| (burst.clock, burst.first, burst.place);
    bursts.sort_unstable_by(|a, b| (&a.host, order(a)).cmp(&(&b.host, order(b))));

    // From the end, so that the bursts' memory is given back as the incidents take theirs.
    let mut found = Vec::new();
    let is_one_timeline = |a: &Burst, b: &Burst| a.host == b.host && a.clock == b.clock;
    while let Some(timeline) = bursts.chunk_by_mut(is_one_timeline).next_back() {
        carry_uuids_forward(timeline);
        let groups = grouped(timeline).into_iter();
        found.extend(groups.map(|group| incident(&group, overrides)));
        let done = timeline.len();
        bursts.truncate(bursts.len() - done);
        bursts.shrink_to_fit();
    }
    found.sort_unstable_by(|a, b| (a.clock, a.began, &a.host).cmp(&(b.clock, b.began, &b.host)));
    found
}

/// The driver gives a UUID only with a GPU's first error, which may be in an older file.
fn carry_uuids_forward(timeline: &mut [Burst]) {
    let mut known = HashMap::new();
    for burst in timeline {
        let slot = known.entry(burst.message.gpu()).or_insert(None);
        *slot = burst.uuid.take().or(slot.take());
        burst.uuid = slot.clone();
    }
}

fn incident(bursts: &[&Burst], overrides: &ClassOverrides) -> SavedIncident {
    let mut by_kind: BTreeMap<Kind, Vec<&Burst>> = BTreeMap::new();
    for &burst in bursts {
        by_kind.entry(burst.kind).or_default().push(burst);
    }

    // Each line of an SXid repeats its header, so only the best witness is kept.
    let mut kinds: Vec<&[&Burst]> = Vec::new();
    for (kind, repeats) in &by_kind {
        let previous = kinds.last().map(|repeats| repeats[0].kind);
        let is_told = previous.is_some_and(|told| (told.name, told.pci) == (kind.name, kind.pci));
        if !(is_told && kind.role.continues_an_sxid()) {
            kinds.push(repeats);
        }
    }
    kinds.sort_by_key(|repeats| (repeats[0].first, repeats[0].place));

    let assess = |message: &Message| {
        let is_present = |code| {
            let mut all = by_kind.keys();
            all.any(|kind| kind.name.xid() == Some(code) && kind.pci == message.pci)
        };
        let once = match Role::of(message) {
            Role::After(code) if is_present(code) => assess_live(message, overrides),
            _ => assess_saved(message, overrides),
        };
        let alike = kinds.iter().filter(|it| it[0].kind.name == message.name);
        once.repeated(message.name.kind, alike.map(|it| count_once(it)).sum())
    };
    // The grouping is already done, so the events are simultaneous. Their numbers lead back here.
    let as_event = |(number, repeats): (u64, &&[&Burst])| KernelEvent {
        sequence: Sequence(number),
        at: Uptime(0),
        message: Message::clone(&repeats[0].message),
    };
    let events: Vec<KernelEvent> = (0..).zip(&kinds).map(as_event).collect();
    let judged = &incidents(&events, assess)[0];

    let lines = judged.lines();
    let place_of = |wanted: &Assessed| {
        lines.partition_point(|line| line.first.sequence < wanted.first.sequence)
    };
    let culprits = judged.culprits().into_iter().map(|culprit| Culprit {
        line: place_of(culprit.root),
        class: culprit.class,
        kills_jobs: culprit.kills_jobs,
    });
    let repeats_of = |line: &Assessed| kinds[line.first.sequence.0 as usize];
    SavedIncident {
        host: bursts[0].host.clone(),
        clock: bursts[0].clock,
        began: bursts[0].first,
        root: place_of(judged.root()),
        culprits: culprits.collect(),
        lines: lines
            .iter()
            .map(|line| Line::new(line, repeats_of(line)))
            .collect(),
    }
}

impl Line {
    fn new(judged: &Assessed, repeats: &[&Burst]) -> Self {
        let message = judged.message();
        let uuid = repeats
            .iter()
            .find_map(|burst| burst.uuid.as_deref().cloned());
        let is_an_orphan = repeats[0].kind.role.continues_an_sxid();
        Self {
            name: message.name,
            pci: message.pci,
            gpu: message.gpu().map(|pci| GpuId {
                uuid,
                ..GpuId::at(pci)
            }),
            class: judged.assessment.class,
            blame: judged.assessment.blame,
            summary: judged.assessment.summary.as_str().into(),
            count: if is_an_orphan { 1 } else { count_once(repeats) },
            runs: repeats
                .iter()
                .map(|burst| (burst.first, burst.last))
                .collect(),
            is_echo: judged.is_echo,
        }
    }
}

/// Bursts that overlap are the same lines in two files, which may not keep fractions of a second.
fn count_once(repeats: &[&Burst]) -> u64 {
    let (mut total, mut current, mut reach) = (0, 0, i64::MIN);
    for burst in repeats {
        if burst.first.whole_seconds() > reach {
            total += std::mem::take(&mut current);
        }
        current = burst.lines.max(current);
        reach = reach.max(burst.last.whole_seconds());
    }
    total + current
}
