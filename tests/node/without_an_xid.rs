//! Faults that the kernel logs with no Xid: from its lines to a drain, and to a job's cause.

use std::fs;
use std::os::unix::fs::symlink;

use rig::{Board, Job, Node};

use crate::support::{assert_contains, assert_finds, assert_healthy, familiar, start, verdict};

const USER_SPACE: u32 = 12;

/// Leads to GPU1 alone.
const OWN_PORT: &str = "0000:f0:01.1";
/// Leads to the disk alone.
const DISK_PORT: &str = "0000:f0:01.2";
/// Leads through a switch to GPU2 and the network card.
const SHARED_PORT: &str = "0000:f4:01.0";
const CARD: &str = "0000:f7:00.0";

const CONTAINED: &str = "DPC: containment event, status:0x1f01 source:0x0000";
const NON_FATAL: &str = "PCIe Bus Error: severity=Uncorrected (Non-Fatal), type=Transaction Layer";
const NO_HANDLER: &str = "AER: can't recover (no error_detected callback)";

const OOPS: &str = "Oops: 0000 [#1] SMP NOPTI";
const HUNG: &str = "INFO: task train:31337 blocked for more than 120 seconds.";
const LOCKUP: &str = "watchdog: BUG: soft lockup - CPU#4 stuck for 23s! [train:31337]";
const DRIVER_FRAME: &str = " os_acquire_rwlock_write+0x3c/0x70 [nvidia]";
const LINK_MASK: [&str; 2] = [
    "NVRM: knvlinkUpdatePostRxDetectLinkMask_IMPL: Failed to update Rx Detect Link mask!",
    "NVRM: knvlinkDiscoverPostRxDetLinks_GH100: Getting peer1's postRxDetLinkMask failed!",
];

fn log_all(node: &Node, lines: &[&str]) {
    lines.iter().for_each(|line| node.log(line));
}

fn trace(opening: &str) -> [&str; 5] {
    [opening, "Call Trace:", " <TASK>", DRIVER_FRAME, " </TASK>"]
}

/// Puts the last device of `path` below the others, as the kernel does in `/sys`.
fn plug(node: &Node, path: &[&str], class: &str) {
    let place = format!("devices/pci0000:f0/{}", path.join("/"));
    let link = format!("sys/bus/pci/devices/{}", path[path.len() - 1]);
    if !node.root().join(&link).exists() {
        node.write(&format!("{link}/class"), class);
    }
    let (link, dir) = (node.root().join(link), node.root().join("sys").join(&place));
    fs::create_dir_all(dir.parent().unwrap()).unwrap();
    fs::rename(&link, dir).unwrap();
    symlink(format!("../../../{place}"), link).unwrap();
}

fn node_with_ports() -> Node {
    let node = Node::new(Board::L40s);
    let gpu = |index| format!("{}.0", node.pci(index));
    let sound = format!("{}.1", node.pci(1));
    for (path, class) in [
        (&[OWN_PORT][..], "0x060400"),
        (&[OWN_PORT, "0000:f1:00.0"], "0x060400"),
        (&[OWN_PORT, "0000:f1:00.0", &gpu(1)], "0x030200"),
        (&[OWN_PORT, "0000:f1:00.0", &sound], "0x040300"),
        (&[DISK_PORT, "0000:f3:00.0"], "0x010802"),
        (&[SHARED_PORT, "0000:f5:00.0", &gpu(2)], "0x030200"),
        (&[SHARED_PORT, "0000:f5:01.0", CARD], "0x020700"),
    ] {
        plug(&node, path, class);
    }
    node
}

/// What `gpuvet job` says of a failed job on GPUs 0 and 1, and its epilog's exit status.
fn job_with(node: &Node, meanwhile: impl FnOnce()) -> (String, i32) {
    let job = start(node, 1, "0,1");
    meanwhile();
    let status = node.epilog(&job.exit(1)).code;
    (verdict(node, 1), status)
}

