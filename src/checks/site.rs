//! `site`: the site's own programs, which answer with Nagios's exit codes.

use super::{CheckResults, NotChecked};
use crate::model::{
    Check, Drain, Finding, Policy, Remedy, Signal, SiteReport, State, Symptom, printable,
};

const GOOD: i32 = 0;
const WARNING: i32 = 1;
const CRITICAL: i32 = 2;
const LONGEST_MESSAGE: usize = 160;

pub fn judge(reports: &[SiteReport], policy: &Policy, state: &State, results: &mut CheckResults) {
    if policy.disabled.contains(&Check::Site) {
        return;
    }
    for report in reports {
        // Hooks overlap, and a slow run must not overrule one that began after it.
        let known = state.site_checks.get(&report.name);
        if known.is_some_and(|known| known.began > report.began) {
            continue;
        }
        let drains = match &report.status {
            Ok(GOOD) => {
                pass(report, results);
                continue;
            }
            Ok(WARNING) => policy.drain_on.contains(&Check::Site),
            Ok(CRITICAL) => true,
            Ok(other) => {
                let said = message(report).map(|said| format!(": {said}"));
                let why = format!("exited {other}{}", said.unwrap_or_default());
                skip(report, &why, results);
                continue;
            }
            Err(why) => {
                skip(report, why, results);
                continue;
            }
        };
        let mut symptom = symptom(report);
        if drains {
            keep_reason(&mut symptom, state);
        } else {
            pass(report, results);
        }
        let drain = drains.then(|| Drain::live(Remedy::Service).inferred());
        results.findings.push(Finding { symptom, drain });
    }
}

fn pass(report: &SiteReport, results: &mut CheckResults) {
    results.fit.push((Signal::Site, None));
    results.fit_site_checks.push(report.name.clone());
}

fn skip(report: &SiteReport, why: &str, results: &mut CheckResults) {
    results.not_checked.push(NotChecked {
        check: Check::Site,
        signal: Signal::Site,
        gpu: None,
        why: printable(&format!("{} {why}", report.name)),
    });
}

fn symptom(report: &SiteReport) -> Symptom {
    let said = message(report).unwrap_or_else(|| "failed, and printed nothing".into());
    Symptom {
        signal: Signal::Site,
        site_check: Some(report.name.clone()),
        gpu: None,
        summary: format!("{}: {said}", printable(&report.name)),
        detail: None,
        logged: None,
    }
}

/// In Nagios's format, what follows a `|` is data for graphs.
fn message(report: &SiteReport) -> Option<String> {
    let words = report.first_line.split('|').next().unwrap_or_default();
    let mut message = printable(words.replace('\t', " ").trim());
    message.truncate(LONGEST_MESSAGE);
    Some(message.trim_end().to_owned()).filter(|message| !message.is_empty())
}

/// A message may have numbers in it, and each new reason would count as a new drain against the budget.
fn keep_reason(symptom: &mut Symptom, state: &State) {
    let holds = state.all_holds();
    let mut held = holds.map(|hold| &hold.symptom);
    let first = held.find(|held| held.is_the_same_fault(symptom));
    if let Some(first) = first.filter(|first| first.summary != symptom.summary) {
        let latest = std::mem::replace(&mut symptom.summary, first.summary.clone());
        symptom.detail = Some(format!("now {latest}"));
    }
}
