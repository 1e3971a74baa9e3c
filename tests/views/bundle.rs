use std::collections::BTreeMap;
use std::fs;
use std::io::read_to_string;

use flate2::read::GzDecoder;
use rig::{Board, Call, Job, Node, Process, Scenario, code, gpuvet, run, sim, write_file};
use serde_json::{Value, json};

use crate::{HOSTILE, assert_is_plain_text, assert_shows};

/// An archive's files, by name.
struct Bundle(BTreeMap<String, String>);

impl Bundle {
    fn of(node: &Node) -> Self {
        let archive = node.command(&["bundle", "-o", "-"]).output().unwrap();
        assert!(archive.status.success(), "{archive:?}");
        Self::unpack(&archive.stdout)
    }

    fn unpack(archive: &[u8]) -> Self {
        let mut files = BTreeMap::new();
        for entry in tar::Archive::new(GzDecoder::new(archive))
            .entries()
            .unwrap()
        {
            let entry = entry.unwrap();
            assert_eq!(entry.header().username().unwrap(), Some(""));
            let path = entry.path().unwrap().into_owned();
            assert_eq!(path.components().count(), 2, "{path:?}");
            let name = path.file_name().unwrap().to_str().unwrap().to_owned();
            files.insert(name, read_to_string(entry).unwrap());
        }
        Self(files)
    }

    fn gpu(&self, index: usize) -> Value {
        let summary: Value = serde_json::from_str(&self.0["summary.json"]).unwrap();
        summary["gpus"][index].clone()
    }

    fn criteria(&self, index: usize, status: &str) -> Vec<Value> {
        let gpu = self.gpu(index);
        let criteria = gpu["criteria"].as_array().unwrap().iter();
        let matching = criteria.filter(|criterion| criterion["status"] == status);
        matching
            .map(|criterion| criterion["name"].clone())
            .collect()
    }
}

fn node_with_a_failed_remap() -> Node {
    let node = Node::new(Board::H100);
    node.run_job(&Job::new(7).exit(1), || {
        node.xid(2, 48);
        node.xid(2, 64);
        node.edit(|scenario| scenario.gpus[2].remaps().failed = true);
    });
    node
}

