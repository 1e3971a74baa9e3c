use super::*;
use crate::model::JobScript;
use crate::policy::drain::note_failed_hook;

fn is_drain(command: Option<Order>) -> bool {
    matches!(command, Some(Order::Drain(_)))
}

fn restarted(view: &NodeView) -> Scene<'_> {
    Scene {
        controller: "second",
        ..scene(view)
    }
}

/// A node whose hold has ended, and the drain that it left behind.
fn healed() -> (Node, NodeView) {
    let mut node = Node::with(dead_link(0));
    let view = node.drain();
    node.judge(&reads_well(Signal::Links, 0));
    (node, view)
}

#[test]
fn a_resume_ends_a_logged_hold_but_no_live_one_and_none_for_service() {
    for (finding, is_drained_again) in [
        (logged(Remedy::Reboot), false),
        (logged(Remedy::Service), true),
        (dead_link(0), true),
    ] {
        let mut node = Node::with(finding);
        node.drain();
        assert_eq!(is_drain(node.hears(&in_service())), is_drained_again);
    }
}

#[test]
fn a_drain_that_may_merely_be_lost_is_sent_again() {
    let losses: [fn(&mut Node, NodeView) -> NodeView; 3] = [
        |node, _| {
            node.hears(&out("fan swap"));
            in_service()
        },
        |node, view| {
            let rebooting = true;
            node.hears(&NodeView { rebooting, ..view });
            in_service()
        },
        |node, _| {
            node.judge(&finds(logged(Remedy::Reboot)));
            in_service()
        },
    ];
    let mut node = Node::with(logged(Remedy::Reset));
    node.drain();
    assert!(is_drain(node.reconcile(&restarted(&in_service()))));
    for (place, lose) in losses.iter().enumerate() {
        let mut node = Node::with(logged(Remedy::Reset));
        let view = node.drain();
        let view = lose(&mut node, view);
        assert!(is_drain(node.hears(&view)), "loss {place}");
    }
}

#[test]
fn a_healed_node_is_resumed_only_once_it_has_settled() {
    let (mut node, view) = healed();
    let busy = |completing, rebooting| NodeView {
        completing,
        rebooting,
        ..view.clone()
    };
    assert_eq!(node.hears(&busy(true, false)), None);
    assert_eq!(node.hears(&busy(false, true)), None);
    for (may_resume, repair_is_running) in [(false, false), (true, true)] {
        let scene = Scene {
            may_resume,
            repair_is_running,
            ..scene(&view)
        };
        assert_eq!(node.reconcile(&scene), None);
    }
    assert_eq!(node.hears(&view), Some(Order::Resume));
}

#[test]
fn a_resume_that_the_controller_forgot_is_sent_again_but_the_claim_does_end() {
    let (mut node, view) = healed();
    node.hears(&in_service());
    assert_eq!(node.reconcile(&restarted(&view)), Some(Order::Resume));

    node.hears(&in_service());
    node.later(HOUR);
    node.hears(&in_service());
    assert_eq!(node.hears(&view), None);
}

#[test]
fn slurms_notes_about_a_reboot_leave_the_drain_ours() {
    let (mut node, mut view) = healed();
    let reason = &mut view.outage.as_mut().unwrap().reason;
    reason.push_str(" : reboot issued : reboot timed out");
    assert_eq!(node.hears(&view), Some(Order::Resume));

    note_failed_hook(&mut node.state, JobScript::Epilog, Timestamp::UNIX_EPOCH);
    let view = out("Epilog error : reboot issued");
    assert_eq!(node.hears(&view), Some(Order::Resume));
}

#[test]
fn slurms_note_that_the_node_was_off_leaves_the_drain_ours_and_a_persons_does_not() {
    for (note, command) in [
        (" : Not responding", Some(Order::Resume)),
        (" : reboot on monday", None),
    ] {
        let (mut node, mut view) = healed();
        view.outage.as_mut().unwrap().reason.push_str(note);
        assert_eq!(node.hears(&view), command, "{note}");
    }
}

#[test]
fn a_script_error_is_ours_only_if_our_own_exit_explains_it() {
    let at = Timestamp::UNIX_EPOCH;
    for (script, at, is_ours) in [
        (JobScript::Prolog, at, true),
        (JobScript::Epilog, at, false),
        (JobScript::Prolog, at - Duration::from_secs(60), false),
        (JobScript::Prolog, at + Duration::from_secs(60), false),
    ] {
        let mut node = Node::with(dead_link(0));
        note_failed_hook(&mut node.state, script, at);
        assert_eq!(is_drain(node.hears(&out("Prolog error"))), is_ours);
    }
}

#[test]
fn an_answer_from_before_our_exit_1_does_not_disown_it() {
    let mut node = Node::with(dead_link(0));
    node.drain();
    let view = in_service();
    node.reconcile(&Scene {
        meanwhile: |node| {
            note_failed_hook(&mut node.state, JobScript::Epilog, Timestamp::UNIX_EPOCH);
            node.judge(&reads_well(Signal::Links, 0));
        },
        ..scene(&view)
    });
    assert_eq!(node.hears(&out("Epilog error")), Some(Order::Resume));
}

#[test]
fn a_spent_budget_spares_a_guess_until_it_has_room_or_a_fault_is_certain() {
    let view = in_service();
    let spent = Scene {
        budget_is_spent: true,
        ..scene(&view)
    };
    let spared = || {
        let guess = Drain::live(Remedy::Reboot).inferred();
        let mut node = Node::with(fault(Signal::Response, 0, guess));
        assert_eq!(
            [node.reconcile(&spent), node.reconcile(&spent)],
            [None, None]
        );
        assert!(!node.turns_jobs_away());
        node
    };

    let mut node = spared();
    let is_storm = |record: &&Record| matches!(record, Record::Storm { .. });
    assert_eq!(node.records.iter().filter(is_storm).count(), 1);
    assert!(is_drain(node.hears(&view)) && node.turns_jobs_away());

    let mut node = spared();
    node.judge(&finds(dead_link(1)));
    assert!(node.turns_jobs_away() && is_drain(node.reconcile(&spent)));
}
