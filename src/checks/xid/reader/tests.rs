use super::*;
use crate::checks::xid::markers;
use crate::checks::xid::patterns::PATTERNS;

const OWN_PORT: &str = "0000:10:01.1";
/// Another function of the same device.
const DISK_PORT: &str = "0000:10:01.2";
const SHARED_PORT: &str = "0000:20:01.0";
const CARD: &str = "0000:23:00.0";

const FATAL: &str = "PCIe Bus Error: severity=Uncorrected (Fatal), type=Transaction Layer";
const NON_FATAL: &str = "PCIe Bus Error: severity=Uncorrectable (Non-Fatal), type=Data Link Layer";
const NO_HANDLER: &str = "AER: can't recover (no error_detected callback)";

const OOPS: &str = "Oops: 0002 [#1] PREEMPT SMP NOPTI";
const HUNG: &str = "INFO: task x [nvidia]:77 blocked for more than 122 seconds.";
const LOCKUP: &str = "watchdog: BUG: soft lockup - CPU#3 stuck for 22s! [train:77]";
const FRAMES: &str = "Call Trace:";
const IN_THE_DRIVER: &str = "RIP: 0010:_nv012345rm+0x19/0x40 [nvidia]";
const DRIVER_FRAME: &str = " uvm_va_block_kill+0x1f/0x420 [nvidia_uvm]";
const OTHER_FRAME: &str = " nfs_wait_on_request+0x4b/0x60 [nfs]";

/// GPUs on buses 0x11, 0x21 and 0x22.
fn look_up(device: PciFunction) -> Device {
    let gpu = |bus| PciAddress {
        bus,
        domain: 0,
        device: 0,
    };
    match (device.to_string().as_str(), device.address.bus) {
        (OWN_PORT, _) => Device::PortOf(gpu(0x11)),
        (SHARED_PORT, _) => Device::SharedPort(vec![gpu(0x21), gpu(0x22)]),
        (_, 0x11 | 0x21 | 0x22) => Device::Gpu,
        _ => Device::Other,
    }
}

/// Each fault as `pcie-error 11`. They must be the same for a reader that is stopped after every
/// line, and sees only those with a marker.
#[track_caller]
fn faults(lines: &[impl AsRef<str>]) -> Vec<String> {
    let lines = || lines.iter().map(AsRef::as_ref);
    let mut reader = LineReader::default();
    let found: Vec<Message> = lines()
        .flat_map(|line| reader.read_with_bus(line, look_up))
        .collect();

    let (mut saved, mut again) = (Unfinished::default(), Vec::new());
    for line in lines().filter(|line| markers().any(|marker| line.contains(marker))) {
        let mut reader = LineReader::resume(saved);
        again.extend(reader.read_with_bus(line, look_up));
        saved = reader.unfinished();
    }
    assert_eq!(found, again);

    let describe = |message: &Message| match message.pci {
        Some(pci) => format!("{} {:x}", message.name.kind, pci.bus),
        None => message.name.kind.to_string(),
    };
    found.iter().map(describe).collect()
}

#[track_caller]
fn assert_quiet(lines: &[impl AsRef<str>]) {
    assert_eq!(faults(lines), [""; 0]);
}

fn port(address: &str, text: &str) -> String {
    format!("pcieport {address}: {text}")
}

#[test]
fn an_uncorrectable_error_names_its_gpu_in_every_kernels_words() {
    for line in [
        format!("nvidia 0000:11:00.0: {FATAL}"),
        format!("nvidia 0000:11:00.0: AER: {NON_FATAL}"),
        format!("snd_hda_intel 0000:11:00.1: {FATAL}"),
        format!("nvidia 0000:11:00.0: {NO_HANDLER}"),
        "nvidia 0000:11:00.0: AER: Can't recover (no error_detected callback)".into(),
        port(
            SHARED_PORT,
            "AER: Multiple Uncorrected (Fatal) error received: 0000:11:00.0",
        ),
        port(
            SHARED_PORT,
            "AER: Uncorrectable (Non-Fatal) error message received from 0000:11:00.0 (no details found)",
        ),
        port(OWN_PORT, FATAL),
        port(OWN_PORT, NON_FATAL),
        port(
            OWN_PORT,
            "DPC: containment event, status:0x1f01 source:0x0000",
        ),
        port(
            OWN_PORT,
            "DPC: containment event, status:0x1f01: unmasked uncorrectable error detected",
        ),
    ] {
        assert_eq!(faults(&[&line]), ["pcie-error 11"], "{line}");
    }
}

