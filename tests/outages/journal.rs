//! Kernel records that are gone from the ring, recovered by the real `journalctl` from a real journal file.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use rig::{Hook, Job, Node, Outcome, run, under};

use crate::{UNCONTAINED_ERROR, assert_turns_jobs_away, used_node};

/// Copies the node's ring into its journal, as if each record had come by `transport`.
fn journal_the_ring(node: &Node, transport: &str) {
    let read = |path| fs::read_to_string(node.root().join(path)).unwrap();
    let boot = read("proc/sys/kernel/random/boot_id").replace(['-', '\n'], "");
    let mut export = String::new();
    for record in read("dev/kmsg").lines() {
        let (header, message) = record.split_once(';').unwrap();
        let stamp: u64 = header.split(',').nth(2).unwrap().parse().unwrap();
        let wall = 1_790_000_000_000_000 + stamp;
        writeln!(
            export,
            "__REALTIME_TIMESTAMP={wall}\n__MONOTONIC_TIMESTAMP={stamp}\n_BOOT_ID={boot}\n\
             _SOURCE_MONOTONIC_TIMESTAMP={stamp}\n_TRANSPORT={transport}\n\
             SYSLOG_FACILITY=0\nSYSLOG_IDENTIFIER=kernel\nMESSAGE={message}\n"
        )
        .unwrap();
    }
    node.write("var/log/journal/export", &export);

    let dir = node.root().join("var/log/journal");
    let mut import = Command::new("/lib/systemd/systemd-journal-remote");
    import.arg("--output").arg(dir.join("system.journal"));
    run(import.arg(dir.join("export"))).success();
}

/// Job 2 is running, and a GPU of its has logged a fault that no hook has seen.
fn node_with_an_unseen_fault() -> Node {
    let node = used_node();
    node.prolog(&Job::new(2)).success();
    node.later(60);
    node.xid(1, UNCONTAINED_ERROR);
    node.later(60);
    node
}

#[test]
fn a_fault_that_the_ring_has_lost_comes_from_the_journal() {
    let node = node_with_an_unseen_fault();
    journal_the_ring(&node, "kernel");
    node.wrap_log(0);
    assert_eq!(node.epilog(&Job::new(2).exit(1)).code, 1);
    assert_eq!(node.ask(&["job", "2"])["cause"], "hardware");
    assert_turns_jobs_away(&node, "Xid 95 GPU1");
}

#[test]
fn a_line_that_a_user_put_in_the_journal_is_no_fault() {
    let node = node_with_an_unseen_fault();
    journal_the_ring(&node, "syslog");
    node.wrap_log(0);
    assert_eq!(node.epilog(&Job::new(2).exit(1)).code, 0);
    assert_eq!(node.ask(&["job", "2"])["cause"], "unknown");
}

#[test]
fn a_gap_counts_as_filled_only_when_every_record_is_found() {
    for (lost_by_the_journal, cause) in [(0, "none"), (1, "unknown")] {
        let node = used_node();
        node.run_job(&Job::new(2).exit(1), || {
            node.log("eth0: link down");
            journal_the_ring(&node, "kernel");
            node.wrap_log(lost_by_the_journal);
        })
        .success();
        assert_eq!(node.ask(&["job", "2"])["cause"], cause);
    }
}

#[test]
fn a_fault_that_crashed_the_node_is_blamed_after_the_boot() {
    let node = node_with_an_unseen_fault();
    journal_the_ring(&node, "kernel");
    node.boot();
    node.prolog(&Job::new(3)).success();
    let verdict = node.ask(&["job", "2"]);
    assert_eq!(verdict["cause"], "hardware");
    assert_eq!(verdict["root"]["code"], UNCONTAINED_ERROR);
}

/// Runs a hook that alone has this shell text for its `journalctl`.
fn with_journalctl(body: &str, node: &Node, hook: Hook, job: &Job) -> Outcome {
    let stub = node.script("journalctl", body);
    let script = format!(
        r#"mount --bind {stub:?} "$(PATH=/usr/bin:/bin command -v journalctl)" && exec "$0""#
    );
    let unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c", &script];
    run(&mut under(&unshare, &node.hook(hook, job)))
}

#[test]
fn a_gap_that_the_journal_failed_to_fill_is_reported_and_read_later() {
    for (body, complaint) in [
        ("exec sleep 600", "did not finish"),
        ("echo 'I/O error' >&2; exit 1", "I/O error"),
    ] {
        let node = node_with_an_unseen_fault();
        journal_the_ring(&node, "kernel");
        node.wrap_log(0);
        let epilog = with_journalctl(body, &node, Hook::Epilog, &Job::new(2).exit(1));
        assert!(
            epilog.code == 0 && epilog.stderr.contains(complaint),
            "{epilog}"
        );
        assert_eq!(node.ask(&["job", "2"])["cause"], "unknown");
        with_journalctl(body, &node, Hook::Prolog, &Job::new(3)).success();

        node.healthcheck().success();
        assert_turns_jobs_away(&node, "Xid 95 GPU1");
        assert_ne!(node.ask(&["job", "3"])["cause"], "hardware");
    }
}

#[test]
fn the_cause_of_a_long_flood_is_found_at_its_start() {
    let node = node_with_an_unseen_fault();
    (0..25_000).for_each(|_| node.log("eth0: link down"));
    journal_the_ring(&node, "kernel");
    node.wrap_log(0);
    node.healthcheck().success();
    assert_turns_jobs_away(&node, "Xid 95 GPU1");
}

const OOPS: [&str; 5] = [
    "Oops: 0000 [#1] SMP NOPTI",
    "RIP: 0010:kfree+0x5a/0x2e0",
    "Call Trace:",
    " uvm_mem_free+0x1f/0x420 [nvidia_uvm]",
    " </TASK>",
];

#[test]
fn an_oops_is_found_whichever_part_of_it_the_ring_has_lost() {
    for (seen, lost) in [(0, 5), (0, 3), (1, 3), (2, 5)] {
        let node = used_node();
        OOPS[..seen].iter().for_each(|line| node.log(line));
        node.healthcheck().success();
        OOPS[seen..lost].iter().for_each(|line| node.log(line));
        journal_the_ring(&node, "kernel");
        node.wrap_log(0);
        OOPS[lost..].iter().for_each(|line| node.log(line));
        assert_turns_jobs_away(&node, "oops in the GPU driver");
    }
}

#[test]
fn a_pcie_error_that_crashed_the_node_is_blamed_after_the_boot() {
    let node = used_node();
    node.prolog(&Job::new(2)).success();
    let error = "AER: can't recover (no error_detected callback)";
    node.log(&format!("nvidia {}.0: {error}", node.pci(1)));
    journal_the_ring(&node, "kernel");
    node.boot();
    node.prolog(&Job::new(3)).success();
    let verdict = node.ask(&["job", "2"]);
    assert_eq!(verdict["cause"], "hardware");
    assert_eq!(verdict["root"]["kind"], "pcie-error");
}

#[test]
fn a_fault_that_no_reboot_cures_is_found_after_the_boot_even_if_no_job_ran() {
    let node = used_node();
    node.xid(1, 64);
    journal_the_ring(&node, "kernel");
    node.boot();
    assert_turns_jobs_away(&node, "Xid 64 GPU1");
}
