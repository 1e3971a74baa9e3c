//! Decides which of a host's bursts belong to one incident.

use std::collections::HashMap;
use std::time::Duration;

use super::burst::{Burst, Micros};
use crate::checks::xid::INCIDENT_WINDOW;
use crate::model::{EventKind, PciAddress};

/// Each call to a hung GPU waits up to 45 s, and the driver may then print only one timeout in 30.
const LONGEST_PAUSE_IN_A_HANG: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Copy)]
struct Hang {
    group: usize,
    last: Micros,
}

/// `timeline` must be in order of time.
pub fn grouped(timeline: &[Burst]) -> Vec<Vec<&Burst>> {
    let mut groups: Vec<Vec<&Burst>> = Vec::new();
    let mut hangs = HashMap::new();
    let mut rest = timeline;
    while !rest.is_empty() {
        let (together, later) = rest.split_at(close_together(rest));
        let rebooted = together.iter().any(|burst| burst.follows_a_reboot);
        hangs.retain(|_, hang: &mut Hang| {
            !rebooted && together[0].first <= hang.last.plus(LONGEST_PAUSE_IN_A_HANG)
        });
        let group = continued(together, &hangs).unwrap_or_else(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[group].extend(together);
        for burst in together.iter().filter(|burst| tells_of_a_hang(burst)) {
            let last = burst.last;
            hangs.insert(burst.kind.pci, Hang { group, last });
        }
        rest = later;
    }
    groups
}

fn close_together(bursts: &[Burst]) -> usize {
    let mut reach = bursts[0].last;
    let follows_closely = |burst: &&Burst| {
        let is_close = burst.first <= reach.plus(INCIDENT_WINDOW);
        reach = reach.max(burst.last);
        is_close
    };
    bursts.iter().take_while(follows_closely).count()
}

/// The group of an earlier hang, if these bursts only say that it goes on.
fn continued(bursts: &[Burst], hangs: &HashMap<Option<PciAddress>, Hang>) -> Option<usize> {
    let hang_behind = |burst: &Burst| match burst.kind.pci {
        Some(gpu) => hangs.get(&Some(gpu)),
        None => hangs.values().max_by_key(|hang| (hang.last, hang.group)),
    };
    let is_no_news = |burst: &Burst| {
        let is_aftermath = matches!(burst.kind.name.xid(), Some(45 | 154));
        is_aftermath || (tells_of_a_hang(burst) && hang_behind(burst).is_some())
    };
    let groups = bursts.iter().filter_map(hang_behind).map(|hang| hang.group);
    groups.max().filter(|_| bursts.iter().all(is_no_news))
}

/// These are printed again by every call that finds the GPU still stuck.
fn tells_of_a_hang(burst: &Burst) -> bool {
    use EventKind::*;
    let name = burst.kind.name;
    matches!(name.xid(), Some(8 | 109 | 119 | 120 | 143 | 175))
        || matches!(name.kind, GspUnresponsive | InitFailed | ResetRequired)
        || matches!(name.kind, LinkMask | HungTask | SoftLockup)
}