#[test]
fn corrected_errors_and_other_devices_errors_are_nothing() {
    assert_quiet(&[
        "nvidia 0000:11:00.0: PCIe Bus Error: severity=Correctable, type=Physical Layer".into(),
        port(OWN_PORT, "AER: Corrected error received: 0000:11:00.0"),
        port(OWN_PORT, "DPC: enabled with IRQ 26"),
        port(OWN_PORT, "DPC: error containment capabilities: Int Msg #0"),
        port(OWN_PORT, "AER: Uncorrected (Fatal) error received: id=0018"),
        port(DISK_PORT, FATAL),
        port(
            SHARED_PORT,
            &format!("AER: Uncorrected (Fatal) error received: {CARD}"),
        ),
        format!("mlx5_core {CARD}: {FATAL}"),
        format!("mlx5_core {CARD}: {NO_HANDLER}"),
        port(SHARED_PORT, "AER: device recovery failed"),
        format!("nvidia-nvswitch 0000:c6:00.0: {NO_HANDLER}"),
    ]);
}

#[test]
fn a_shared_ports_error_is_its_gpus_only_if_the_link_went_down() {
    let both = ["pcie-error 21", "pcie-error 22"];
    assert_eq!(faults(&[port(SHARED_PORT, FATAL)]), both);

    let told = format!("nvidia 0000:21:00.0: {NO_HANDLER}");
    let lost_packet = [
        port(SHARED_PORT, NON_FATAL),
        told.clone(),
        port(SHARED_PORT, "AER: device recovery failed"),
    ];
    assert_quiet(&lost_packet);
    assert_eq!(faults(&[&lost_packet[..], &[told]].concat()), both[..1]);
}

#[test]
fn a_saved_log_knows_a_gpu_by_its_driver_alone() {
    let read = |line: &str| LineReader::default().read(line);
    let line = format!("nvidia 0000:5d:00.0: {NO_HANDLER}");
    let message = read(&line).unwrap();
    assert_eq!(message.gpu(), "0000:5d:00".parse().ok());
    assert_eq!(message.to_string(), line);
    assert_eq!(read(&port(OWN_PORT, FATAL)), None);
}

#[test]
fn an_iommu_fault_counts_only_for_a_gpu() {
    for line in [
        "any 0000:BUS:00.0: AMD-Vi: Event logged [IO_PAGE_FAULT domain=0x0003 address=0x8040]",
        "AMD-Vi: Event logged [IO_PAGE_FAULT device=BUS:00.0 domain=0x0003 address=0x8040]",
        "DMAR: [DMA Write NO_PASID] Request device [BUS:00.0] fault addr 0x7c000 [fault reason 0x05]",
        "arm-smmu-v3 arm-smmu-v3.4.auto: event: F_TRANSLATION client: 0000:BUS:00.0 sid: 0x100",
    ] {
        assert_eq!(faults(&[line.replace("BUS", "21")]), ["iommu-fault 21"]);
        assert_quiet(&[line.replace("BUS", "23")]);
    }
}

