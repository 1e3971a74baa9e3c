use super::*;
use crate::model::RepairMethod::{self, Reboot, Reset};
use crate::policy::operator;
use crate::policy::reason::reason;
use crate::policy::repair::{self, Failure, Progress, RepairStep};

impl Node {
    fn next_step(&self) -> RepairStep {
        repair::next_step(&self.state, &self.observation.now.boot, None)
    }

    fn attempt(&mut self, method: RepairMethod) {
        assert_eq!(self.next_step(), RepairStep::Begin(method));
        repair::begin(&mut self.state, method, &self.observation.now.boot);
        match method {
            Reset => repair::reset_is_done(&mut self.state, self.observation.now.uptime),
            Reboot => self.reboot(),
        }
        assert_eq!(self.next_step(), RepairStep::Verify(method));
    }

    fn probe_after(&mut self, method: RepairMethod, results: &CheckResults) -> Progress {
        self.judge(results);
        repair::progress(&self.state, results, method)
    }

    fn is_reset_and_cured(&mut self) {
        self.attempt(Reset);
        let progress = self.probe_after(Reset, &reads_well(Signal::Links, 0));
        assert_eq!(progress, Progress::Cured);
        assert!(self.turns_jobs_away(), "verify-command has yet to run");
        repair::succeed(&mut self.state, Reset);
        assert!(!self.turns_jobs_away());
    }
}

#[test]
fn a_fault_that_stays_gets_a_reset_then_a_reboot_then_a_person() {
    let mut node = Node::with(dead_link(0));
    for method in [Reset, Reboot] {
        node.attempt(method);
        let Progress::Persists(faults) = node.probe_after(method, &finds(dead_link(0))) else {
            panic!("the {method} is taken for a cure");
        };
        repair::fail(&mut node.state, method, Failure::Persists(faults));
    }
    node.judge(&finds(dead_link(0)));
    node.judge(&reads_well(Signal::Links, 0));
    assert_eq!(node.next_step(), RepairStep::Nothing);
    let reason = reason(&node.state.holds).unwrap();
    assert!(reason.contains("a reboot did not help"), "{reason}");
}

#[test]
fn a_reset_that_fails_leads_to_a_reboot_though_the_fabric_is_still_coming_up() {
    let mut node = Node::with(dead_link(0));
    node.judge(&finds(fault(Signal::Fabric, 1, Drain::live(Remedy::Wait))));
    node.attempt(Reset);
    repair::fail(&mut node.state, Reset, Failure::NoCure("in use".into()));
    assert_eq!(node.next_step(), RepairStep::Begin(Reboot));
}

#[test]
fn a_fault_back_after_two_repairs_in_a_week_needs_a_person() {
    for (days_apart, remedy) in [(3, Remedy::Service), (4, Remedy::Reset)] {
        let mut node = Node::with(dead_link(0));
        for _ in 0..2 {
            node.is_reset_and_cured();
            node.later(days_apart * 24 * HOUR);
            node.judge(&finds(dead_link(0)));
        }
        assert_eq!(node.remedies(), [remedy], "{days_apart} days apart");
    }
}

#[test]
fn no_reading_overrules_a_failed_verification() {
    let mut node = Node::with(dead_link(0));
    node.attempt(Reset);
    let failure = Failure::FailedVerification("too slow".into());
    repair::fail(&mut node.state, Reset, failure);
    node.reboot();
    node.judge(&reads_well(Signal::Links, 0));
    assert_eq!(node.remedies(), [Remedy::Service]);
}

#[test]
fn an_error_logged_during_the_repair_is_not_cured_by_it() {
    let mut node = Node::with(logged(Remedy::Reset));
    node.attempt(Reset);
    let progress = node.probe_after(Reset, &finds(logged(Remedy::Reset)));
    assert!(matches!(progress, Progress::Persists(_)));
    repair::succeed(&mut node.state, Reset);
    assert!(node.turns_jobs_away());
}

#[test]
fn a_repair_is_judged_neither_unseen_nor_while_links_are_training() {
    let mut node = Node::with(logged(Remedy::Reboot));
    node.attempt(Reboot);
    let training = finds(fault(Signal::Links, 0, Drain::live(Remedy::Wait)));
    for results in [CheckResults::default(), training] {
        assert_eq!(node.probe_after(Reboot, &results), Progress::TooEarly);
    }
    assert_eq!(node.releases(), []);
}

#[test]
fn a_reset_that_was_cut_off_starts_again() {
    let mut node = Node::with(logged(Remedy::Reset));
    repair::begin(&mut node.state, Reset, &node.observation.now.boot);
    assert_eq!(node.next_step(), RepairStep::Begin(Reset));
}

#[test]
fn no_repair_begins_on_a_node_that_was_just_cleared_or_paused() {
    let overrulings: [fn(&mut State) -> Vec<Record>; 2] = [operator::clear, |state| {
        operator::pause(state, Duration::from_secs(HOUR), Timestamp::UNIX_EPOCH)
    }];
    for overrule in overrulings {
        let mut node = Node::with(dead_link(0));
        overrule(&mut node.state);
        repair::begin(&mut node.state, Reset, &node.observation.now.boot);
        assert_eq!(node.state.repair, None);
    }
}

#[test]
fn a_lost_mig_set_up_does_not_cut_short_the_wait_for_another_gpus_fabric() {
    let mut node = Node::with(logged(Remedy::Reset));
    node.attempt(Reset);
    let mut results = finds(fault(Signal::Mig, 1, Drain::live(Remedy::Service)));
    results
        .findings
        .push(fault(Signal::Fabric, 2, Drain::live(Remedy::Wait)));
    assert_eq!(node.probe_after(Reset, &results), Progress::TooEarly);
}