#[test]
fn it_holds_all_that_a_vendor_asks_for() {
    let node = node_with_a_failed_remap();
    let Bundle(files) = Bundle::of(&node);
    let gpu = &node.scenario().gpus[2];
    for fact in [
        "a replacement criterion is met by GPU2 (0000:3b:00): row-remapping failure",
        &format!(
            "Serial {} Part number {} VBIOS {} Module id 6",
            gpu.serial, gpu.part_number, gpu.vbios
        ),
        &gpu.uuid,
        "Xid 48 GPU2 uncorrectable ECC error",
    ] {
        assert_shows(&files["summary.txt"], fact);
    }
    assert_shows(
        &files["kernel.log"],
        "NVRM: Xid (PCI:0000:3b:00): 64, Row Remapper Error",
    );
    assert_eq!(files["kernel.log"].matches("NVRM").count(), 2);
    assert!(files["history.jsonl"].contains(r#""event":"held""#));

    for (file, command) in [
        ("snapshot.json", &["check", "--from"][..]),
        ("kernel.log", &["scan"]),
    ] {
        let copy = node.dir().join(file);
        write_file(&copy, &files[file]);
        let answer = run(gpuvet(command).arg(copy).arg("--json")).answer();
        assert_eq!(answer["verdict"], "drain", "{file}");
    }
}

#[test]
fn each_criterion_is_met_by_its_own_reading_and_no_other() {
    type Change = fn(&mut Scenario);
    let cases: [(Board, Change, &[&str]); 7] = [
        (
            Board::A100,
            |s| s.gpus[1].remaps().failed = true,
            &["row-remap-failure"],
        ),
        (
            Board::H100,
            |s| s.gpus[1].memory.sram_threshold_exceeded = Some(true),
            &["sram-threshold"],
        ),
        (
            Board::B200,
            |s| s.gpus[1].memory.unrepairable = Some(true),
            &["unrepairable-memory"],
        ),
        (
            Board::V100,
            |s| s.gpus[1].retired_pages().double_bit = 60,
            &["retired-pages"],
        ),
        (
            Board::V100,
            |s| s.gpus[1].retired_pages().double_bit = 59,
            &[],
        ),
        (Board::H100, |s| s.gpus[1].remaps().pending = true, &[]),
        (Board::H100, |s| s.gpus[1].remaps().uncorrected = 12, &[]),
    ];
    for (board, change, met) in cases {
        let node = Node::new(board);
        node.edit(change);
        let bundle = Bundle::of(&node);
        assert_eq!(bundle.criteria(1, "met"), met, "{board:?}");
        assert_eq!(bundle.criteria(0, "met"), [""; 0], "{board:?}");
    }
}

#[test]
fn a_logged_failure_of_a_remap_counts_as_it_does_in_the_cluster_view() {
    let node = Node::new(Board::H100);
    node.run_job(&Job::new(1), || node.xid(2, 64));
    let bundle = Bundle::of(&node);
    assert_eq!(bundle.criteria(2, "met"), ["row-remap-failure"]);
    assert_eq!(bundle.criteria(1, "met"), [""; 0]);
    assert_shows(&bundle.0["summary.txt"], "(Xid 64 at ");
}

#[test]
fn the_summary_says_which_criteria_are_not_nvidias() {
    let node = Node::new(Board::B200);
    node.edit(|s| s.gpus[1].memory.unrepairable = Some(true));
    let bundle = Bundle::of(&node);
    for fact in [
        "): unrepairable memory, which is not in NVIDIA's published policy",
        "MET: unrepairable memory, which is not in NVIDIA's published policy",
        "not met: row-remapping failure (",
        "In NVIDIA's published replacement policy: row-remapping failure, SRAM error threshold.",
        "Not in NVIDIA's published replacement policy: unrepairable memory.",
    ] {
        assert_shows(&bundle.0["summary.txt"], fact);
    }
    let criteria = &bundle.gpu(1)["criteria"];
    let standing = [0, 1, 2].map(|place| &criteria[place]["in_policy"]);
    assert_eq!(json!(standing), json!([true, true, false]));

    assert_shows(
        &Bundle::of(&Node::new(Board::V100)).0["summary.txt"],
        "Not in NVIDIA's published replacement policy: retired pages.",
    );
}

#[test]
fn scan_finds_a_switchs_fault_in_the_bundles_log() {
    let node = Node::new(Board::H100);
    node.log("nvidia-nvswitch2: SXid (PCI:0000:c6:00.0): 20034, Fatal, Link 41 LTSSM Fault Up");
    let copy = node.dir().join("kernel.log");
    write_file(&copy, &Bundle::of(&node).0["kernel.log"]);
    let answer = run(gpuvet(&["scan", "--json"]).arg(copy)).answer();
    assert_eq!(answer["events"][0]["code"], 20034, "{answer}");
}

#[test]
fn every_healthy_board_can_be_bundled_and_meets_no_criterion() {
    for board in Board::ALL
        .into_iter()
        .filter(|board| *board != Board::NoGpu)
    {
        let node = Node::new(board);
        let bundle = Bundle::of(&node);
        assert_shows(
            &bundle.0["summary.txt"],
            "no GPU meets a replacement criterion",
        );
        assert_eq!(bundle.gpu(0)["serial"], node.scenario().gpus[0].serial);
    }
    let outcome = Node::new(Board::NoGpu).run(&["bundle", "-o", "-"]);
    assert_eq!(outcome.code, 2);
}

#[test]
fn a_gpu_that_is_gone_is_described_from_memory_even_after_a_reboot() {
    let node = node_with_a_failed_remap();
    let before = node.scenario().gpus[2].clone();
    node.boot();
    node.unplug(2);

    let bundle = Bundle::of(&node);
    let gpu = bundle.gpu(2);
    let names = json!([
        gpu["serial"],
        gpu["part_number"],
        gpu["vbios"],
        gpu["module"]
    ]);
    assert_eq!(
        names,
        json!([before.serial, before.part_number, before.vbios, 6])
    );
    assert_eq!(gpu["remembered"], true);
    assert_eq!(bundle.criteria(2, "met"), ["row-remap-failure"]);
    assert_eq!(bundle.criteria(2, "not-read"), ["sram-threshold"]);
    assert_shows(
        &bundle.0["kernel.log"],
        "48, An uncorrectable double bit error",
    );
}

#[test]
fn a_flag_that_cannot_be_read_is_not_called_clear() {
    let node = Node::new(Board::H100);
    node.prolog(&Job::new(1)).success();
    node.inject(Call::Init.fails(code::DRIVER_NOT_LOADED));
    let summary = &Bundle::of(&node).0["summary.txt"];
    assert_shows(summary, "not all could be read on 8 GPUs");
    assert_shows(
        summary,
        "Not included the GPUs' present state: NVML would not start",
    );
}

#[test]
fn no_name_of_a_user_a_job_or_a_process_leaves_the_site() {
    let node = Node::new(Board::H100);
    let job = Job::new(7).user(54321).env("SLURM_JOB_NAME", "secret-job");
    node.run_job(
        &job.env("SLURM_JOB_WORK_DIR", "/home/secret").exit(1),
        || {
            let header = format!("NVRM: Xid (PCI:{})", node.pci(1));
            node.log(&format!(
                "{header}: 31, pid=54321, name=a, secret, MMU Fault"
            ));
            node.log(&format!(
                "{header}: 48, pid=54321, name=secret.py, Ch 00000008"
            ));
            node.log(&format!("{header}: 43, pid=54321, name=secret"));
            node.log(
                "NVRM: API mismatch: the client 'secret' (pid 54321) has the version 535.54.03",
            );
            node.log("secret[54321]: segfault at 0 ip 1 sp 2 error 6 in libsecret.so");
        },
    );
    node.spawn(Process {
        pid: 4242,
        program: "/home/secret.py",
        uid: 7654321,
        ..Process::FABRIC_MANAGER
    });
    node.edit(|scenario| scenario.gpus[5].processes.push(sim::Process::new(4242)));
    node.healthcheck().success();
    assert_shows(&node.run(&["history"]).success(), "secret.py");
    let history = node.state_dir().join("history.jsonl");
    let failed_repair = json!({
        "version": 1, "time": "2030-01-01T00:00:00Z", "node": "n1", "event": "repair-ended",
        "method": "reset", "failure": "/home/secret/reset failed: in use by secret.py of user54321",
    });
    write_file(
        &history,
        fs::read_to_string(&history).unwrap() + &failed_repair.to_string(),
    );
    node.log(&format!(
        "NVRM: Xid (PCI:{}): 13, pid=54321, name=secret, Graphics",
        node.pci(0)
    ));

    let Bundle(files) = Bundle::of(&node);
    assert_eq!(files["kernel.log"].matches("NVRM").count(), 5);
    assert!(files["history.jsonl"].contains("repair-ended"));
    for (name, contents) in files {
        for private in ["secret", "user54321", "pid=", "name=", "\"uid\""] {
            assert!(
                !contents.contains(private),
                "{private} in {name}:\n{contents}"
            );
        }
    }
}

#[test]
fn it_is_named_for_the_node_and_never_replaces_a_file() {
    let node = node_with_a_failed_remap();
    let answer = run(node.command(&["bundle", "--json"]).current_dir(node.dir())).answer();
    let name = answer.text("/archive");
    assert!(
        name.starts_with("gpuvet-n1-") && name.ends_with("Z.tar.gz"),
        "{name}"
    );

    let path = node.dir().join(name);
    let archive = fs::read(&path).unwrap();
    assert_eq!(Bundle::unpack(&archive).0.len(), 5);
    let again = node.run(&["bundle", "--output", path.to_str().unwrap()]);
    assert_eq!(again.code, 2);
    assert_shows(&again.stderr, "File exists");
    assert_eq!(fs::read(&path).unwrap(), archive);
}

#[test]
fn without_the_kernel_log_it_is_written_but_called_incomplete() {
    let node = Node::new(Board::H100);
    fs::remove_file(node.root().join("dev/kmsg")).unwrap();
    let outcome = node.run(&["bundle", "-o", node.dir().to_str().unwrap()]);
    assert_eq!(outcome.code, 2);
    assert_shows(&outcome.stdout, "Wrote");
    assert_shows(&outcome.stderr, "incomplete: cannot read the kernel log");
}

#[test]
fn odd_names_stay_text() {
    let node = Node::new(Board::H100);
    node.edit(|scenario| {
        scenario.gpus[0].remaps().failed = true;
        scenario.gpus[0].name = HOSTILE.into();
        scenario.gpus[0].serial = HOSTILE.into();
    });
    node.xid_saying(0, 48, "\x1b[2J");
    let Bundle(files) = Bundle::of(&node);
    assert_shows(&files["summary.txt"], r"Serial x\nFORGED");
    assert_is_plain_text(&files["summary.txt"]);
    assert_is_plain_text(&files["kernel.log"]);
}