#[test]
fn a_refused_gpu_is_named_though_the_driver_never_had_it() {
    for line in [
        r"NVRM: The NVIDIA GPU 0000:5d:00.0 (PCI ID: 10de:2901)\x0aNVRM: installed in this system is not supported by the\x0aNVRM: NVIDIA 535.54.03 driver release.",
        "nvidia: probe of 0000:5d:00.0 failed with error -1",
        "nvidia 0000:5d:00.0: probe with driver nvidia failed with error -1",
    ] {
        assert_eq!(faults(&[line]), ["gpu-refused 5d"]);
    }
    assert_quiet(&["nvme: probe of 0000:11:00.0 failed with error -5"]);
}

#[test]
fn the_fabrics_daemons_are_told_apart() {
    assert_eq!(
        faults(&[
            "NVRM: _clearFmState: nvidia-fabricmanager daemon shutdown detected, robust channel recovery invoked!",
            "NVRM: _clearFmState: nvidia-fabricmanager daemon has invoked robust channel recovery!",
            "NVRM: imexsessionapiDestruct_IMPL: Abrupt nvidia-imex daemon shutdown detected, disabled fabric allocations!",
            "NVRM: GPU1 f: nvidia-imex daemon has invoked robust channel recovery for remote node: 3",
        ]),
        [
            "fabric-manager-abort",
            "fabric-manager-abort",
            "imex-abort",
            "imex-peer-lost"
        ]
    );
}

#[test]
fn the_two_lines_of_a_link_mask_failure_are_one_failure() {
    let first =
        "NVRM: knvlinkUpdatePostRxDetectLinkMask_IMPL: Failed to update Rx Detect Link mask!";
    let second =
        "NVRM: GPU3 knvlinkDiscoverPostRxDetLinks_GB100: Getting peer1's postRxDetLinkMask failed!";
    for lines in [
        &[first, second, first, second][..],
        &[first; 2],
        &[second; 2],
    ] {
        assert_eq!(faults(lines), ["link-mask"; 2]);
    }
}

#[test]
fn every_kind_of_oops_is_found_once() {
    for opening in [
        OOPS,
        "Oops: Oops: 0010 [#2] SMP",
        "BUG: unable to handle page fault for address: ffffa1b2c3d4e5f6",
        "general protection fault, probably for non-canonical address 0xdead000000000100: 0000 [#1] SMP",
        "invalid opcode: 0000 [#1] PREEMPT_RT SMP",
        "Internal error: Oops - BUG: 00000000f2000800 [#1]  SMP",
    ] {
        let lines = [opening, IN_THE_DRIVER, FRAMES, DRIVER_FRAME, IN_THE_DRIVER];
        assert_eq!(faults(&lines), ["driver-oops"], "{opening}");
    }
}

#[test]
fn the_driver_is_found_in_every_kernels_traces() {
    for trace in [
        &[IN_THE_DRIVER][..],
        &["pc : nv_open+0x1c/0x90 [nvidia]"],
        &["RIP: 0010:[<ffffffffc0a1>]  [<ffffffffc0a1>] nv_open+0x1c/0x90 [nvidia]"],
        &[
            "RIP: 0010:kfree+0x5a/0x2e0",
            FRAMES,
            " <TASK>",
            OTHER_FRAME,
            DRIVER_FRAME,
        ],
        &[
            FRAMES,
            " <IRQ>",
            " </IRQ>",
            " nv_open.part.0+0x1c/0x90 [nvidia 15ac0faf]",
        ],
        &["Call trace:", " nv_open+0x1c/0x90 [nvidia] (P)"],
    ] {
        for (opening, kind) in [
            (OOPS, "driver-oops"),
            (HUNG, "hung-task"),
            (LOCKUP, "soft-lockup"),
        ] {
            assert_eq!(faults(&[&[opening], trace].concat()), [kind], "{trace:?}");
        }
    }
}

#[test]
fn a_trace_that_only_mentions_the_driver_is_not_the_drivers() {
    assert_quiet(&[
        OOPS,
        "CPU: 3 PID: 77 Comm: a+0x1/0x2 [nvidia] Tainted: G OE 6.8.0",
        "Modules linked in: nvidia_uvm(OE) nvidia(OE) xfs",
        FRAMES,
        " ? nvidia_ioctl+0x5c1/0x8a0 [nvidia]",
        " nv_cspmu_read+0x1c/0x90 [nvidia_cspmu]",
        OTHER_FRAME,
    ]);
}

