use std::fs::File;

use rig::{Board, Node, gpuvet, run};
use serde_json::{Value, json};

use crate::rack::Rack;
use crate::{HOSTILE, assert_is_plain_text, assert_shows};

fn explain(text: &str) -> Vec<Value> {
    let answer = run(&mut gpuvet(&["explain", "--json", "--", text])).answer();
    answer.list("/explanations").to_vec()
}

fn titles(text: &str) -> Vec<String> {
    let title = |explanation: Value| explanation["title"].as_str().unwrap().to_owned();
    explain(text).into_iter().map(title).collect()
}

fn page(words: &[&str]) -> String {
    run(gpuvet(&["explain"]).args(words)).success()
}

#[test]
fn an_nvlink_error_gets_every_part_of_the_answer() {
    let page = page(&["cudaErrorNvlinkUncorrectable"]);
    for part in [
        "Meaning A link between two GPUs",
        "usually the hardware",
        "Xid 74",
        "gpuvet It drains the node",
        "Try Find the node",
        "Administrator - On the node",
        "Does not help - Raising the power limit",
        "Trying to switch NVLink off",
    ] {
        assert_shows(&page, part);
    }
    assert!(page.lines().all(|line| line.len() <= 100), "{page}");
}

#[test]
fn a_number_is_understood_however_it_is_typed() {
    for text in [
        "79",
        " 079\r\n",
        "Xid 79",
        "XID79",
        "xid=79",
        "Xid error: 79",
        "DCGM: Detected XID 79 on GPU 3",
        "gpuvet: Xid 79 GPU3 (0000:4c:00), needs reboot",
        "Xid (PCI:0000:4c:00): 79",
        "NVRM: GPU 0000:4c:00.0: GPU has fallen off the bus.\nNVRM: Xid (PCI:0000:4c:00): 79, gone",
    ] {
        assert_eq!(titles(text), ["Xid 79: fell off the bus"], "{text}");
    }
    for text in ["20034", "SXid 20034", "sxid:20034", "Xid 20034"] {
        assert_eq!(explain(text)[0]["kind"], "sxid", "{text}");
    }
    assert_shows(&page(&["xid", "48,", "63", "and", "94"]), "3 errors");
    assert_eq!(titles("802"), ["The NVLink fabric is not ready"]);
    assert_eq!(titles("Xid 802"), ["Xid 802: unknown error"]);
}

#[test]
fn every_code_of_the_catalog_is_explained_as_its_class_demands() {
    let tables = [
        include_str!("../../src/checks/xid/xids.tsv"),
        include_str!("../../src/checks/xid/sxids.tsv"),
    ];
    let rows = tables.iter().flat_map(|table| table.lines());
    let rows = rows.filter(|row| !row.starts_with('#'));
    let rows: Vec<Vec<&str>> = rows.map(|row| row.split('\t').collect()).collect();
    let text: Vec<String> = rows
        .iter()
        .map(|row| format!("saw Xid {}", row[0]))
        .collect();

    let explanations = explain(&text.join("\n"));
    assert_eq!(explanations.len(), rows.len());
    for explanation in explanations {
        let code = explanation["code"].to_string();
        let class = rows.iter().find(|row| row[0] == code).unwrap()[1];
        let faults: &[&str] = match class {
            "info" => &["nobody"],
            "app" => &["program", "either"],
            "watch" => &["either", "hardware"],
            _ => &["hardware", "setup"],
        };
        assert_eq!(explanation["class"], class);
        assert!(
            faults.iter().any(|fault| explanation["fault"] == *fault),
            "{explanation}"
        );
        let drains = explanation["gpuvet"]
            .as_str()
            .unwrap()
            .starts_with("It drains");
        assert_eq!(drains, faults[0] == "hardware", "{explanation}");
    }
}

