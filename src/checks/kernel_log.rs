//! `xid`: what the driver and the kernel have logged since the last look.

use std::time::Duration;

use super::{CheckResults, NodeFacts, Outcome, Problem};
use crate::checks::xid::{self, Assessed, Culprit, GpuTraits, Incident, Novelty};
use crate::model::{
    Architecture, Check, Class, Drain, EventKind, Finding, GpuId, KernelEvent, Logged, Message,
    Remedy, Signal, State, Symptom, Uptime, counted, show_duration,
};

/// How far the log can be relied on.
#[derive(Debug, Default)]
pub struct LogCoverage<'a> {
    pub unreadable: Option<&'a str>,
    pub records_lost: u64,
}

pub fn incidents<'a>(
    known: &'a [KernelEvent],
    events: &'a [KernelEvent],
    facts: NodeFacts,
) -> Vec<Incident<'a>> {
    let failures = link_mask_failures(events, facts.state);
    xid::incidents_after(known, events, |message| {
        let alone = xid::assess(message, traits(message, facts), &facts.policy.classes);
        alone.repeated(message.name.kind, failures)
    })
}

/// The count so far, with these new events. Our own probes of a GPU that is held print the same
/// lines, and must not turn its reset into a reboot.
pub fn link_mask_failures(events: &[KernelEvent], state: &State) -> u64 {
    if !state.holds.is_empty() || !state.dry_run_holds.is_empty() {
        return 0;
    }
    let is_one = |event: &&KernelEvent| event.message.name.kind == EventKind::LinkMask;
    state.link_mask_failures + events.iter().filter(is_one).count() as u64
}

fn traits(message: &Message, facts: NodeFacts) -> GpuTraits {
    let probed = message.gpu().and_then(|pci| facts.probed(pci));
    let known = message
        .gpu()
        .and_then(|pci| facts.state.known(&GpuId::at(pci)));
    let architecture = probed
        .and_then(|gpu| gpu.board.architecture)
        .or_else(|| known?.board.architecture);
    GpuTraits {
        is_hopper: architecture == Some(Architecture::HOPPER),
        reports_pending_remaps: match probed {
            Some(gpu) => gpu.memory.reports_pending_remaps(),
            None => known.is_some_and(|known| known.reports_pending_remaps),
        },
    }
}

pub(super) fn judge(
    facts: NodeFacts,
    log: &LogCoverage,
    incidents: &[Incident],
    results: &mut CheckResults,
) {
    let readable = log
        .unreadable
        .map_or(Ok(Outcome::Good), |why| Err(why.to_owned()));
    results.add(Signal::KernelLog, None, readable);

    if facts
        .hardware
        .is_some_and(|hardware| hardware.host.xid_logging_disabled)
    {
        let problem =
            Problem::new("Xid logging is switched off in the driver").detail("RmLogonRC is 0");
        results.add(Signal::LogCoverage, None, problem.warn_unchecked());
    } else if log.records_lost > 0 {
        let problem = Problem::new("the kernel log has a gap").detail(format!(
            "{} overwritten unread; raise log_buf_len",
            counted(log.records_lost, "record")
        ));
        results.add(Signal::LogCoverage, None, problem.warn_unchecked());
    }

    for incident in incidents {
        // A storm of one warning is recorded once, however often the watcher wakes for it.
        let is_notable = |culprit: &Culprit| match culprit.root.novelty {
            Novelty::Repeated => culprit.class > Class::Watch,
            _ => culprit.class >= Class::Watch,
        };
        let notable = incident.culprits().into_iter().filter(is_notable);
        results
            .findings
            .extend(notable.map(|culprit| finding(&culprit, facts)));
    }
}

/// What a line says is wrong, from its first appearance until `last`.
pub fn logged_symptom(line: &Assessed, last: Uptime, facts: NodeFacts) -> Symptom {
    Symptom {
        signal: Signal::KernelLog,
        site_check: None,
        gpu: line.message().gpu().map(|pci| facts.gpu_at(pci)),
        summary: line.assessment.summary.clone(),
        detail: None,
        logged: Some(Logged {
            name: line.message().name,
            rank: line.assessment.rank,
            first: line.first.at,
            last,
        }),
    }
}

fn finding(culprit: &Culprit, facts: NodeFacts) -> Finding {
    let Culprit {
        root,
        class,
        certainty,
        last_at,
        kills_jobs,
    } = *culprit;
    // On the first look ever, nothing says whether somebody has dealt with an old fault since.
    let age = facts.now.uptime.since(last_at);
    let is_stale = facts.state.cursor.is_none() && age > facts.policy.lookback;
    let whole_minutes = Duration::from_secs(age.as_secs() / 60 * 60);

    let detail =
        is_stale.then(|| format!("{} ago, before xid.lookback", show_duration(whole_minutes)));
    let symptom = Symptom {
        detail,
        ..logged_symptom(root, last_at, facts)
    };
    let drain = match class.remedy() {
        _ if is_stale => None,
        Some(remedy) => Some(Drain {
            certainty,
            kills_jobs,
            ..Drain::event(remedy)
        }),
        None => {
            let drains_on_warnings = facts.policy.drain_on.contains(&Check::Xid);
            drains_on_warnings.then(|| Drain::event(Remedy::Reset).inferred())
        }
    };
    Finding { symptom, drain }
}
