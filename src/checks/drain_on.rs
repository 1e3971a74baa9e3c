//! `checks.drain-on`: the warnings that drain at this site.

use super::CheckResults;
use crate::model::{Check, Drain, Evidence, Hold, Policy, Remedy, State};

/// For what a probe has read. The `xid`, `site`, `processes` and `test` checks each know which of their
/// own warnings may drain.
pub fn apply(policy: &Policy, state: &State, results: &mut CheckResults) {
    let warnings = results.findings.iter_mut().filter(|it| it.drain.is_none());
    for warning in warnings {
        let symptom = &warning.symptom;
        let check = symptom.signal.check();
        if !policy.drain_on.contains(&check) || check == Check::Processes {
            continue;
        }
        // A reading that is missing is no evidence, and no good one might ever end the hold.
        let mut fit = results.fit.iter();
        let read = fit.position(|(signal, gpu)| symptom.is_about(*signal, gpu.as_ref()));
        // Merged into such a hold, the warning would turn a reset into a call for service.
        let awaits_repair = |hold: &Hold| {
            hold.drain.evidence == Evidence::Event && hold.symptom.is_the_same_fault(symptom)
        };
        if let Some(read) = read.filter(|_| !state.holds.iter().any(awaits_repair)) {
            results.fit.remove(read);
            warning.drain = Some(Drain::live(Remedy::Service).inferred());
        }
    }
}
