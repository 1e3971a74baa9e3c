//! What the lines of a kernel log say together, which none of them says alone.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::checks::xid::INCIDENT_WINDOW;
use crate::model::{Blame, Class, ClassOverrides, EventName, Message};
use crate::reports::fleet::logs::{Line, SavedIncident, Settings, read_alone};

/// The text as `scan` reads it: host by host, and incident by incident.
pub struct Context(Vec<SavedIncident>);

impl Context {
    pub fn of(text: &str) -> Self {
        let settings = Settings {
            zone: TimeZone::UTC,
            overrides: ClassOverrides::new(),
            longest_pause: INCIDENT_WINDOW,
        };
        let (incidents, ..) = read_alone(text.as_bytes(), Timestamp::now(), &settings);
        Self(incidents)
    }

    /// Some of these take several lines to recognise.
    pub fn faults_with_no_number(&self) -> impl Iterator<Item = Message> {
        let lines = self.0.iter().flat_map(|incident| &incident.lines);
        let unnumbered = lines.filter(|line| line.name.code.is_none());
        unnumbered.map(|line| Message::unnumbered(line.name.kind, line.pci, ""))
    }

    /// Whether each time it came, it only reflected another device's fault or a graver one.
    pub fn shows_an_echo(&self, name: EventName) -> bool {
        self.is_always(name, |line, root| {
            line.is_echo || (line.class == Class::App && root.class > Class::App)
        })
    }

    /// Whether each time it came, an illegal access before it took the blame off the hardware.
    pub fn excuses(&self, name: EventName) -> bool {
        self.is_always(name, |line, _| line.blame == Some(Blame::Ambiguous))
    }

    /// `is_so` gets a line, and the root of its incident.
    fn is_always(&self, name: EventName, is_so: impl Fn(&Line, &Line) -> bool) -> bool {
        let lines = self.0.iter().flat_map(|incident| {
            let named = incident.lines.iter().filter(|line| line.name == name);
            named.map(|line| is_so(line, incident.root()))
        });
        // The least of none is `None`.
        lines.min() == Some(true)
    }
}