#[test]
fn what_cuda_nccl_pytorch_and_nvidia_smi_print_is_recognised() {
    let (nvlink, ecc) = ("Uncorrectable NVLink error", "Uncorrectable ECC error");
    let (fabric, bug) = (
        "The NVLink fabric is not ready",
        "Illegal operation in a kernel",
    );
    for (text, title) in [
        ("CUDA_ERROR_NVLINK_UNCORRECTABLE", nvlink),
        (
            "code=220(cudaErrorNvlinkUncorrectable) \"cudaDeviceSynchronize()\"",
            nvlink,
        ),
        (
            "[rank3]: RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution",
            nvlink,
        ),
        (
            "  what():  CUDA error: uncorrectable\r\n  NVLink error detected",
            nvlink,
        ),
        ("uncorrectable ECC error encountered", ecc),
        (
            "\x1b[31mtorch.AcceleratorError: CUDA error: UNCORRECTABLE ECC ERROR encountered\x1b[0m",
            ecc,
        ),
        ("cuda runtime error (214) at conv.cu:51", ecc),
        (
            "cudaGetDeviceCount(): Error 802: system not yet initialized",
            fabric,
        ),
        ("cuInit(0) returned 802", fabric),
        ("n1:77:91 [2] enqueue.cc:14 NCCL WARN Cuda failure 700", bug),
        ("cudaError_t=716", bug),
        ("CUDA error: an illegal memory access was encountered", bug),
        (
            "CUDA error: device-side assert triggered",
            "Device-side assert",
        ),
        (
            "CUDA error: unspecified launch failure",
            "Unspecified launch failure",
        ),
        (
            "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
            "Out of GPU memory",
        ),
        (
            "[Rank 5] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=79, OpType=ALLREDUCE)",
            "NCCL timeout",
        ),
        (
            "ncclUnhandledCudaError: Call to CUDA function failed.",
            "NCCL or a CUDA library failed",
        ),
        (
            "CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error",
            "Failed access to another GPU's memory",
        ),
        (
            "CUDA error: CUDA-capable device(s) is/are busy or unavailable",
            "GPU busy or unavailable",
        ),
        (
            "Failed to initialize NVML: Driver/library version mismatch",
            "Driver and library differ",
        ),
        (
            "Unable to determine the device handle for GPU0000:0F:00.0: Unknown Error",
            "GPU lost",
        ),
    ] {
        assert_eq!(titles(text), [title], "{text}");
    }
}

#[test]
fn the_text_of_a_drivers_line_changes_the_answer() {
    let xid = "NVRM: Xid (PCI:0000:4c:00):";
    let sxid = "nvidia-nvswitch2: SXid (PCI:0000:c6:00.0):";
    for (line, class, fault) in [
        (
            format!("[ 91.2] {xid} 145, RLW_REMAP Fatal XC0 i0 Link 06"),
            "reset",
            "hardware",
        ),
        (
            format!("[ 91.2] {xid} 145, RLW_REMAP Nonfatal XC0 i0 Link 06"),
            "watch",
            "either",
        ),
        (
            format!("Mar  3 03:12:07 n1 kernel: {xid} 94, Contained: SM (0x1). RST: Yes"),
            "reset",
            "hardware",
        ),
        (
            format!("4,48,9031,c;{xid} 154, changed from 0x3 (Drain P2P) to 0x0 (None)"),
            "info",
            "nobody",
        ),
        (
            format!("{sxid} 22013, Non-fatal, Link 57\n{sxid} 22013, Data {{0x0}}"),
            "info",
            "nobody",
        ),
        (
            format!("{sxid} 22013, Fatal, Link 57\n{sxid} 22013, Severity 1"),
            "reset",
            "hardware",
        ),
        (
            "NVRM: GPU 0000:4c:00.0: GPU has fallen off the bus.".into(),
            "reboot",
            "hardware",
        ),
        // The process name is the user's, and means nothing.
        (
            format!("{xid} 31, pid=7, name=Xid 79, MMU Fault: ENGINE GRAPHICS"),
            "app",
            "program",
        ),
    ] {
        let said = |each: &Value| json!([each["class"], each["fault"]]);
        let said: Vec<Value> = explain(&line).iter().map(said).collect();
        assert_eq!(said, [json!([class, fault])], "{line}");
    }
}

#[test]
fn a_jobs_output_gives_each_error_once_with_the_cause_first() {
    let output = "step 79 on cuda:2\n79\n\
        [Rank 0] Watchdog caught collective operation timeout\n\
        NCCL error in: ProcessGroupNCCL.cpp:1970, unhandled cuda error\n\
        NVRM: Xid (PCI:0000:4c:00): 45, pid=7, name=train, Ch 00000008\n\
        NVRM: Xid (PCI:0000:4c:00): 94, pid=7, name=train, Contained: SM (0x1). RST: No, D-RST: No\n\
        NVRM: Xid (PCI:0000:4c:00): 48, An uncorrectable double bit error (DBE) has been detected\n";
    let expected = [
        "Xid 48: uncorrectable ECC error",
        "Xid 94: contained ECC error",
        "NCCL timeout",
        "Xid 45: channel torn down",
    ];
    assert_eq!(titles(&output.repeat(8)), expected);

    let rack = Rack::of(0, Board::NoGpu);
    let file = rack.write(
        "slurm-7.out",
        [b"\xff\n", output.replace('\n', "\r\n").as_bytes()].concat(),
    );
    let typed = page(&[output]);
    assert_eq!(typed.matches("Switching ECC off").count(), 1, "{typed}");
    assert_eq!(page(&["--from", file.to_str().unwrap()]), typed);
    let piped = |file| run(gpuvet(&["explain"]).stdin(File::open(file).unwrap())).success();
    assert_eq!(piped(file), typed);
    assert_eq!(piped(rack.write("number", "79\n")), page(&["79"]));
}

