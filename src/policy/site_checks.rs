//! Which of the site's checks a program runs, and what the node remembers of them.

use std::time::Duration;

use super::SiteRun;
use crate::checks::CheckResults;
use crate::model::config::{Config, HookName, SiteCheck};
use crate::model::{Check, Finding, KnownSiteCheck, Policy, SiteReport, State};

/// Slurm kills a health check after 60 s, and what the probe found must be acted on before that.
const LONGEST_IN_A_HEALTH_CHECK: Duration = Duration::from_secs(40);

/// A person's command, which is no hook, runs them all.
pub fn due(hook: Option<HookName>, config: &Config, state: &State) -> Vec<SiteRun> {
    let is_a_health_check = hook == Some(HookName::Healthcheck);
    let run = |(name, check): (&String, &SiteCheck)| {
        let mut holds = state.all_holds();
        // No prolog or epilog comes to a drained node, so only the health check can end the hold.
        let is_due = hook.is_none_or(|hook| check.when.contains(&hook))
            || is_a_health_check && holds.any(|it| it.symptom.site_check.as_ref() == Some(name));
        Some(SiteRun {
            name: name.clone(),
            command: check.command.clone().filter(|_| is_due && check.is_on())?,
            limit: match is_a_health_check {
                true => check.timeout.min(LONGEST_IN_A_HEALTH_CHECK),
                false => check.timeout,
            },
        })
    };
    match config.checks.disable.contains(&Check::Site) {
        true => Vec::new(),
        false => config.checks.site.iter().filter_map(run).collect(),
    }
}

pub fn remember(state: &mut State, reports: &[SiteReport], results: &CheckResults) {
    for report in reports {
        let is_its = |it: &&Finding| it.symptom.site_check.as_ref() == Some(&report.name);
        let finding = results.findings.iter().find(is_its);
        if finding.is_some() || results.fit_site_checks.contains(&report.name) {
            let known = KnownSiteCheck {
                began: report.began,
                warns: finding.is_some_and(|finding| finding.drain.is_none()),
            };
            state.site_checks.insert(report.name.clone(), known);
        }
    }
}

pub fn forget_removed(state: &mut State, policy: &Policy) {
    let is_enabled = !policy.disabled.contains(&Check::Site);
    state
        .site_checks
        .retain(|name, _| is_enabled && policy.site_checks.contains(name));
}
