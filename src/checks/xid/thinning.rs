//! Drops those lines of a storm that cannot change a verdict.

use std::collections::BTreeMap;

use super::{GpuTraits, INCIDENT_WINDOW, assess};
use crate::model::{ClassOverrides, KernelEvent};

/// The link-mask failure drains from its third time, and nothing is counted further.
const ALWAYS_KEPT: usize = 3;

/// Of each kind of line, keeps the first few, the last, and enough between to hold an incident together.
pub fn thin_out(events: &mut Vec<KernelEvent>) {
    // The most distinctions are drawn for Hopper.
    let traits = GpuTraits {
        is_hopper: true,
        ..GpuTraits::default()
    };
    let mut kept = BTreeMap::<_, Vec<usize>>::new();
    for (place, event) in events.iter().enumerate() {
        let message = &event.message;
        let meaning = assess(message, traits, &ClassOverrides::new());
        let source = (message.name, message.pci, message.mig_instance);
        let kind = (source, meaning.class, meaning.blame, meaning.may_be_an_echo);
        let places = kept.entry(kind).or_default();
        if let [.., last_but_one, _] = places[..]
            && places.len() > ALWAYS_KEPT
            && event.at.since(events[last_but_one].at) <= INCIDENT_WINDOW
        {
            places.pop();
        }
        places.push(place);
    }
    let mut places: Vec<usize> = kept.into_values().flatten().collect();
    places.sort_unstable();
    *events = places.iter().map(|place| events[*place].clone()).collect();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::xid::{Incident, incidents};
    use crate::testing::{event, xid_line};

    #[test]
    fn a_thinned_storm_has_the_same_incidents() {
        let line = |second| match second {
            500 => xid_line(2, 79, ""),
            700 => xid_line(1, 94, "RST: Yes"),
            _ => xid_line(1, 94, &format!("RST: No, Ch {second}")),
        };
        let seconds = (0..1000).chain(1100..2000);
        let storm: Vec<_> = seconds.map(|second| event(second, &line(second))).collect();
        let mut thinned = storm.clone();
        thin_out(&mut thinned);
        assert!(thinned.len() < storm.len() / 20);

        let outline = |events| {
            let lines = |incident: &Incident| {
                let lines = incident.lines().iter();
                let outline =
                    lines.map(|line| (line.first.sequence, line.last_at, line.assessment.clone()));
                outline.collect::<Vec<_>>()
            };
            let all = incidents(events, |it| {
                assess(it, GpuTraits::default(), &ClassOverrides::new())
            });
            all.iter().map(lines).collect::<Vec<_>>()
        };
        assert_eq!(outline(&thinned), outline(&storm));
    }
}
