//! Counts once what one machine's logs tell several times.
//!
//! A bug report or a sosreport holds syslog, the journal and dmesg, each with its own idea of the time.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::burst::{Burst, Clock, Host, Kind, Micros, Timing, Wording};
use super::context::may_be_another_devices;
use super::file::LogFile;
use crate::model::PciAddress;
use crate::reports::fleet::NodeName;

const SECOND: i64 = 1_000_000;

/// The journal's stamps are cut to whole seconds, and it receives a line a little late.
const SLACK: i64 = 2 * SECOND;

/// The kernel's clock strays from the wall's by at most one part in this many.
const DRIFT: i64 = 2000;

/// Zones differ by a multiple of the first, and by no more than the second.
const ZONE_STEP: i64 = 900 * SECOND;
const ZONE_RANGE: i64 = 26 * 3600 * SECOND;

/// dmesg tells of the latest boot, so only the latest dated bursts are tried as its counterpart.
const MOST_TRIES: usize = 100;

/// One file, or several that came from the same machine. That can be a log server, with many hosts.
#[derive(Default)]
pub struct Machine {
    bursts: Vec<Burst>,
    names: BTreeSet<NodeName>,
    gpus: HashSet<(Host, PciAddress)>,
    files_with_errors: usize,
}

impl Machine {
    pub fn add(&mut self, file: LogFile) {
        self.files_with_errors += usize::from(!file.bursts.is_empty());
        self.names.extend(file.hosts);
        self.gpus.extend(file.gpus);
        move_all(file.bursts, &mut self.bursts);
    }

    /// Adds its bursts to `all`, each once. `folder` stands for it if none of its files names it.
    pub fn finish(mut self, folder: &str, all: &mut Vec<Burst>) {
        // dmesg names no host, but the other logs do, once the host has learnt its own name.
        if self.names.len() > 1 {
            self.names.remove(&NodeName::of("localhost"));
        }
        let own = match self.names.len() {
            0 if self.files_with_errors > 1 => Some(Host::OfFile(folder.into())),
            1 => self.names.pop_first().map(Host::Named),
            _ => None,
        };
        self.drop_other_devices(own.is_some());
        drop_shifted_copies(&mut self.bursts);
        if let Some(own) = own {
            let bursts = self.bursts.iter_mut();
            bursts.for_each(|burst| burst.host = own.clone());
        }
        join_boots(&mut self.bursts);
        move_all(self.bursts, all);
    }

    /// One address can be a GPU on one host, and a network card on the next.
    fn drop_other_devices(&mut self, is_one_host: bool) {
        let is_a_gpu = |host: &Host, pci| match is_one_host {
            true => self.gpus.iter().any(|(_, gpu)| *gpu == pci),
            false => self.gpus.contains(&(host.clone(), pci)),
        };
        self.bursts.retain(|burst| {
            !may_be_another_devices(&burst.message)
                || burst.kind.pci.is_some_and(|pci| is_a_gpu(&burst.host, pci))
        });
    }
}

/// The longer list stays where it is, since a copy of it would double the peak of memory.
fn move_all(mut from: Vec<Burst>, to: &mut Vec<Burst>) {
    if from.len() > to.len() {
        std::mem::swap(&mut from, to);
    }
    to.append(&mut from);
}

/// Compares each account of a host's errors with those whose times are more reliable.
fn drop_shifted_copies(bursts: &mut Vec<Burst>) {
    let account = |burst: &Burst| {
        (
            burst.timing,
            burst.place.file,
            burst.clock,
            burst.host.clone(),
        )
    };
    let timings: BTreeSet<Timing> = bursts.iter().map(|burst| burst.timing).collect();
    if timings.len() > 1 {
        bursts.sort_unstable_by_key(|burst| (account(burst), burst.first));
    }
    for timing in timings.into_iter().skip(1) {
        let start = bursts.partition_point(|burst| burst.timing < timing);
        let end = bursts.partition_point(|burst| burst.timing <= timing);
        let (better, these) = bursts[..end].split_at_mut(start);
        if timing == Timing::Absent {
            let told: HashSet<Wording> = better.iter().map(|burst| burst.wording).collect();
            let is_told = |it: &&mut Burst| it.host.name().is_none() && told.contains(&it.wording);
            these.iter_mut().filter(is_told).for_each(|it| it.lines = 0);
        } else {
            let dated = Dated::new(better);
            let accounts = these.chunk_by_mut(|a, b| account(a) == account(b));
            accounts.for_each(|account| dated.absorb(account));
        }
        bursts.retain(|burst| burst.lines > 0);
    }
}

/// Each host's bursts on the wall clock.
struct Dated<'a>(BTreeMap<&'a Host, Timeline<'a>>);

struct Timeline<'a> {
    /// In order of time.
    by_kind: HashMap<Kind, Vec<&'a Burst>>,
    first: Micros,
    last: Micros,
}

/// The guess that one moment of an account is one moment of a timeline.
#[derive(Clone, Copy)]
struct Shift {
    from: Micros,
    to: Micros,
}

impl<'a> Dated<'a> {
    fn new(bursts: &'a [Burst]) -> Self {
        let dated = bursts.iter().filter(|burst| burst.clock == Clock::Wall);
        let mut hosts = BTreeMap::new();
        for burst in dated.sorted_by_key(|burst| burst.first) {
            let timeline = hosts.entry(&burst.host).or_insert_with(|| Timeline {
                by_kind: HashMap::new(),
                first: burst.first,
                last: burst.last,
            });
            timeline.last = timeline.last.max(burst.last);
            timeline.by_kind.entry(burst.kind).or_default().push(burst);
        }
        Self(hosts)
    }

