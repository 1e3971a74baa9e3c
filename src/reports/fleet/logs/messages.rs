//! Gives each kernel message of a file its host and its time, and gathers the errors among them.

use std::collections::HashMap;
use std::rc::Rc;

use jiff::Timestamp;

use super::burst::{Addition, Burst, Bursts, Clock, Host, Micros, Place, Timing, Wording};
use super::context::Context;
use super::file::{LogFile, Settings};
use super::judge::assess_saved;
use super::prefix::Prefix;
use super::stamp::{Calendar, Stamp};
use crate::model::{EventKind, Hostlist};
use crate::reports::fleet::NodeName;

/// A longer list of hosts before one line is taken for damage.
const MOST_HOSTS: usize = 100_000;

pub struct Messages<'a> {
    settings: &'a Settings,
    name: Rc<str>,
    pub calendar: Calendar,
    hosts: HashMap<Host, Context>,
    bursts: Bursts,
    /// The last stamp without its fraction, and what that came to. Many lines can share a second.
    second: Option<(Stamp, Timestamp)>,
    pub found: LogFile,
}

/// One message, with all that is known of its origin.
pub struct Saved<'a> {
    pub prefix: &'a Prefix,
    pub text: &'a str,
    /// More than one where rsyslog folded its repeats.
    pub lines: u32,
    pub place: Place,
}

/// A message that only lengthened a burst, as it would again at a slightly later time.
pub struct Repeat {
    host: Host,
    clock: Clock,
    addition: Addition,
}

pub struct Read {
    /// Whether a call trace is open after the message.
    pub is_in_a_trace: bool,
    pub repeat: Option<Repeat>,
}

impl<'a> Messages<'a> {
    pub fn new(name: &str, horizon: Timestamp, settings: &'a Settings) -> Self {
        Self {
            settings,
            name: name.into(),
            calendar: Calendar {
                zone: settings.zone.clone(),
                horizon,
            },
            hosts: HashMap::new(),
            bursts: Bursts::default(),
            second: None,
            found: LogFile::default(),
        }
    }

    pub fn read(&mut self, saved: &Saved) -> Read {
        let wall = saved.prefix.stamp.and_then(|stamp| self.date(stamp));
        let hosts = self.hosts_of(saved.prefix);
        self.found.tally.damaged += u64::from(hosts.is_empty());
        let mut repeat = None;
        for host in &hosts {
            repeat = self.read_for(host, saved, wall);
        }
        let context = hosts.first().map(|host| &self.hosts[host]);
        Read {
            is_in_a_trace: context.is_some_and(Context::is_in_a_trace),
            repeat: repeat.filter(|_| hosts.len() == 1),
        }
    }

    /// Returns false if the message is news this time, and has yet to be read.
    pub fn read_again(&mut self, repeat: &Repeat, prefix: &Prefix, file: usize) -> bool {
        let date = prefix.stamp.and_then(|stamp| self.date(stamp));
        let wall = date.map(|date| Micros(date.as_microsecond()));
        let Some(context) = self.hosts.get_mut(&repeat.host) else {
            return false;
        };
        context.advance("", prefix.uptime, wall);
        let (clock, _, at) = best_time(prefix, wall, file, context.boot());
        let longest_pause = self.settings.longest_pause;
        let is_counted = context.is_at_rest()
            && clock == repeat.clock
            && self.bursts.lengthen(repeat.addition, at, longest_pause);
        if is_counted {
            self.tally_doubts(prefix, date);
        }
        is_counted
    }

    pub fn finish(mut self) -> LogFile {
        let named = self.hosts.keys().filter(|host| host.name().is_some());
        self.found.hosts = named.map(Host::node).collect();
        if self.found.hosts.is_empty() {
            self.found.tally.out_of_order = self.hosts.values().map(|host| host.steps_back).sum();
        }
        for (host, context) in &self.hosts {
            let gpus = context.gpus.iter().map(|gpu| (host.clone(), *gpu));
            self.found.gpus.extend(gpus);
        }
        LogFile {
            bursts: self.bursts.into_vec(),
            ..self.found
        }
    }

    fn hosts_of(&self, prefix: &Prefix) -> Vec<Host> {
        let named = |name: &str| Host::Named(NodeName::of(name));
        match (&prefix.host, &prefix.file) {
            (Some(list), _) if list.contains(['[', ',']) => {
                let names = list.parse().map(|list: Hostlist| list.expand());
                let names = names.ok().filter(|names| names.len() <= MOST_HOSTS);
                names.iter().flatten().map(|name| named(name)).collect()
            }
            (Some(host), _) => vec![named(host)],
            (None, Some(file)) => vec![Host::OfFile(file.as_str().into())],
            (None, None) => vec![Host::OfFile(self.name.clone())],
        }
    }

