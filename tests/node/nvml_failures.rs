//! Breaks each NVML call in turn. No fault may then pass for health, and no healthy node may drain.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rig::{Answer, Board, Call, LinkState, Node, Outcome, Scenario, code, run};

use crate::support::{familiar, mentions};

/// These speak of the GPU or the driver whichever call returns them, and so may drain.
const ALARMS: [u32; 8] = [
    code::GPU_IS_LOST,
    code::RESET_REQUIRED,
    code::INSUFFICIENT_POWER,
    code::IRQ_ISSUE,
    code::DRIVER_NOT_LOADED,
    code::LIB_RM_VERSION_MISMATCH,
    code::GPU_NOT_FOUND,
    code::NOT_READY,
];

/// Calls that answer with an enumeration, to which a new driver may add.
const ENUMERATIONS: [Call; 9] = [
    Call::Architecture,
    Call::MigMode,
    Call::NvLinkState,
    Call::NvLinkRemoteDeviceType,
    Call::P2PStatus,
    Call::GpuFabricInfo,
    Call::GpuFabricInfoV,
    Call::Field(165),
    Call::Field(230),
];

#[derive(Clone, Copy, Debug)]
enum Failure {
    Code(u32),
    Value(u64),
    MissingSymbol,
}

/// Every call with each kind of failure. The codes are drawn from the seed, and include unknown ones.
fn failures(seed: u8) -> Vec<(Call, Failure)> {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut all = Vec::new();
    for call in Call::all() {
        let drawn = 1 + random.next_u32() % 40;
        all.extend([code::UNKNOWN, drawn].map(|code| (call, Failure::Code(code))));
        all.push(match call {
            Call::Field(_) => (call, Failure::Code(code::NOT_SUPPORTED)),
            _ => (call, Failure::MissingSymbol),
        });
        if ENUMERATIONS.contains(&call) {
            all.push((call, Failure::Value(64 + random.next_u64() % 64)));
        }
    }
    all
}

/// `gpuvet check` with one call broken. It must end in a verdict or say why it cannot.
fn check_with(node: &Node, sound: &Scenario, call: Call, failure: Failure) -> Option<Answer> {
    node.edit(|scenario| {
        scenario.clone_from(sound);
        match failure {
            Failure::Code(code) => scenario.inject(call.fails(code)),
            Failure::Value(value) => scenario.inject(call.returns(value)),
            Failure::MissingSymbol => scenario.remove_symbol(call),
        }
    });
    let outcome = run(&mut node.command(&["check", "--json"]));
    assert!(!crashed(&outcome), "{call:?}, {failure:?}: {outcome}");
    if outcome.code == 2 {
        assert!(
            outcome.stderr.starts_with("gpuvet: cannot judge n1: "),
            "{outcome}"
        );
        return None;
    }
    Some(outcome.answer())
}

fn crashed(outcome: &Outcome) -> bool {
    // The second is how a panic in the probe's own process shows.
    outcome.code > 2 || outcome.to_string().contains("ended early")
}

/// The node has exactly these faults, as signal and GPU, and each must be found or admitted unchecked.
fn assert_no_failure_hides(node: &Node, faults: &[(&str, &str)], seed: u8) {
    let unbroken = node.ask(&["check"]);
    assert_eq!(unbroken.list("/findings").len(), faults.len(), "{unbroken}");
    for (signal, gpu) in faults {
        assert!(
            mentions(unbroken.list("/findings"), signal, gpu),
            "{signal}: {unbroken}"
        );
        assert!(
            !mentions(unbroken.list("/not_checked"), signal, gpu),
            "{signal}: {unbroken}"
        );
    }

    let sound = node.scenario();
    let mut hidden = Vec::new();
    for (call, failure) in failures(seed) {
        let Some(answer) = check_with(node, &sound, call, failure) else {
            continue;
        };
        let (findings, unchecked) = (answer.list("/findings"), answer.list("/not_checked"));
        for (signal, gpu) in faults {
            let is_reported = mentions(findings, signal, gpu)
                || mentions(unchecked, signal, gpu)
                || mentions(findings, "response", gpu)
                || mentions(findings, "driver", "node");
            if !is_reported {
                hidden.push(format!("{call:?}, {failure:?} hides {signal} on {gpu}"));
            }
        }
    }
    assert!(hidden.is_empty(), "{hidden:#?}");
}