#[test]
fn the_errors_of_a_nodes_set_up_and_of_a_jobs_limits_are_recognised() {
    for (text, title) in [
        (
            "transport/nvls.cc:97 NCCL WARN Cuda failure 1 'invalid argument'",
            "multicast",
        ),
        (
            "transport/nvls.cc:97 NCCL WARN Cuda failure 2 'out of memory'",
            "Out of GPU memory",
        ),
        (
            "NCCL WARN MNNVL (cliqueSize 8) is available but not working",
            "between nodes",
        ),
        (
            "driver interface version 1.2 don't match with driver version 1.3",
            "Fabric Manager",
        ),
        (
            "error: Detected 2 oom-kill event(s) in StepId=7.0",
            "host memory",
        ),
        ("srun: error: n1: task 3: Out Of Memory", "host memory"),
        (
            "bus error. This might be caused by insufficient shared memory (shm).",
            "Shared memory",
        ),
        (
            "Call to ibv_create_qp failed with error Cannot allocate memory",
            "locked",
        ),
        (
            "NCCL error\nDuplicate GPU detected : rank 1 and rank 0",
            "Two ranks",
        ),
        ("Cuda failure 217", "each other's memory"),
        ("CUDA_ERROR_MPS_CONNECTION_FAILED", "MPS"),
        (
            "RuntimeError: CUDA error: initialization error",
            "could not start",
        ),
        ("Failed to initialize NVML: Unknown Error", "NVML"),
        (
            "Free memory on device (1/80 GiB) on startup is less than desired",
            "free at the start",
        ),
        (
            "NET/IBP : Got completion from peer n2 with status=12",
            "network",
        ),
    ] {
        let found = titles(text);
        assert!(
            found.len() == 1 && found[0].contains(title),
            "{text}: {found:?}"
        );
    }
}

#[test]
fn a_cause_comes_before_its_echo_whichever_was_printed_first() {
    let xid = |code| format!("[  812.500000] NVRM: Xid (PCI:0000:4c:00): {code}, Ch 00000008");
    let timeout = "Watchdog caught collective operation timeout";
    let hung = "[  812.400000] INFO: task train:7 blocked for more than 120 seconds.\n\
                [  812.400001] Call Trace:\n\
                [  812.400002]  os_acquire_rwlock_read+0x35/0x50 [nvidia]";
    let pcie =
        "[  812.400000] nvidia 0000:4c:00.0: AER: can't recover (no error_detected callback)";
    for (echo, cause, title) in [
        (
            timeout,
            "Error while creating shared memory segment",
            "Shared memory is full",
        ),
        (
            "ncclRemoteError",
            "Detected 1 oom_kill event",
            "Out of host memory",
        ),
        (
            timeout,
            "unspecified launch failure",
            "Unspecified launch failure",
        ),
        (&xid(31), hung, "A task is stuck in the GPU driver"),
        (&xid(31), pcie, "Uncorrectable PCIe error"),
    ] {
        for text in [format!("{echo}\n{cause}"), format!("{cause}\n{echo}")] {
            let found = titles(&text);
            assert_eq!((found.len(), found[0].as_str()), (2, title), "{text}");
        }
    }
}

#[test]
fn an_absurd_allocation_is_not_a_lack_of_memory_but_hides_no_real_one() {
    let timeout = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=912, OpType=BROADCAST, \
                   NumelIn=1, NumelOut=1) ran for 1800214 milliseconds before timing out.";
    let absurd =
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate more than 1EB memory.";
    let echoes = ["NCCL timeout", "A request for an absurd amount of memory"];
    assert_eq!(titles(&format!("{timeout}\n{absurd}")), echoes);

    let real = "CUDA out of memory. Tried to allocate 4.00 GiB.";
    assert_eq!(
        titles(&format!("{real}\n{timeout}\n{absurd}"))[0],
        "Out of GPU memory"
    );
}

