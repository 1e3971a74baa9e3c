//! `checks.drain-on`.

use rig::{Board, Job};

use crate::support::{assert_finds, assert_healthy, familiar, verdict};

#[test]
fn a_listed_checks_warning_drains_as_inferred_until_a_good_reading() {
    let node = familiar(Board::H100).with_config("checks.drain-on = ['thermal']");
    let epilog = node.run_job(&Job::new(1).exit(1), || {
        node.edit(|scenario| {
            scenario.gpus[1].clock_reasons = 0x48;
            scenario.gpus[2].pcie.width = 8;
        })
    });
    assert_eq!(epilog.code, 1);
    let answer = assert_finds(&node, &["GPU1 thermal: service", "GPU2 pcie: warning"]);
    assert_eq!(answer["findings"][0]["certainty"], "inferred");
    assert_eq!(verdict(&node, 1), "none");
    node.heal();
    assert_healthy(&node);
}

#[test]
fn an_ambiguous_xid_drains_but_a_programs_own_or_a_missing_reading_does_not() {
    let node = familiar(Board::H100).with_config("checks.drain-on = ['xid']");
    node.xid(0, 13);
    node.write("proc/driver/nvidia/params", "RmLogonRC: 0\n");
    assert_finds(&node, &["node xid: warning"]);
    node.heal();
    node.later(600);
    node.xid(1, 109);
    assert_finds(&node, &["GPU1 xid: reset"]);
}

#[test]
fn a_change_of_mig_drains_for_a_day_and_is_not_blamed_on_a_repair() {
    let node = familiar(Board::A100Unbridged);
    node.edit(|scenario| scenario.gpus[1].enable_mig(2));
    node.healthcheck().success();
    node.later(86_400);
    node.healthcheck().success();

    node.configure("checks.drain-on = ['settings']");
    node.heal();
    node.healthcheck().success();
    let answer = assert_finds(&node, &["GPU1 settings: service"]);
    assert!(answer.text("/reason").contains("has MIG off"), "{answer}");
    node.later(86_400);
    assert_healthy(&node);
}