#[test]
fn no_failure_hides_a_fault_of_a_blackwell_tray() {
    let node = familiar(Board::Gb200);
    node.edit(|scenario| {
        let [links, flags, counts, rest] = &mut scenario.gpus[..] else {
            panic!("a tray has four GPUs");
        };
        links.links[7].errors.failed_recoveries = 1;
        links.links[8].errors.bit_error_rate = Some((5, 8));
        links.c2c_links[2] = false;
        flags.remaps().pending = true;
        flags.memory.sram_threshold_exceeded = Some(true);
        flags.memory.tpc_repair_pending = Some(true);
        flags.memory.unrepairable = Some(true);
        counts.remaps().histogram[4] = 1;
        counts.memory.uncorrected = Some(1);
        counts.memory.corrected = Some(50_000_000);
        counts.fabric().status = 23;
        rest.recovery_action = Some(1);
        rest.fabric().summary = 2;
        rest.pcie.width = 8;
        rest.pcie.replays = 100_000;
    });
    let faults = [
        ("link-errors", "GPU0"),
        ("bit-error-rate", "GPU0"),
        ("c2c", "GPU0"),
        ("remaps", "GPU1"),
        ("sram-threshold", "GPU1"),
        ("pending-repairs", "GPU1"),
        ("unrepairable", "GPU1"),
        ("spare-rows", "GPU2"),
        ("uncorrectable-errors", "GPU2"),
        ("corrected-errors", "GPU2"),
        ("fabric", "GPU2"),
        ("recovery-action", "GPU3"),
        ("fabric-health", "GPU3"),
        ("pcie-link", "GPU3"),
        ("pcie-replays", "GPU3"),
    ];
    assert_no_failure_hides(&node, &faults, 1);
}

#[test]
fn no_failure_hides_a_fault_of_a_volta_node() {
    let node = familiar(Board::V100);
    node.edit(|scenario| {
        scenario.gpus[0].retired_pages().pending = true;
        scenario.gpus[1].retired_pages().double_bit = 70;
        scenario.gpus[2].links[1].errors.crc = 500;
    });
    let faults = [
        ("retired-pages", "GPU0"),
        ("retired-pages", "GPU1"),
        ("link-errors", "GPU2"),
    ];
    assert_no_failure_hides(&node, &faults, 2);
}

/// These three are each read twice, with a pause, so they share one test.
#[test]
fn no_failure_hides_a_dead_link_dead_peer_access_or_a_slowdown_at_first_sight() {
    let node = Node::new(Board::H100FourWay);
    node.edit(|scenario| {
        scenario.gpus[0].links[4].state = LinkState::Down;
        scenario.inject(Call::P2PStatus.returns(5).on_gpu(1));
        scenario.gpus[2].clock_reasons = 0x40;
    });
    let faults = [
        ("links", "GPU0"),
        ("peer-access", "GPU1"),
        ("throttling", "GPU2"),
    ];
    assert_no_failure_hides(&node, &faults, 3);
}

#[test]
fn no_failure_drains_a_healthy_node_unless_it_is_an_alarm() {
    let sliced = familiar(Board::Gb200);
    sliced.edit(|scenario| scenario.gpus[0].enable_mig(2));
    let mut drained = Vec::new();
    for (seed, node) in (4..).zip([sliced, familiar(Board::H100Bridged)]) {
        let healthy = node.scenario();
        for (call, failure) in failures(seed) {
            let may_drain = match (call, failure) {
                (Call::Init | Call::Count | Call::HandleByIndex, Failure::Code(code::UNKNOWN)) => {
                    true
                }
                // No driver that has MIG on lacks this call.
                (Call::MigMode, Failure::MissingSymbol) => true,
                (_, Failure::Code(code)) => ALARMS.contains(&code),
                // The driver asks for some repair, though we do not know which.
                (Call::Field(230), Failure::Value(_)) => true,
                _ => false,
            };
            let answer = check_with(&node, &healthy, call, failure);
            if let Some(answer) = answer.filter(|answer| answer.code == 1 && !may_drain) {
                drained.push(format!("{call:?}, {failure:?}: {}", answer["reason"]));
            }
        }
    }
    assert!(drained.is_empty(), "{drained:#?}");
}

#[test]
fn no_garbage_from_any_call_causes_a_panic() {
    let node = familiar(Board::Gh200);
    let healthy = node.scenario();
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[6; 32]);
    for call in Call::all() {
        for value in [0, u64::MAX, random.next_u64()] {
            check_with(&node, &healthy, call, Failure::Value(value));
        }
    }
}