#[test]
fn a_contained_error_is_excused_only_by_an_illegal_access_on_its_gpu_just_before() {
    let xid = |host, second, code| {
        format!("{host}: [{second}.000000] NVRM: Xid (PCI:0000:4c:00): {code}, RST: No\n")
    };
    for (access, fault) in [
        (xid("n1", 899, 137), "either"),
        (xid("n1", 100, 137), "hardware"),
        (xid("n2", 899, 137), "hardware"),
        (xid("n1", 899, 137) + &xid("n1", 899, 48), "hardware"),
    ] {
        let explanations = explain(&(access.clone() + &xid("n1", 900, 94)));
        assert_eq!(explanations[0]["fault"], fault, "{access}");

        let printed = "CUDA error: uncorrectable ECC error encountered";
        let explanations = explain(&(access.clone() + &xid("n1", 900, 94) + printed));
        assert_eq!(explanations[0]["fault"], fault, "{access}{printed}");
    }
}

#[test]
fn an_address_alone_is_explained_if_the_text_shows_a_gpu_there() {
    let fault = "DMAR: [DMA Read] Request device [4c:00.0] fault addr 0x1000";
    for (bus, kind) in [("4c", "iommu-fault"), ("4d", "xid")] {
        let text = format!("{fault}\nNVRM: Xid (PCI:0000:{bus}:00): 31, MMU Fault");
        assert_eq!(explain(&text)[0]["kind"], kind);
    }
}

#[test]
fn the_administrators_advice_ends_the_list_of_things_to_try() {
    let lost = &explain("79")[0];
    let [all, last] = ["try", "for_administrator"].map(|field| lost[field].as_array().unwrap());
    assert!(
        all.len() > last.len() && !last.is_empty() && all.ends_with(last),
        "{lost}"
    );
}

#[test]
fn a_teardown_leads_to_the_xid_that_it_names() {
    let line =
        "NVRM: Xid (PCI:0000:4c:00): 45, pid=7, name=x, channel 0x9 caused by previous Xid 149";
    let expected = ["Xid 149: NVLink link event", "Xid 45: channel torn down"];
    assert_eq!(titles(line), expected);
}

#[test]
fn the_sites_own_class_is_what_gpuvet_does() {
    let node = Node::new(Board::NoGpu).with_config("xid.class = { 109 = 'reset' }");
    let page = node.run(&["explain", "109"]).success();
    assert_shows(
        &page,
        "until the GPUs have been reset. This site's xid.class says so.",
    );
}

#[test]
fn other_text_is_said_to_be_unknown_and_is_not_echoed() {
    for text in [
        "ModuleNotFoundError: No module named 'torch'",
        "r8169 0000:03:00.0 eth0: RTL8168h/8111h, XID 541, IRQ 33",
        "99999999999999999999",
        "export NCCL_TIMEOUT=1800",
        "NCCL INFO NVLS multicast support is available on dev 2",
        "NCCL INFO MNNVL 1 cliqueId 7 cliqueSize 72",
        "Retired Pages\n  Double Bit ECC : 0\nRemapping Failure Occurred : No",
        HOSTILE,
    ] {
        assert_shows(&page(&[text]), "no GPU error that gpuvet knows");
    }
    let line = format!("NVRM: Xid (PCI:0000:4c:00): 74, pid=1, name={HOSTILE}, {HOSTILE}");
    assert_is_plain_text(&page(&[&line]));
}

#[test]
fn no_input_and_too_much_input_are_refused() {
    let rack = Rack::of(0, Board::NoGpu);
    let huge = rack.write(
        "huge.out",
        "loss 0.25, and falling nicely\n".repeat(600_000),
    );
    let absent = rack.dir().join("absent.out");
    for (outcome, complaint) in [
        (run(&mut gpuvet(&["explain"])), "nothing to explain"),
        (
            run(gpuvet(&["explain", "--from"]).arg(huge)),
            "more than 16 MiB",
        ),
        (
            run(gpuvet(&["explain", "--from"]).arg(absent)),
            "absent.out",
        ),
    ] {
        assert_eq!(outcome.code, 2, "{outcome}");
        assert_shows(&outcome.stderr, complaint);
    }
}

#[test]
fn gpuvets_own_verdict_adds_no_errors_that_the_job_never_printed() {
    let fault = "gpuvet: 03:12:07 n1: Xid 79 GPU3 fell off the bus (0000:4c:00)";
    let verdict =
        format!(r#"{fault}. That explains "unspecified launch failure", hangs and NCCL timeouts."#);
    assert_eq!(titles(&verdict), titles(fault));
}