#[test]
fn a_pcie_error_drains_and_is_blamed_before_the_page_fault_that_follows() {
    let node = Node::new(Board::L40s);
    let neighbour = start(&node, 2, "2");
    let outcome = job_with(&node, || {
        node.log(&format!("nvidia {}.0: {NO_HANDLER}", node.pci(1)));
        node.xid(1, 31);
    });
    assert_eq!(outcome, ("hardware: pcie-error on GPU1".into(), 1));
    node.epilog(&neighbour.exit(1));
    assert_eq!(verdict(&node, 2), "none");
    assert_eq!(node.prolog(&Job::new(3)).code, 1);
    assert_contains(&node.ask(&["check"]).text("/reason")[..20], "PCIe GPU1");
}

#[test]
fn a_ports_error_reaches_only_the_gpus_that_it_must_have_hit() {
    let from_the_card = format!("AER: Uncorrected (Fatal) error received: {CARD}");
    for (port, text, findings) in [
        (OWN_PORT, CONTAINED, &["GPU1 xid: reboot"][..]),
        (OWN_PORT, NON_FATAL, &["GPU1 xid: reboot"]),
        (SHARED_PORT, CONTAINED, &["GPU2 xid: reboot"]),
        (SHARED_PORT, NON_FATAL, &[]),
        (SHARED_PORT, &from_the_card, &[]),
        ("0000:f5:01.0", CONTAINED, &[]),
        (DISK_PORT, CONTAINED, &[]),
    ] {
        let node = node_with_ports();
        node.log(&format!("pcieport {port}: {text}"));
        assert_finds(&node, findings);
    }
}

#[test]
fn a_gpu_that_has_left_the_bus_is_still_known_by_its_port() {
    let node = node_with_ports();
    let outcome = job_with(&node, || {
        node.log(&format!("pcieport {OWN_PORT}: {CONTAINED}"));
        node.unplug(1);
        let sound = format!("sys/bus/pci/devices/{}.1", node.pci(1));
        fs::remove_file(node.root().join(sound)).unwrap();
    });
    assert_eq!(outcome, ("hardware: pcie-error on GPU1".into(), 1));
}

#[test]
fn a_virtual_machines_gpu_is_not_ours_to_drain_for() {
    let node = node_with_ports();
    node.healthcheck().success();
    node.rebind(1, "vfio-pci");
    node.log(&format!("pcieport {OWN_PORT}: {CONTAINED}"));
    node.log(&format!("vfio-pci {}.0: {NON_FATAL}", node.pci(1)));
    assert_healthy(&node);
}

#[test]
fn an_oops_in_the_driver_drains_as_inferred_and_blames_nobody() {
    let node = Node::new(Board::L40s);
    let outcome = job_with(&node, || {
        log_all(&node, &trace(OOPS));
        node.xid(0, 13);
    });
    assert_eq!(outcome, ("unknown: driver-oops on node".into(), 1));
    assert_eq!(
        node.ask(&["check"]).text("/reason"),
        "gpuvet: kernel oops in the GPU driver, needs reboot, inferred"
    );
    node.boot();
    node.prolog(&Job::new(2)).success();
}

#[test]
fn a_hook_can_read_the_log_at_any_line_of_a_trace() {
    let lines = trace(OOPS);
    for read_so_far in 1..=3 {
        let node = familiar(Board::L40s);
        log_all(&node, &lines[..read_so_far]);
        node.prolog(&Job::new(1)).success();
        log_all(&node, &lines[read_so_far..]);
        assert_finds(&node, &["node xid: reboot"]);
    }
}

#[test]
fn a_trace_does_not_go_on_past_a_gap_or_a_boot() {
    let interruptions: [fn(&Node); 2] = [|node| node.wrap_log(40), Node::boot];
    for interrupt in interruptions {
        let node = familiar(Board::L40s);
        node.log(OOPS);
        node.healthcheck().success();
        interrupt(&node);
        log_all(&node, &["Call Trace:", DRIVER_FRAME]);
        node.prolog(&Job::new(1)).success();
    }
}

