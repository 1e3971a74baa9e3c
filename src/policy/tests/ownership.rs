//! Whatever the findings and whatever came before, somebody else's reason gets no command.

use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::model::JobScript;
use crate::policy::drain::note_failed_hook;
use crate::policy::operator;
use crate::policy::reason::reason;
use crate::testing::seeded;

#[derive(Clone, Debug)]
enum Happening {
    Finds(Finding),
    ReadsWell(Signal, u8),
    Reboots,
    IsCleared,
    PrologFails,
    /// gpuvet finds the node in service, and drains it if it is held.
    Reconciles,
}

/// A person's reason, which may well start from ours.
#[derive(Clone, Debug)]
enum Wording {
    Own(String),
    OursThen(String),
    ThenOurs(String),
    OursCutShort,
}

fn happening() -> impl Strategy<Value = Happening> {
    let signal = || select(&[Signal::Links, Signal::Remaps, Signal::KernelLog][..]);
    let remedy = select(&[Remedy::Wait, Remedy::Reset, Remedy::Reboot, Remedy::Service][..]);
    let drain = remedy.prop_flat_map(|remedy| {
        let (live, event) = (Drain::live(remedy), Drain::event(remedy));
        select(vec![live, event, live.inferred(), event.inferred()])
    });
    prop_oneof![
        3 => (signal(), 0..2u8, drain)
            .prop_map(|(signal, gpu, drain)| Happening::Finds(fault(signal, gpu, drain))),
        2 => (signal(), 0..2u8).prop_map(|(signal, gpu)| Happening::ReadsWell(signal, gpu)),
        3 => Just(Happening::Reconciles),
        3 => select(vec![Happening::Reboots, Happening::IsCleared, Happening::PrologFails]),
    ]
}

fn wording() -> impl Strategy<Value = Wording> {
    prop_oneof![
        "|Prolog error|Epilog error|gpuvet: [ -~]{0,20}|.{1,30}".prop_map(Wording::Own),
        "( : reboot issued)?(; | : | )(ticket [0-9]{1,4}|reboot it, Monday)"
            .prop_map(Wording::OursThen),
        "[a-z]{1,8}: ".prop_map(Wording::ThenOurs),
        Just(Wording::OursCutShort),
    ]
}

fn undergo(node: &mut Node, happening: Happening) {
    node.later(60);
    match happening {
        Happening::Finds(finding) => drop(node.judge(&finds(finding))),
        Happening::ReadsWell(signal, gpu) => drop(node.judge(&reads_well(signal, gpu))),
        Happening::Reboots => node.reboot(),
        Happening::IsCleared => drop(operator::clear(&mut node.state)),
        Happening::PrologFails => {
            // A minute or more after the time on any foreign "Prolog error".
            let now = node.observation.now.wall;
            note_failed_hook(&mut node.state, JobScript::Prolog, now);
        }
        Happening::Reconciles => {
            if let Some(Order::Drain(reason)) = node.hears(&in_service()) {
                node.hears(&out(&reason));
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_foreign_reason_is_neither_replaced_nor_resumed_and_ends_no_hold(
        past in prop::collection::vec(happening(), 0..12),
        wording in wording(),
        [completing, rebooting, budget_is_spent, may_resume, repair_is_running]: [bool; 5],
    ) {
        let mut node = Node::new();
        past.into_iter().for_each(|happening| undergo(&mut node, happening));
        let claimed = node.state.our_drain.reasons.last().cloned();
        let ours = claimed.or(reason(&node.state.holds)).unwrap_or_default();
        let theirs = match wording {
            Wording::Own(text) => text,
            Wording::OursThen(note) => ours + &note,
            Wording::ThenOurs(note) => note + &ours,
            Wording::OursCutShort => ours.chars().take(20).collect(),
        };

        let view = NodeView { completing, rebooting, ..out(&theirs) };
        let scene = Scene { budget_is_spent, may_resume, repair_is_running, ..scene(&view) };
        let held = node.remedies();
        prop_assert_eq!(node.reconcile(&scene), None);

        // Whoever then resumes the node was not shown our reason, so they answer for no hold.
        let command = node.hears(&in_service());
        prop_assert_eq!(node.remedies(), held);
        prop_assert_eq!(command, reason(&node.state.holds).map(Order::Drain));
    }
}
