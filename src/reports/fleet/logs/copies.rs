//! Drops dmesg's account of events that the same input also tells with dates.
//!
//! A bug report holds syslog, the journal and dmesg, and so each recent event two or three times.

use std::collections::{BTreeMap, BTreeSet};

use super::burst::{Burst, Clock, Kind, Micros};

/// The journal's stamps are cut to whole seconds, and it receives a line a little late.
const SLACK: i64 = 2_000_000;

/// dmesg tells of the latest boot, so only the latest dated bursts are tried as its counterpart.
const MOST_TRIES: usize = 100;

/// For the bursts of one file. A boot is a copy if one shift in time lays all of it on dated bursts.
pub fn drop_shifted_copies(bursts: &mut Vec<Burst>) {
    let mut dated: BTreeMap<Kind, Vec<&Burst>> = BTreeMap::new();
    let mut boots: BTreeMap<Clock, Vec<&Burst>> = BTreeMap::new();
    for burst in bursts.iter() {
        match burst.clock {
            Clock::Wall => dated.entry(burst.kind).or_default().push(burst),
            Clock::Uptime { .. } => boots.entry(burst.clock).or_default().push(burst),
            Clock::Stopped { .. } => {}
        }
    }
    for same_kind in dated.values_mut() {
        same_kind.sort_by_key(|burst| burst.first);
    }

    let copies = boots.iter().filter(|(_, boot)| is_a_copy(boot, &dated));
    let copies: BTreeSet<Clock> = copies.map(|(clock, _)| *clock).collect();
    bursts.retain(|burst| !copies.contains(&burst.clock));
}

fn is_a_copy(boot: &[&Burst], dated: &BTreeMap<Kind, Vec<&Burst>>) -> bool {
    let like = |burst: &Burst| dated.get(&burst.kind).map_or(&[][..], Vec::as_slice);
    let lands = |burst: &Burst, shift: i64| {
        let shifted = |at: Micros| at.0.saturating_add(shift);
        let others = like(burst);
        let begun = others.partition_point(|other| other.first.0 - SLACK <= shifted(burst.last));
        others[..begun].last().is_some_and(|other| {
            other.host == burst.host && shifted(burst.first) <= other.last.0 + SLACK
        })
    };

    // The ring may have lost the burst's start, or the journal may have been saved before its end.
    let probe = boot[0];
    let counterparts = like(probe).iter().rev().take(MOST_TRIES);
    counterparts
        .filter(|other| other.message == probe.message)
        .flat_map(|other| {
            [(other.first, probe.first), (other.last, probe.last)]
                .map(|(wall, uptime)| wall.0.saturating_sub(uptime.0))
        })
        .any(|shift| boot.iter().all(|burst| lands(burst, shift)))
}

/// Across files. Where syslog kept the kernel's own stamp, that identifies the line.
pub fn drop_stamped_copies(bursts: &mut Vec<Burst>) {
    let identity = |burst: &Burst| Some((burst.uptime?, burst.kind));
    let dated = bursts.iter().filter(|burst| burst.clock == Clock::Wall);
    let dated: BTreeSet<_> = dated.filter_map(identity).collect();
    bursts.retain(|burst| {
        burst.clock == Clock::Wall || identity(burst).is_none_or(|line| !dated.contains(&line))
    });
}
