//! The `xid` check, from the kernel log to a finding.

use rig::{Board, Job, Node};

use crate::support::{
    assert_contains, assert_finds, assert_healthy, familiar, nvlink_5, start, verdict,
};

const USER_SPACE: u32 = 12;

#[test]
fn a_hardware_xid_and_its_gpu_fit_in_what_sinfo_shows() {
    for (code, remedy) in [
        (48, "reset"),
        (64, "service"),
        (74, "reset"),
        (79, "reboot"),
        (95, "reset"),
        (119, "reset"),
    ] {
        let node = Node::new(Board::H100FourWay);
        node.xid_ago(3, code, 30);
        let answer = assert_finds(&node, &[&format!("GPU3 xid: {remedy}")]);
        assert_contains(&answer.text("/reason")[..20], &format!("Xid {code} GPU3"));
    }
}

#[test]
fn no_number_of_errors_that_programs_cause_drains() {
    let node = Node::new(Board::L40s);
    for code in [13, 31, 43, 45].repeat(200) {
        node.xid(0, code);
    }
    assert_healthy(&node);
    node.later(60);
    node.xid(0, 109);
    assert_finds(&node, &["GPU0 xid: warning"]);
}

#[test]
fn the_text_decides() {
    let link = |words| format!("NVLink: fatal error detected on link 5({words}, 0x0, 0x0)");
    let action = |to| format!("GPU recovery action changed from 0x3 (Drain P2P) to {to}");
    let (warning, reset) = (["GPU1 xid: warning"], ["GPU1 xid: reset"]);
    for (code, text, findings) in [
        (
            64,
            "row that is already pending remapping".into(),
            &reset[..],
        ),
        (74, link("0x0, 0x0, 0x0, 0x0, 0x100000"), &[]),
        (
            74,
            link("0x0, 0x0, 0x2000, 0x0, 0x0"),
            &["GPU1 xid: service"],
        ),
        (
            94,
            "Contained: SM (0x1). RST: No, D-RST: No".into(),
            &warning,
        ),
        (
            94,
            "Contained: SM (0x1). RST: No, D-RST: Yes".into(),
            &reset,
        ),
        (145, nvlink_5("RLW_RXPIPE Nonfatal"), &warning),
        (149, nvlink_5("NETIR_LINK_EVT Fatal"), &reset),
        (154, action("0x0 (None)"), &[]),
        (
            154,
            action("0x2 (Node Reboot Required)"),
            &["GPU1 xid: reboot"],
        ),
        (250, "Something new".into(), &warning),
    ] {
        let node = Node::new(Board::H100FourWay);
        node.xid_saying(1, code, &text);
        assert_finds(&node, findings);
    }
}

#[test]
fn only_a_fatal_switch_error_drains_and_it_blames_no_gpu() {
    let node = Node::new(Board::H100);
    let sxid = |text| {
        node.log(&format!(
            "nvidia-nvswitch2: SXid (PCI:0000:c6:00.0): {text}"
        ))
    };
    sxid("22013, Non-fatal, Link 57 Minion Link DLREQ interrupt");
    assert_healthy(&node);
    sxid("20034, Fatal, Link 41 LTSSM Fault Up");
    sxid("20034, Severity 1 Engine instance 41 Sub-engine instance 00");
    node.xid(5, 74);
    assert_finds(&node, &["node xid: reset"]);
}

#[test]
fn faults_with_no_number_are_found() {
    for (line, finding) in [
        (
            "GPU 0000:2d:00.0: GPU has fallen off the bus.",
            "GPU1 xid: reboot",
        ),
        (
            "uvm encountered global fatal error 0x60",
            "node xid: reboot",
        ),
        (
            "GPU 0000:2d:00.0: RmInitAdapter failed!",
            "GPU1 xid: warning",
        ),
        // A user's container with an old library is enough for this one.
        (
            "API mismatch: the client has the version 535",
            "node xid: warning",
        ),
    ] {
        let node = Node::new(Board::L40s);
        node.log(&format!("NVRM: {line}"));
        assert_finds(&node, &[finding]);
    }
}

#[test]
fn gpus_on_one_bus_are_told_apart_by_their_domain_and_echoes_are_not_blamed() {
    let node = Node::new(Board::Gb200);
    for peer in [0, 1, 3] {
        node.xid_saying(peer, 145, &nvlink_5("RLW_SRC_TRACK Nonfatal"));
        node.xid(peer, 45);
    }
    node.xid_saying(2, 149, &nvlink_5("NETIR_LINK_EVT Fatal"));
    let answer = assert_finds(&node, &["GPU2 xid: reset"]);
    assert_contains(answer.text("/reason"), "NVLink 6 went down (0018:06:00)");
}

#[test]
fn an_old_fault_only_warns_at_the_first_look_but_drains_after_it() {
    let with_an_old_fault = |node: Node| {
        node.xid(1, 119);
        node.later(40_000);
        node
    };
    let first_look = with_an_old_fault(Node::new(Board::L40s));
    assert_finds(&first_look, &["GPU1 xid: warning"]);
    first_look.prolog(&Job::new(1)).success();
    assert_healthy(&first_look);
    assert_finds(
        &with_an_old_fault(familiar(Board::L40s)),
        &["GPU1 xid: reset"],
    );
}

#[test]
fn text_that_only_looks_like_a_fault_drains_nothing() {
    let node = Node::new(Board::L40s);
    let header = format!("NVRM: Xid (PCI:{}):", node.pci(0));
    let lost = format!("{header} 79, GPU has fallen off the bus.");
    node.log_with(USER_SPACE, 0, &lost);
    node.log(&format!(
        "a.out[77]: segfault at 0 ip 1 sp 2 error 6 in {lost}"
    ));
    assert_healthy(&node);
    node.log(&format!(
        "{header} 94, pid=7, name=x, RST: Yes, Contained. RST: No"
    ));
    assert_finds(&node, &["GPU0 xid: warning"]);
}

#[test]
fn a_log_that_cannot_be_relied_on_warns() {
    let (wrapped, silenced) = (familiar(Board::T4), familiar(Board::T4));
    wrapped.wrap_log(5000);
    silenced.write("proc/driver/nvidia/params", "RmLogonRC: 0\n");
    for (node, words) in [(wrapped, "5000 records"), (silenced, "RmLogonRC")] {
        let answer = assert_finds(&node, &["node xid: warning"]);
        assert_contains(answer.text("/findings/0/message"), words);
    }
}

#[test]
fn a_contained_error_just_after_an_illegal_peer_access_is_not_called_hardware() {
    for (pause, hook_between, expected) in [
        (1, false, "unknown: xid 94 on GPU1"),
        (1, true, "unknown: xid 94 on GPU1"),
        (60, true, "hardware: xid 94 on GPU1"),
    ] {
        let node = Node::new(Board::H100FourWay);
        let job = start(&node, 1, "0,1");
        node.xid(1, 137);
        if hook_between {
            node.healthcheck().success();
        }
        node.later(pause);
        node.xid(1, 94);
        node.epilog(&job.exit(1)).success();
        assert_eq!(verdict(&node, 1), expected);
    }
}