#[test]
fn lines_that_a_program_wrote_neither_open_a_trace_nor_end_one() {
    let node = Node::new(Board::L40s);
    node.log_with(USER_SPACE, 0, OOPS);
    log_all(&node, &["Call Trace:", DRIVER_FRAME]);
    assert_healthy(&node);
    log_all(&node, &[OOPS, "Call Trace:"]);
    node.log_with(USER_SPACE, 0, " </TASK>");
    node.log(DRIVER_FRAME);
    assert_finds(&node, &["node xid: reboot"]);
}

#[test]
fn what_a_user_can_provoke_warns_and_leaves_the_cause_unknown() {
    let gpu = Node::new(Board::L40s).pci(1);
    let blocked = format!("DMAR: [DMA Read] Request device [{gpu}.0] fault addr 0x7000");
    for (lines, finding, root) in [
        (&trace(HUNG)[..], "node", "hung-task on node"),
        (&trace(LOCKUP), "node", "soft-lockup on node"),
        (&[&blocked], "GPU1", "iommu-fault on GPU1"),
    ] {
        let node = Node::new(Board::L40s);
        let outcome = job_with(&node, || {
            (0..10).for_each(|_| log_all(&node, lines));
            node.xid(1, 31);
            assert_finds(&node, &[&format!("{finding} xid: warning")]);
        });
        assert_eq!(outcome, (format!("unknown: {root}"), 0));
    }
}

#[test]
fn the_third_link_mask_failure_of_a_boot_drains_whichever_hooks_saw_them() {
    let node = familiar(Board::H100FourWay);
    let fail_twice = || {
        for line in LINK_MASK.repeat(2) {
            node.log(line);
            node.prolog(&Job::new(1)).success();
            node.later(600);
        }
    };
    fail_twice();
    node.boot();
    fail_twice();
    log_all(&node, &LINK_MASK);
    let answer = assert_finds(&node, &["node xid: reboot"]);
    assert_contains(answer.text("/reason"), "inferred");
    assert_eq!(node.epilog(&Job::new(1).exit(1)).code, 1);
    assert_eq!(verdict(&node, 1), "unknown: link-mask on node");
}

#[test]
fn probing_a_gpu_that_is_held_for_a_reset_does_not_earn_it_a_reboot() {
    let node = familiar(Board::H100FourWay);
    node.xid(1, 119);
    for _ in 0..5 {
        log_all(&node, &LINK_MASK);
        node.healthcheck();
        node.later(300);
    }
    assert_eq!(node.ask(&["check"]).text("/remedy"), "reset");
    node.run(&["clear"]).success();
    log_all(&node, &LINK_MASK);
    assert_finds(&node, &["node xid: warning"]);
}

#[test]
fn a_refused_gpu_warns() {
    let node = Node::new(Board::L40s);
    node.log("nvidia: probe of 0000:f9:00.0 failed with error -1");
    assert_finds(&node, &["0000:f9:00 xid: warning"]);
}

#[test]
fn a_job_that_the_fabrics_daemons_aborted_is_not_cleared() {
    for (line, expected) in [
        (
            "nvidia-fabricmanager daemon has invoked robust channel recovery!",
            "hardware: fabric-manager-abort on node",
        ),
        (
            "Abrupt nvidia-imex daemon shutdown detected, robust channel recovery invoked",
            "unknown: imex-abort on node",
        ),
        (
            "nvidia-imex daemon has invoked robust channel recovery for remote node: 4",
            "unknown: imex-peer-lost on node",
        ),
    ] {
        let node = Node::new(Board::H100FourWay);
        let outcome = job_with(&node, || {
            node.log(&format!("NVRM: teardown: {line}"));
            node.xid(0, 45);
        });
        assert_eq!(outcome, (expected.into(), 0));
    }
}

#[test]
fn a_page_fault_after_imex_lost_a_peer_is_not_the_programs() {
    for is_read_in_between in [false, true] {
        let node = Node::new(Board::H100FourWay);
        let outcome = job_with(&node, || {
            node.log("NVRM: f: nvidia-imex daemon has invoked robust channel recovery for remote node: 4");
            if is_read_in_between {
                node.healthcheck().success();
            }
            node.later(1);
            node.xid(0, 31);
        });
        assert_eq!(outcome, ("unknown: imex-peer-lost on node".into(), 0));
    }
}