    /// If `account` is a copy, empties the bursts that are known and gives the others their true time.
    fn absorb(&self, account: &mut [Burst]) {
        let own = &account[0].host;
        let hosts = self.0.iter();
        let hosts = hosts.filter(|(host, _)| own.name().is_none() || **host == own);
        let fits = hosts.filter_map(|(host, timeline)| {
            let (known, shift) = timeline.best_fit(account)?;
            Some((known, shift, *host, timeline))
        });
        let Some((_, shift, host, timeline)) = fits.max_by_key(|(known, ..)| *known) else {
            return;
        };
        for burst in account {
            if timeline.has(burst, shift) {
                burst.lines = 0;
            }
            (burst.first, burst.last) = (shift.of(burst.first), shift.of(burst.last));
            (burst.host, burst.clock) = (host.clone(), Clock::Wall);
        }
    }
}

impl Timeline<'_> {
    /// The shift that lays most of `account` on this, and how many bursts that is. Either log may
    /// reach further back or forward than the other, but where both reach they must agree.
    fn best_fit(&self, account: &[Burst]) -> Option<(usize, Shift)> {
        let known = |shift: Shift| {
            account.iter().try_fold(0, |known, burst| {
                let is_beyond =
                    shift.of(burst.last) < self.first || self.last < shift.of(burst.first);
                let is_known = self.has(burst, shift);
                (is_known || is_beyond).then_some(known + usize::from(is_known))
            })
        };
        let ends = [account.first()?, account.last()?];
        let shifts = ends.into_iter().flat_map(|end| self.shifts_for(end));
        let fits = shifts.filter_map(|shift| Some((known(shift)?, shift)));
        fits.max_by_key(|(known, _)| *known)
    }

    /// The ring may have lost the burst's start, or the journal may have been saved before its end.
    fn shifts_for(&self, burst: &Burst) -> impl Iterator<Item = Shift> {
        let alike = self.like(burst).iter().rev();
        let alike = alike.filter(|other| other.wording == burst.wording);
        alike
            .flat_map(|other| [(burst.first, other.first), (burst.last, other.last)])
            .map(|(from, to)| Shift { from, to })
            .filter(|shift| shift.is_possible(burst.timing))
            .take(MOST_TRIES)
    }

    fn has(&self, burst: &Burst, shift: Shift) -> bool {
        let slack = SLACK + (burst.first.0 - shift.from.0).abs() / DRIFT;
        let (first, last) = (shift.of(burst.first).0, shift.of(burst.last).0);
        let others = self.like(burst);
        let begun = others.partition_point(|other| other.first.0 - slack <= last);
        let latest = others[..begun].last();
        latest.is_some_and(|other| first <= other.last.0 + slack)
    }

    fn like(&self, burst: &Burst) -> &[&Burst] {
        self.by_kind.get(&burst.kind).map_or(&[], Vec::as_slice)
    }
}

impl Shift {
    fn of(self, at: Micros) -> Micros {
        Micros(at.0.saturating_add(self.to.0.saturating_sub(self.from.0)))
    }

    fn is_possible(self, timing: Timing) -> bool {
        let size = self.of(Micros(0)).0.abs();
        match timing {
            Timing::Local => size <= ZONE_RANGE && (size + SLACK) % ZONE_STEP <= 2 * SLACK,
            Timing::Reckoned => size <= ZONE_RANGE,
            _ => true,
        }
    }
}

/// Two dumps of dmesg are of one boot if they have a line with the same stamp.
fn join_boots(bursts: &mut [Burst]) {
    let mut first_seen = HashMap::new();
    let mut joined = HashMap::new();
    for burst in &*bursts {
        if matches!(burst.clock, Clock::Uptime { .. }) {
            let line = (&burst.host, burst.first, burst.wording);
            let earlier = **first_seen.entry(line).or_insert(&burst.clock);
            if earlier != burst.clock {
                let boot = |clock| (burst.host.clone(), clock);
                let earliest = *joined.get(&boot(earlier)).unwrap_or(&earlier);
                joined.insert(boot(burst.clock), earliest);
            }
        }
    }
    for burst in bursts {
        let boot = (burst.host.clone(), burst.clock);
        burst.clock = *joined.get(&boot).unwrap_or(&burst.clock);
    }
}

/// Across machines. Where syslog kept the kernel's own stamp, that identifies the line.
pub fn drop_stamped_copies(bursts: &mut Vec<Burst>) {
    let dated = bursts.iter().filter(|burst| burst.clock == Clock::Wall);
    let stamped = dated.filter_map(|burst| Some(((burst.uptime?, burst.wording), &burst.host)));
    let hosts: HashMap<_, _> = stamped.collect();
    let is_a_copy = |burst: &Burst| {
        let host = burst.uptime.and_then(|at| hosts.get(&(at, burst.wording)));
        let may_be_its_own = |host: &&Host| burst.host.name().is_none() || **host == burst.host;
        burst.clock != Clock::Wall && host.is_some_and(may_be_its_own)
    };
    let mut copies = bursts.iter().map(is_a_copy).collect_vec().into_iter();
    bursts.retain(|_| copies.next() == Some(false));
}