#[test]
fn a_later_trace_is_not_taken_for_the_rest_of_an_oops() {
    let elsewhere = [OOPS, FRAMES, OTHER_FRAME];
    for later in [
        &[" </TASK>", DRIVER_FRAME][..],
        &["---[ end trace 0000000000000000 ]---", DRIVER_FRAME],
        &[IN_THE_DRIVER, FRAMES, DRIVER_FRAME],
    ] {
        assert_quiet(&[&elsewhere, later].concat());
    }
    let warning = "WARNING: CPU: 3 PID: 77 at nv.c:54 nv_put+0x55/0x60 [nvidia]";
    assert_quiet(&[OOPS, warning, IN_THE_DRIVER, FRAMES, DRIVER_FRAME]);
    assert_eq!(faults(&[OOPS, HUNG, FRAMES, DRIVER_FRAME]), ["hung-task"]);
}

#[test]
fn other_faults_in_the_middle_of_a_trace_do_not_end_it() {
    let xid = "NVRM: Xid (PCI:0000:11:00): 31, MMU Fault";
    assert_eq!(
        faults(&[OOPS, xid, FRAMES, &port(OWN_PORT, FATAL), DRIVER_FRAME]),
        ["xid 11", "pcie-error 11", "driver-oops"]
    );
}

/// The kernel's lines that open with a process's name. One of them goes on to quote a file's.
fn lines_about(process: &str, file: &str) -> [String; 4] {
    [
        format!("{process}[77]: segfault at 0 ip 1 sp 2 error 6 in {file}"),
        format!("{process}[77]: segfault at 0 ip 1 sp 2 error 6 in {file}[7f00+1000]"),
        format!("{process} invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0"),
        format!("{process}: page allocation failure: order:4, mode:0xcc0(GFP_KERNEL)"),
    ]
}

#[test]
fn no_process_name_passes_for_a_line_that_drains() {
    let fatal = format!("nvidia 0:11:0.0: {FATAL}");
    let openings = PATTERNS
        .iter()
        .filter(|(.., meaning)| *meaning == Meaning::Opens(Trace::Oops));
    let oopses = openings.map(|(_, opening, ..)| format!("{opening}0000 [#1] SMP"));
    let others = [&fatal, "a+0x1/0x2 [nvidia]", "pc : a+0x1/0x2 [nvidia]"].map(String::from);
    for imitated in oopses.chain(others) {
        let names = (0..=15).map(|length| &imitated[..length]);
        for line in names.flat_map(|name| lines_about(name, &imitated)) {
            // Running out of memory inside the driver prints a real trace.
            assert_quiet(&[&line, FRAMES, DRIVER_FRAME]);
            assert_quiet(&[OOPS, &line, FRAMES, &line]);
        }
    }
}

#[test]
fn a_subsystem_that_quotes_a_user_is_not_a_device() {
    assert_quiet(&[format!("somefs: 0000:11:00.0: {FATAL}")]);
}

#[test]
fn a_containment_hits_the_gpu_that_it_names_and_those_below_its_port() {
    let contained = |at, source| {
        let event = "DPC: containment event, status:0x0005, ERR_FATAL";
        [port(at, &format!("{event} received from {source}"))]
    };
    for at in [DISK_PORT, OWN_PORT] {
        assert_eq!(faults(&contained(at, "0000:11:00.0")), ["pcie-error 11"]);
    }
    for source in [CARD, "0000:21:00.0"] {
        assert_eq!(
            faults(&contained(SHARED_PORT, source)),
            ["pcie-error 21", "pcie-error 22"]
        );
    }
    assert_quiet(&contained(DISK_PORT, CARD));
}
