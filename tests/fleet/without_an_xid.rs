//! Faults that the kernel reports in its own words, some over many lines.

use serde_json::json;

use crate::desk::{Desk, MARCH, fields, logged, roots, scan, xid};

const FRAME: &str = " os_acquire_rwlock_read+0x35/0x50 [nvidia]";
const NFS_FRAME: &str = " nfs_wait_on_request+0x4b/0x60 [nfs]";
const HUNG: &str = "INFO: task train:77 blocked for more than 120 seconds.";
const PCIE: &str = "nvidia 0000:01:00.0: AER: can't recover (no error_detected callback)";
const LINK_MASK: &str = "NVRM: knvlinkUpdate_IMPL: Failed to update Rx Detect Link mask!";

fn from_n1(lines: &[&str]) -> Vec<String> {
    let saved = |line: &&str| logged("14T10:00:00", "n1", line);
    lines.iter().map(saved).collect()
}

#[test]
fn each_kind_is_found_and_gets_its_class() {
    let traced = |opening| vec![opening, "Call Trace:", FRAME];
    for (lines, kind, class) in [
        (vec![PCIE], "pcie-error", "reboot"),
        (
            vec!["nvidia 0000:01:00.0: AMD-Vi: Event logged [IO_PAGE_FAULT domain=0x1]"],
            "iommu-fault",
            "watch",
        ),
        (
            vec!["nvidia: probe of 0000:01:00.0 failed with error -1"],
            "gpu-refused",
            "watch",
        ),
        (vec![LINK_MASK; 2], "link-mask", "watch"),
        (vec![LINK_MASK; 3], "link-mask", "reboot"),
        (
            vec![
                "NVRM: _clearFmState: nvidia-fabricmanager daemon has invoked robust channel recovery!",
            ],
            "fabric-manager-abort",
            "watch",
        ),
        (traced(HUNG), "hung-task", "watch"),
        (
            traced("watchdog: BUG: soft lockup - CPU#9 stuck for 26s! [python3:3105]"),
            "soft-lockup",
            "watch",
        ),
        (
            traced("BUG: unable to handle page fault for address: 0000000000000028"),
            "driver-oops",
            "reboot",
        ),
        (
            traced("invalid opcode: 0000 [#1] SMP NOPTI"),
            "driver-oops",
            "reboot",
        ),
        (
            traced("Unable to handle kernel paging request at virtual address 28"),
            "driver-oops",
            "reboot",
        ),
    ] {
        let events = fields(scan(&from_n1(&lines)).list("/events"), &["kind", "class"]);
        assert_eq!(events, json!([[kind, class]]), "{lines:?}");
    }
}

#[test]
fn a_call_trace_is_followed_in_every_style_of_log() {
    for style in [
        "{}",
        "[  812.500000] {}",
        "[  +0.000012] {}",
        "<3>[  812.500000] [ T1946] {}",
        "kern  :err   : [Fri Mar 14 10:20:30 2025] {}",
        "3,90,812500000,-;{}",
        "2025-03-14T11:20:30,000000+01:00 {}",
        "n7: [  812.500000] {}",
        "Mar 14 10:20:30 n1 kernel: [  812.500000] {}",
        "<3>1 2025-03-14T10:20:30Z n1 kernel - - - {}",
        r#"{"_HOSTNAME":"n1","_TRANSPORT":"kernel","MESSAGE":"{}"}"#,
    ] {
        let answer = scan(&[HUNG, "Call Trace:", FRAME].map(|line| style.replace("{}", line)));
        assert_eq!(
            fields(answer.list("/events"), &["kind"]),
            json!([["hung-task"]]),
            "{style}"
        );
    }
}

#[test]
fn each_host_has_its_own_call_trace() {
    let lines = [
        ("n1", HUNG),
        ("n2", HUNG),
        ("n1", "Call Trace:"),
        ("n2", "Call Trace:"),
        ("n3", FRAME),
        ("n1", NFS_FRAME),
        ("n1", " </TASK>"),
        ("n2", FRAME),
        ("n1", FRAME),
    ];
    let answer = scan(&lines.map(|(host, line)| logged("14T10:00:00", host, line)));
    assert_eq!(roots(&answer), ["n2 hung-task"]);
}

