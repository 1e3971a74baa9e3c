use super::*;
use crate::model::Check;
use crate::policy::operator;
use crate::policy::reason::reason;

/// The link on this GPU goes down and comes back.
fn flap(node: &mut Node, gpu: u8) {
    node.judge(&finds(dead_link(gpu)));
    node.later(60);
    node.judge(&reads_well(Signal::Links, gpu));
}

#[test]
fn a_live_hold_ends_only_on_a_good_reading_of_that_signal_on_that_gpu() {
    let mut node = Node::with(dead_link(0));
    node.judge(&CheckResults::default());
    node.judge(&reads_well(Signal::Links, 1));
    node.judge(&reads_well(Signal::PeerAccess, 0));
    node.reboot();
    assert_eq!(node.remedies(), [Remedy::Reset]);

    node.judge(&reads_well(Signal::Links, 0));
    assert_eq!(node.releases(), [Release::GoodReading]);
}

#[test]
fn a_logged_hold_ends_with_the_boot_unless_it_needs_service() {
    for (remedy, releases) in [
        (Remedy::Reset, &[Release::Rebooted][..]),
        (Remedy::Reboot, &[Release::Rebooted]),
        (Remedy::Service, &[]),
    ] {
        let mut node = Node::with(logged(remedy));
        node.judge(&reads_well(Signal::KernelLog, 0));
        assert_eq!(node.remedies(), [remedy]);
        node.reboot();
        assert_eq!(node.releases(), releases);
    }
}

#[test]
fn a_standing_fault_is_one_hold_and_one_record() {
    let mut node = Node::with(dead_link(0));
    assert_eq!(node.judge(&finds(dead_link(0))), []);
    assert_eq!((node.state.holds.len(), node.records.len()), (1, 1));
}

#[test]
fn a_remedy_grows_graver_and_never_milder() {
    let mut node = Node::with(logged(Remedy::Reset));
    node.judge(&finds(logged(Remedy::Reboot)));
    node.judge(&finds(logged(Remedy::Reset)));
    assert_eq!(node.remedies(), [Remedy::Reboot]);
}

#[test]
fn disabling_a_check_ends_its_holds_alone() {
    let mut node = Node::with(logged(Remedy::Service));
    node.judge(&finds(dead_link(0)));
    node.policy.disabled.push(Check::Xid);
    node.later(1);
    assert_eq!(node.releases(), [Release::CheckDisabled]);
    assert_eq!(node.remedies(), [Remedy::Reset]);
}

#[test]
fn the_third_hold_in_a_day_needs_a_person_even_across_reboots() {
    let mut node = Node::new();
    for _ in 0..3 {
        flap(&mut node, 0);
        node.reboot();
    }
    assert_eq!(
        reason(&node.state.holds).unwrap(),
        "gpuvet: NVLink GPU0 is bad, third time in a day (0000:00:00), \
         needs service, then gpuvet clear"
    );
}

#[test]
fn flaps_on_other_gpus_or_other_days_do_not_add_up() {
    let mut node = Node::new();
    for _ in 0..4 {
        (0..3).for_each(|gpu| flap(&mut node, gpu));
        node.later(13 * HOUR);
    }
    assert_eq!(node.releases(), [Release::GoodReading; 12]);
}

#[test]
fn waiting_for_the_fabric_is_never_a_flap() {
    let mut node = Node::new();
    for _ in 0..4 {
        node.judge(&finds(fault(Signal::Fabric, 0, Drain::live(Remedy::Wait))));
        node.judge(&reads_well(Signal::Fabric, 0));
    }
    node.judge(&finds(fault(Signal::Fabric, 0, Drain::live(Remedy::Reset))));
    assert_eq!(node.remedies(), [Remedy::Reset]);
}

#[test]
fn clearing_also_forgets_the_flaps() {
    let mut node = Node::new();
    (0..3).for_each(|_| flap(&mut node, 0));
    operator::clear(&mut node.state);
    node.judge(&finds(dead_link(0)));
    assert_eq!(node.remedies(), [Remedy::Reset]);
}

#[test]
fn a_pause_saves_no_hold_and_a_clock_set_back_does_not_prolong_it() {
    let mut node = Node::new();
    let now = node.observation.now.wall;
    operator::pause(&mut node.state, Duration::from_secs(HOUR), now);
    node.judge(&finds(logged(Remedy::Reset)));
    assert!(!node.turns_jobs_away());

    node.observation.now.wall -= Duration::from_secs(100 * HOUR);
    node.later(HOUR - 1);
    assert!(node.state.pause.is_some());
    node.later(1);
    assert_eq!(node.state.pause, None);
    assert_eq!(node.releases(), [Release::DryRunEnded]);
}

#[test]
fn a_backlog_of_incidents_is_one_record_for_each_hold() {
    let mut node = Node::new();
    let findings = vec![logged(Remedy::Reset); 1000];
    node.judge(&CheckResults {
        findings,
        ..CheckResults::default()
    });
    assert_eq!(node.records.len(), 1);
}

#[test]
fn a_hold_pages_again_only_when_it_becomes_graver() {
    let guess = || fault(Signal::KernelLog, 0, Drain::event(Remedy::Reset).inferred());
    let mut node = Node::new();
    for (finding, pages) in [
        (guess(), true),
        (guess(), false),
        (logged(Remedy::Reset), true),
        (logged(Remedy::Service), true),
        (logged(Remedy::Reboot), false),
    ] {
        node.judge(&finds(finding));
        assert_eq!(std::mem::take(&mut node.state.holds[0].page_due), pages);
    }
}
