use rig::sim::Fabric;
use rig::{Board, Call, Node, Scenario, code};
use serde_json::json;

use crate::assert_shows;
use crate::rack::Rack;

fn on_every_gpu(change: fn(&mut Fabric)) -> impl FnOnce(&mut Scenario) {
    move |scenario| {
        scenario
            .gpus
            .iter_mut()
            .for_each(|gpu| change(gpu.fabric()))
    }
}

#[test]
fn every_board_is_in_its_fabric_or_has_none() {
    use Board::*;
    for board in Board::ALL {
        let (state, domains) = match board {
            Gb200 | Gb300 | ThirtySixLinks => ("joined", 1),
            H100 | H200 | H800 | B200 => ("joined", 0),
            _ => ("unsupported", 0),
        };
        let node = Node::new(board);
        let answer = node.ask(&["fabric"]);
        for gpu in answer.list("/nodes/0/gpus") {
            assert_eq!(gpu["state"], state, "{board:?}");
        }
        assert_eq!(answer.list("/domains").len(), domains, "{board:?}");
        assert_eq!(answer["outside"], json!([]), "{board:?}");
        assert!(!node.run(&["fabric"]).success().contains("FAIL"));
    }
}

#[test]
fn a_tray_shows_where_each_gpu_sits() {
    let node = Node::new(Board::Gb200);
    node.edit(|scenario| {
        scenario.gpus[1].platform.as_mut().unwrap().ib_guid = 0xa088_c203_0012_3456
    });
    let answer = node.ask(&["fabric"]);
    let (cluster, guid) = ("5a5a5a5a-5a5a-5a5a-5a5a-5a5a5a5a5a5a", "0xa088c20300123456");
    let mut gpu = answer["nodes"][0]["gpus"][1].clone();
    assert_eq!(gpu["gpu"].take()["uuid"], node.uuid(1));
    let expected = json!({
        "gpu": null, "state": "joined", "detail": null, "cluster_uuid": cluster, "clique": 32766,
        "health": "healthy", "health_complaints": [], "ib_guid": guid,
        "chassis_serial": "1820000000001", "slot": 11, "tray": 1, "host": 1, "module": 3,
    });
    assert_eq!(gpu, expected);

    let table = node.run(&["fabric"]).success();
    assert_shows(
        &table,
        &format!("GPU1 joined healthy 1 32766 {guid} 11 1 1 3"),
    );
    assert_shows(&table, cluster);
}

#[test]
fn completed_is_not_taken_for_healthy() {
    let node = Node::new(Board::Gb200);
    node.edit(|scenario| {
        scenario.gpus[0].fabric().status = 23;
        scenario.gpus[1].fabric().summary = 2;
        scenario.gpus[2].fabric().state = 2;
        scenario.gpus[3].fabric().state = 9;
    });
    let table = node.run(&["fabric"]).success();
    for row in [
        "GPU0 failed",
        "GPU1 joined unhealthy",
        "GPU2 joining",
        "GPU3 unreadable",
    ] {
        assert_shows(&table, row);
    }
}

#[test]
fn the_nodes_outside_a_racks_domain_are_named_with_the_reason() {
    let rack = Rack::of(2, Board::Gb200);
    assert_shows(
        &rack.run(&["fabric"]).success(),
        "Every GPU is in its rack's common domain",
    );

    rack.add("n3", Board::Gb200, on_every_gpu(|fabric| fabric.clique = 7));
    rack.add(
        "n4",
        Board::Gb200,
        on_every_gpu(|fabric| fabric.cluster_uuid = [1; 16]),
    );
    rack.add("n5", Board::Gb200, |scenario| {
        scenario.gpus[2].fabric().state = 2
    });
    rack.add("n6", Board::Gb200, |scenario| {
        scenario.inject(Call::Init.fails(code::DRIVER_NOT_LOADED));
    });
    let outside = json!([
        {"node": "n3", "why": "4 GPUs in clique 7"},
        {"node": "n4", "why": "4 GPUs in another cluster"},
        {"node": "n5", "why": "1 GPU still joining"},
        {"node": "n6", "why": "not read: NVML would not start: NVML error 9 (driver not loaded)"},
    ]);
    assert_eq!(rack.ask("fabric")["outside"], outside);
    let table = rack.run(&["fabric"]).success();
    assert_shows(&table, "32766 11 n[1-2,5]");
    assert_shows(
        &table,
        "Outside the common domain: n[3-6] n3 4 GPUs in clique 7",
    );
    assert_shows(&table, "FAIL n6: driver not loaded");
}

#[test]
fn each_of_several_racks_has_its_own_common_domain() {
    let racks = Rack::of(4, Board::Gb200);
    for (name, clique) in [("m1", 7), ("m2", 7), ("m3", 32766)] {
        racks.add(name, Board::Gb200, |scenario| {
            for gpu in &mut scenario.gpus {
                gpu.platform.as_mut().unwrap().chassis_serial = "1820000000002".into();
                gpu.fabric().clique = clique;
            }
        });
    }
    let outside = json!([{"node": "m3", "why": "4 GPUs in clique 32766"}]);
    assert_eq!(racks.ask("fabric")["outside"], outside);
}

#[test]
fn a_rack_that_is_split_in_half_has_no_common_domain() {
    let rack = Rack::of(1, Board::Gb200);
    rack.add("n2", Board::Gb200, on_every_gpu(|fabric| fabric.clique = 7));
    assert_shows(
        &rack.run(&["fabric"]).success(),
        "There is no common domain",
    );
}