#[test]
fn a_call_trace_may_lie_across_the_blocks_of_a_file() {
    let routine = vec!["eth0: link up"; 1500];
    let lines = [&routine[..], &[HUNG, "Call Trace:"], &routine, &[FRAME]].concat();
    assert_eq!(roots(&scan(&from_n1(&lines))), ["n1 hung-task"]);
}

#[test]
fn another_programs_copy_of_a_trace_is_not_the_kernels() {
    let lines = [HUNG, "Call Trace:", FRAME, PCIE];
    let answer = scan(&lines.map(|line| format!("Mar 14 10:20:30 n1 bot[7]: {line}")));
    assert_eq!(answer["verdict"], "unknown");
}

#[test]
fn a_report_counts_a_pcie_error_as_the_fault_behind_a_page_fault() {
    let desk = Desk::new();
    desk.write_lines("kern.log", &from_n1(&[PCIE, &xid(1, 31)]));
    assert_eq!(roots(&desk.ask("scan kern.log")), ["n1 pcie-error"]);
    let report = desk.ask(&format!("report --logs kern.log {MARCH}"));
    assert_eq!(report["faults"], 1);
    assert_eq!(
        fields(report.list("/other_errors"), &["kind", "count"]),
        json!([["pcie-error", 1]])
    );
}

#[test]
fn a_line_with_an_address_alone_counts_where_its_host_has_a_gpu_there() {
    let introduction = "NVRM: GPU at PCI:0000:01:00: GPU-x";
    for (line, kind) in [
        (
            "pcieport 0000:00:01.0: AER: Uncorrected (Fatal) error received: 0000:01:00.0",
            "pcie-error",
        ),
        (
            "pcieport 0000:00:01.0: DPC: containment event, status:0x0005, ERR_FATAL received from 0000:01:00.0",
            "pcie-error",
        ),
        (
            "snd_hda_intel 0000:01:00.1: AER: can't recover (no error_detected callback)",
            "pcie-error",
        ),
        (
            "DMAR: [DMA Read NO_PASID] Request device [01:00.0] fault addr 0x1000",
            "iommu-fault",
        ),
        (
            "AMD-Vi: Event logged [IO_PAGE_FAULT device=01:00.0 domain=0x1]",
            "iommu-fault",
        ),
    ] {
        let expected = [format!("n1 {kind}")];
        for lines in [
            [introduction, line],
            [line, introduction],
            [line, &xid(1, 31)],
        ] {
            assert_eq!(roots(&scan(&from_n1(&lines))), expected, "{lines:?}");
        }

        let desk = Desk::new();
        desk.write_lines("logs/kern.log", &from_n1(&[line]));
        desk.write_lines("logs/kern.log.1", &from_n1(&[introduction]));
        assert_eq!(roots(&desk.ask("scan logs")), expected, "{line}");

        let mut elsewhere = from_n1(&[line, &xid(2, 31)]);
        elsewhere.push(logged("14T10:00:00", "n2", introduction));
        assert_eq!(roots(&scan(&elsewhere)), ["n1 31"], "{line}");
    }
}

#[test]
fn imex_losing_a_peer_is_the_root_of_the_page_fault_after_it() {
    let lost = "NVRM: f: nvidia-imex daemon has invoked robust channel recovery for remote node: 3";
    assert_eq!(
        roots(&scan(&from_n1(&[lost, &xid(1, 31)]))),
        ["n1 imex-peer-lost"]
    );
}

#[test]
fn a_start_that_failed_for_lack_of_host_memory_only_warns() {
    for (numbers, class, code) in [
        ("0x62:0x51:1792", "watch", 0),
        ("0x51:0x65:1792", "reset", 1),
    ] {
        let line = format!("NVRM: GPU 0000:01:00.0: RmInitAdapter failed! ({numbers})");
        let answer = scan(&from_n1(&[&line]));
        assert_eq!((answer.text("/events/0/class"), answer.code), (class, code));
    }
}
