//! The simulated node by itself, without gpuvet.

use std::fs;
use std::process::Command;

use rig::{Board, Node, run};

fn devices(node: &Node) -> usize {
    fs::read_dir(node.root().join("sys/bus/pci/devices"))
        .unwrap()
        .count()
}

#[test]
fn healing_brings_an_unplugged_gpu_back() {
    let node = Node::new(Board::A100);
    node.unplug(2);
    assert_eq!((devices(&node), node.scenario().gpus.len()), (7 + 6, 7));
    node.heal();
    assert_eq!((devices(&node), node.scenario().gpus.len()), (8 + 6, 8));
}

#[test]
fn the_reset_command_heals_the_gpus() {
    let node = Node::new(Board::H100);
    node.edit(|scenario| scenario.gpus[3].remaps().pending = true);
    run(Command::new(node.reset_command()).env_clear()).success();
    assert_eq!(node.scenario(), Board::H100.scenario("n1"));
    assert_eq!(node.resets(), 1);
}

#[test]
fn an_xid_is_a_kernel_record_at_the_nodes_uptime() {
    let node = Node::new(Board::H100);
    node.boot_ago(10);
    node.xid(3, 79);
    let log = fs::read_to_string(node.root().join("dev/kmsg")).unwrap();
    assert!(
        log.contains("\n4,1,10000001,-;NVRM: Xid (PCI:0000:4c:00): 79, "),
        "{log}"
    );
}

#[test]
fn settings_are_merged_and_slurm_commands_fail_on_the_record() {
    let node = Node::new(Board::T4).with_config("timeouts.probe = '1s'");
    let config: toml::Table = fs::read_to_string(node.config()).unwrap().parse().unwrap();
    assert_eq!(config["timeouts"]["probe"].as_str(), Some("1s"));
    assert_eq!(config["timeouts"]["slurm"].as_str(), Some("3s"));

    let stubs = config["paths"]["slurm-bin-dir"].as_str().unwrap();
    assert_eq!(
        run(Command::new(format!("{stubs}/scontrol")).arg("ping")).code,
        1
    );
    assert_eq!(node.slurm_calls(), ["scontrol ping"]);
}
