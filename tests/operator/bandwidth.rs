//! `etc/verify-bandwidth.sh` as `repair.verify-command`, with a script in nvbandwidth's place.

use crate::controller::Controller;
use crate::{assert_says, node, suffer};

const VERIFY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/etc/verify-bandwidth.sh");

/// Repairs a node whose nvbandwidth runs this. Returns the reason it is left with, and its history.
fn repair_with(nvbandwidth: &str) -> (Option<String>, String) {
    let node = node();
    let controller = Controller::start(&node);
    let (reset, nvbandwidth) = (
        node.reset_command(),
        node.script("nvbandwidth", nvbandwidth),
    );
    node.configure(&format!(
        "repair.reset-command = [{reset:?}]
         repair.verify-command = [{VERIFY:?}, '350', {nvbandwidth:?}]"
    ));
    suffer(&node, 1, 119);
    node.run(&["repair"]);
    (controller.reason(), node.run(&["history"]).success())
}

fn measuring(speed: &str) -> String {
    format!(
        "echo 'Device 0: NVIDIA H100 80GB HBM3
Running device_to_device_memcpy_read_ce.
memcpy CE GPU(row) -> GPU(column) bandwidth (GB/s)
           0         1         2
 0       N/A    391.20   1002.75
 1    390.85       N/A    {speed}
 2    391.02    390.66       N/A

SUM device_to_device_memcpy_read_ce 2957.48'"
    )
}

#[test]
fn a_node_at_full_speed_is_resumed() {
    let (reason, history) = repair_with(&measuring("391.00"));
    assert_eq!(reason, None, "{history}");
}

#[test]
fn one_slow_pair_or_no_measurement_calls_for_a_person() {
    for (nvbandwidth, complaint) in [
        (measuring("47.31"), "GPU1 and GPU2: 47.31 GB/s, below 350"),
        (measuring("N/A"), "GPU1 and GPU2: N/A"),
        (measuring("391.00") + "; exit 1", "failed"),
        ("echo Waived".into(), "measured no pair"),
    ] {
        let (reason, history) = repair_with(&nvbandwidth);
        assert_says(&reason.unwrap(), "failed verification");
        assert_says(&history, complaint);
    }
}
