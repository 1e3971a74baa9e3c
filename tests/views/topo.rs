use rig::{Board, Call, LinkState, Node, code};
use serde_json::json;

use crate::assert_shows;
use crate::rack::Rack;

fn first_row(node: &Node) -> String {
    let answer = node.ask(&["topo"]);
    let paths = answer.list("/nodes/0/gpus/0/paths").iter();
    let paths: Vec<&str> = paths.filter_map(|path| path.as_str()).collect();
    paths.join(" ")
}

#[test]
fn every_board_has_its_matrix() {
    use Board::*;
    for board in Board::ALL {
        let row = match board {
            V100 => "X NV2 NV2 NV2".into(),
            H100FourWay => "X NV6 NV6 NV6".into(),
            H100Bridged => "X NV12".into(),
            A100 => format!("X{}", " NV12".repeat(7)),
            H800 => format!("X{}", " NV8".repeat(7)),
            H100 | H200 | B200 => format!("X{}", " NV18".repeat(7)),
            Gb200 | Gb300 => "X NV18 NV18 NV18".into(),
            ThirtySixLinks => "X NV36 NV36 NV36".into(),
            L40s | A100Unbridged => "X NODE SYS SYS".into(),
            T4 | Gh200 => "X".to_owned(),
            NoGpu => continue,
        };
        let node = Node::new(board);
        assert_eq!(first_row(&node), row, "{board:?}");
        assert_shows(&node.run(&["topo"]).success(), &format!("GPU0 {row}"));
    }
}

#[test]
fn pcie_paths_have_the_names_that_nvidia_smi_gives_them() {
    let node = Node::new(Board::L40s);
    for (peer, level) in [(1, 10), (2, 20), (3, 30)] {
        node.inject(Call::TopologyCommonAncestor.returns(level).in_scope(peer));
    }
    assert_eq!(first_row(&node), "X PIX PXB PHB");
    assert_shows(
        &node.run(&["topo"]).success(),
        "PXB PCIe, across several bridges",
    );

    node.inject(Call::TopologyCommonAncestor.returns(77));
    assert_eq!(first_row(&node), "X ? ? ?");
}

#[test]
fn each_gpu_has_its_cpus_and_numa_node() {
    let node = Node::new(Board::H100FourWay);
    let device = format!("sys/bus/pci/devices/{}.0", node.pci(3));
    node.write(&format!("{device}/local_cpulist"), "56-111,168-223\n");
    assert_shows(
        &node.run(&["topo"]).success(),
        "GPU3 NV6 NV6 NV6 X 56-111,168-223 1",
    );
    let gpu = &node.ask(&["topo"])["nodes"][0]["gpus"][3];
    assert_eq!(
        (&gpu["cpus"], &gpu["numa_node"]),
        (&json!("56-111,168-223"), &json!(1))
    );
}

#[test]
fn lost_links_narrow_a_path_until_it_goes_over_pcie() {
    let node = Node::new(Board::H100);
    node.links_down(1, [5]);
    node.links_down(7, 0..18);
    node.edit(|scenario| scenario.lose_gpu(2, code::GPU_IS_LOST));
    assert_eq!(first_row(&node), "X NV17 ? NV18 NV18 NV18 NV18 SYS");
}

#[test]
fn nodes_that_are_wired_alike_share_a_matrix() {
    let rack = Rack::of(3, Board::H100FourWay);
    rack.add("n4", Board::H100FourWay, |scenario| {
        scenario.gpus[0].links[0].state = LinkState::Down;
    });
    let table = rack.run(&["topo"]).success();
    assert_shows(&table, "n[1-3]: 4 GPUs each");
    assert_shows(
        &table,
        "n4: 4 GPUs GPU0 GPU1 GPU2 GPU3 CPUs NUMA GPU0 X NV5 NV6 NV6",
    );
    assert_eq!(rack.ask("topo").list("/nodes").len(), 4);
}