    fn read_for(&mut self, host: &Host, saved: &Saved, date: Option<Timestamp>) -> Option<Repeat> {
        let Saved { prefix, text, .. } = *saved;
        let wall = date.map(|date| Micros(date.as_microsecond()));
        let tally = &mut self.found.tally;
        let context = self.hosts.entry(host.clone()).or_default();
        context.advance(text, prefix.uptime, wall);
        let was_at_rest = context.is_at_rest();
        let message = context.read(text);
        // Without the comma after its code, a cut-off Xid 79 would pass for Xid 7.
        if has_a_numbered_header(text) && (message.is_none() || !text.contains(',')) {
            tally.damaged += 1;
            return None;
        }
        let Some(message) = message else {
            if text.contains("GPU is probably locked") {
                tally.watchdog += u64::from(saved.lines);
            }
            return None;
        };

        self.found.has_kernel_lines = true;
        // A link-mask failure takes two lines, which only a full reading tells apart.
        let stands_alone = was_at_rest && message.name.kind != EventKind::LinkMask;
        let (clock, timing, at) = best_time(prefix, wall, saved.place.file, context.boot());
        // A line that may yet be dropped must not use up the news of a reboot.
        let is_a_gpus = message.gpu().is_none_or(|gpu| context.gpus.contains(&gpu));
        let wording = Wording::of(&message);
        let assessment = assess_saved(&message, &self.settings.overrides);
        let (kind, message) = self.bursts.shared(message, assessment);
        let line = Burst {
            host: host.clone(),
            clock,
            timing,
            kind,
            first: at,
            last: at,
            lines: saved.lines.into(),
            wording,
            place: saved.place,
            uptime: prefix.uptime,
            uuid: message.gpu().and_then(|pci| context.uuid_at(pci)),
            follows_a_reboot: is_a_gpus && context.has_rebooted(),
            message,
        };
        let addition = self.bursts.add(line, self.settings.longest_pause);
        self.tally_doubts(prefix, date);
        Some(Repeat {
            addition: addition.filter(|_| stands_alone)?,
            host: host.clone(),
            clock,
        })
    }

    /// About an error's date.
    fn tally_doubts(&mut self, prefix: &Prefix, date: Option<Timestamp>) {
        let tally = &mut self.found.tally;
        if let Some(date) = date.filter(|_| prefix.stamp.is_some_and(Stamp::lacks_a_year)) {
            let year = self.calendar.zone.to_datetime(date).year();
            tally.assumed_years.insert(year);
            tally.yearless += 1;
            // An error in the first minutes of January counts, whatever the clock was.
            self.found.span.cover(date);
        }
        tally.unclear_dates += u64::from(prefix.stamp.is_some() && date.is_none());
    }

    fn date(&mut self, stamp: Stamp) -> Option<Timestamp> {
        let (whole, nanoseconds) = stamp.split_at_the_second();
        let second = match self.second {
            Some((last, second)) if last == whole => second,
            _ => {
                let second = self.calendar.resolve(whole)?;
                self.calendar.learn(whole, second);
                self.second = Some((whole, second));
                second
            }
        };
        let time = Timestamp::new(second.as_second(), nanoseconds).ok()?;
        if !stamp.may_be_of_an_unset_clock() {
            self.found.span.cover(time);
        }
        Some(time)
    }
}

fn best_time(
    prefix: &Prefix,
    wall: Option<Micros>,
    file: usize,
    boot: usize,
) -> (Clock, Timing, Micros) {
    match (wall, prefix.uptime) {
        (Some(wall), _) => (Clock::Wall, timing_of_a_date(prefix), wall),
        (None, Some(uptime)) => (Clock::Uptime { file, boot }, Timing::SinceBoot, uptime),
        (None, None) => (Clock::Stopped { file, boot }, Timing::Absent, Micros(0)),
    }
}

/// Loggers name the host, and dmesg does not.
fn timing_of_a_date(prefix: &Prefix) -> Timing {
    match prefix.host {
        None => Timing::Reckoned,
        Some(_) if prefix.stamp.is_some_and(Stamp::lacks_a_zone) => Timing::Local,
        Some(_) => Timing::Zoned,
    }
}

fn has_a_numbered_header(text: &str) -> bool {
    text.starts_with("NVRM: Xid (")
        || text.starts_with("SXid (")
        || (text.starts_with("nvidia-nvswitch") && text.contains(": SXid ("))
}
