//! Folds a device's repeats of one message as they are read.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;

use super::judge::Role;
use crate::checks::xid::Assessment;
use crate::model::{Blame, Class, EventName, GpuUuid, Message, PciAddress};
use crate::reports::fleet::NodeName;

/// Microseconds on some [`Clock`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Micros(pub i64);

impl Micros {
    const IN_A_SECOND: i64 = 1_000_000;

    pub fn plus(self, more: Duration) -> Self {
        let more = more.as_micros().try_into().unwrap_or(i64::MAX);
        Self(self.0.saturating_add(more))
    }

    pub fn whole_seconds(self) -> i64 {
        self.0.div_euclid(Self::IN_A_SECOND)
    }

    pub fn seconds(self) -> f64 {
        self.0 as f64 / Self::IN_A_SECOND as f64
    }

    fn has_a_fraction(self) -> bool {
        self.0 % Self::IN_A_SECOND != 0
    }
}

/// Times can be compared only on the same clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Clock {
    Wall,
    /// The time since one boot in one file, both counted in order of reading.
    Uptime {
        file: usize,
        boot: usize,
    },
    /// The lines carry no time, so all that a boot logged is taken as simultaneous.
    Stopped {
        file: usize,
        boot: usize,
    },
}

impl Clock {
    pub fn timestamp(self, at: Micros) -> Option<Timestamp> {
        Timestamp::from_microsecond(at.0)
            .ok()
            .filter(|_| self == Self::Wall)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Host {
    Named(NodeName),
    /// Whichever machine this file came from.
    OfFile(Rc<str>),
}

impl Host {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Named(name) => Some(name),
            Self::OfFile(_) => None,
        }
    }

    pub fn node(&self) -> NodeName {
        match self {
            Self::Named(name) => name.clone(),
            Self::OfFile(file) => NodeName::unknown_in(file),
        }
    }
}

/// What lines must share to count as repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind {
    pub name: EventName,
    pub pci: Option<PciAddress>,
    pub role: Role,
    mig_instance: Option<u32>,
    meaning: (Class, Option<Blame>, bool),
}

impl Kind {
    fn of(message: &Message, assessment: &Assessment) -> Self {
        Self {
            name: message.name,
            pci: message.pci,
            role: Role::of(message),
            mig_instance: message.mig_instance,
            meaning: (
                assessment.class,
                assessment.blame,
                assessment.may_be_an_echo,
            ),
        }
    }
}

/// Where a line's time comes from, the most reliable first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timing {
    Zoned,
    /// A logger's, in a zone that it does not give.
    Local,
    /// dmesg's reckoning from the time since boot, which drifts.
    Reckoned,
    SinceBoot,
    Absent,
}

/// Lines of one kind with no long pause between them.
#[derive(Clone, Debug)]
pub struct Burst {
    pub host: Host,
    pub clock: Clock,
    pub timing: Timing,
    pub kind: Kind,
    pub first: Micros,
    pub last: Micros,
    pub lines: u64,
    /// A message that means what these lines do. Bursts share it, as there can be very many.
    pub message: Rc<Message>,
    /// The first line's own words, place and kernel stamp.
    pub wording: Wording,
    pub place: Place,
    pub uptime: Option<Micros>,
    pub uuid: Option<Rc<GpuUuid>>,
    /// The host or its driver was restarted after its last error.
    pub follows_a_reboot: bool,
}

/// Files are numbered in order of reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: usize,
    pub line: u64,
}

/// A hash of a message, by which its copies are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Wording(u64);

impl Wording {
    pub fn of(message: &Message) -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        Self(hasher.hash_one((message.name, message.pci, &message.text)))
    }
}

#[derive(Debug, Default)]
pub struct Bursts {
    all: Vec<Burst>,
    series: HashMap<(Host, Clock, Kind), Series>,
    /// For each series. A file can tell of one burst several times over, and its count is that of
    /// the fullest telling.
    tellings: Vec<Telling>,
    /// Places in `all`, by series and the start of a burst.
    by_start: BTreeMap<(Series, Micros), usize>,
    messages: HashMap<(Kind, String), Rc<Message>>,
}

/// One host's bursts of one kind on one clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series(usize);

/// One more line for a series, or several that rsyslog folded.
#[derive(Clone, Copy, Debug)]
pub struct Addition {
    pub series: Series,
    pub wording: Wording,
    pub lines: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Telling {
    start: Micros,
    reached: Micros,
    lines: u64,
}

impl Bursts {
    /// The first message of this file that had the same meaning.
    pub fn shared(&mut self, message: Message, assessment: Assessment) -> (Kind, Rc<Message>) {
        let kind = Kind::of(&message, &assessment);
        let shared = self.messages.entry((kind, assessment.summary));
        (kind, shared.or_insert_with(|| message.into()).clone())
    }

    /// Adds a burst of one line. If that only lengthens an earlier burst, returns what it added.
    pub fn add(&mut self, line: Burst, longest_pause: Duration) -> Option<Addition> {
        let key = (line.host.clone(), line.clock, line.kind);
        let new = Series(self.series.len());
        let series = *self.series.entry(key).or_insert(new);
        self.tellings.resize(self.series.len(), Telling::default());

        let (at, wording, lines) = (line.first, line.wording, line.lines);
        let addition = Addition {
            series,
            wording,
            lines,
        };
        if self.lengthen(addition, at, longest_pause) {
            return Some(addition);
        }
        self.tellings[series.0] = Telling {
            start: at,
            reached: at,
            lines,
        };
        self.by_start.insert((series, at), self.all.len());
        self.all.push(line);
        None
    }

    /// Changes nothing, and returns false, if no burst of the series reaches to `at`.
    pub fn lengthen(&mut self, more: Addition, at: Micros, longest_pause: Duration) -> bool {
        let before = self.by_start.range(..=(more.series, at)).next_back();
        let before = before.filter(|((series, _), _)| *series == more.series);
        let before = before.map(|(_, place)| &mut self.all[*place]);
        let Some(burst) = before.filter(|burst| at <= burst.last.plus(longest_pause)) else {
            return false;
        };
        let (start, telling) = (burst.first, &mut self.tellings[more.series.0]);
        let starts_again = at == start && at.has_a_fraction() && more.wording == burst.wording;
        let goes_on = telling.start == start && telling.reached <= at && !starts_again;
        *telling = Telling {
            start,
            reached: at,
            lines: more.lines + if goes_on { telling.lines } else { 0 },
        };
        burst.lines = burst.lines.max(telling.lines);
        burst.last = burst.last.max(at);
        true
    }

    pub fn into_vec(self) -> Vec<Burst> {
        self.all
    }
}
