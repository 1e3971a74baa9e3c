use rig::{Board, Call, Job, LinkState, Node, code};
use serde_json::json;

use crate::assert_shows;
use crate::rack::Rack;

#[test]
fn every_healthy_board_has_the_links_and_bandwidth_of_its_generation() {
    use Board::*;
    for board in Board::ALL {
        let (up, generation, speed) = match board {
            V100 => (6, "2", 25_781),
            A100 => (12, "3", 25_000),
            H100 | H100FourWay | H200 => (18, "4", 26_562),
            H100Bridged => (12, "4", 26_562),
            H800 => (8, "4", 26_562),
            B200 | Gb200 | Gb300 => (18, "5", 53_125),
            ThirtySixLinks => (36, "6", 53_125),
            T4 | L40s | A100Unbridged | Gh200 | NoGpu => (0, "", 0),
        };
        let node = Node::new(board);
        let answer = node.ask(&["links"]);
        assert_eq!(answer["schema"], 1);
        assert_eq!(answer["nodes"][0]["notes"], json!([]), "{board:?}");
        let gpus = answer.list("/nodes/0/gpus");
        assert_eq!(gpus.len(), node.scenario().gpus.len());
        for gpu in gpus {
            assert_eq!(gpu["links_up"], up, "{board:?}");
            if up > 0 {
                assert_eq!(gpu["links"][0]["generation"], generation, "{board:?}");
                assert_eq!(gpu["megabytes_per_second"], up * speed, "{board:?}");
                // No rate is claimed for a generation that is newer than we are.
                let rated = (board != ThirtySixLinks).then_some(up * speed);
                assert_eq!(gpu["expected_megabytes_per_second"], json!(rated));
            }
        }
        let table = node.run(&["links"]).success();
        for alarm in ["DOWN", "SLOW", "FAIL"] {
            assert!(!table.contains(alarm), "{table}");
        }
    }
}

#[test]
fn a_dead_link_is_named_with_where_it_led_and_the_bandwidth_lost() {
    let node = Node::new(Board::H100FourWay);
    node.prolog(&Job::new(1)).success();
    node.links_down(2, [5]);

    let table = node.run(&["links"]).success();
    assert_shows(&table, "GPU2 0000:3b:00 17 of 18 451.6 478.1");
    assert_shows(&table, "GPU2 5 DOWN");
    assert_shows(&table, "was GPU3");
    assert_shows(&table, "FAIL GPU2");

    let link = &node.ask(&["links"])["nodes"][0]["gpus"][2]["links"][5];
    assert_eq!(
        (&link["state"], &link["failed"]),
        (&json!("down"), &json!(true))
    );
    assert_eq!(link["far_end"]["pci"], node.pci(3));
}

#[test]
fn links_to_switches_share_a_row_unless_one_is_odd_or_all_are_asked_for() {
    let node = Node::new(Board::H100);
    node.edit(|scenario| scenario.gpus[0].links[17].errors.replays = 3);
    let table = node.run(&["links"]).success();
    assert_shows(&table, "GPU0 0-16 up 4 26.6 4 switches 0 0 0");
    assert_shows(&table, "GPU0 17 up 4 26.6 switch 0000:c5:00 3 0 0");
    let verbose = node.run(&["links", "--verbose"]).success();
    assert_eq!(verbose.matches("switch 0000:").count(), 8 * 18);
}

#[test]
fn a_dead_link_on_a_bridge_is_told_from_those_never_wired() {
    let node = Node::new(Board::H100Bridged);
    node.prolog(&Job::new(1)).success();
    node.links_down(0, [2]);
    let table = node.run(&["links"]).success();
    assert_shows(&table, "GPU0 2 DOWN");
    assert_shows(&table, "GPU0 4,5,10,11,16,17 inactive");
}

#[test]
fn each_generations_own_error_counters_are_shown_for_each_link() {
    let hopper = Node::new(Board::H100FourWay);
    hopper.edit(|scenario| {
        let errors = &mut scenario.gpus[0].links[3].errors;
        (errors.replays, errors.crc, errors.recoveries) = (41, 7, 2);
    });
    let table = hopper.run(&["links"]).success();
    assert_shows(&table, "Far end Replay CRC Recovery");
    assert_shows(&table, "GPU0 3 up 4 26.6 GPU1 41 7 2");

    let blackwell = Node::new(Board::Gb200);
    blackwell.edit(|scenario| {
        let errors = &mut scenario.gpus[1].links[9].errors;
        (errors.failed_recoveries, errors.bit_error_rate) = (1, Some((3, 9)));
    });
    let table = blackwell.run(&["links"]).success();
    assert_shows(&table, "Far end Recovery Failed BER");
    assert_shows(&table, "0 1 3.0e-9");
    assert_shows(&table, "C2C 10 of 10 up");
}

#[test]
fn links_that_trained_at_half_speed_fall_short_of_the_generation() {
    let node = Node::new(Board::H100FourWay);
    node.edit(|scenario| scenario.gpus[1].link_speed = 13_281);
    let table = node.run(&["links"]).success();
    assert_shows(&table, "18 of 18 239.1 478.1 0 18 slow");
    assert_shows(&table, "GPU1 0-5 SLOW");
}

#[test]
fn sleeping_links_and_mig_are_no_fault() {
    let node = Node::new(Board::B200);
    node.edit(|scenario| {
        scenario.gpus[0].links[4].state = LinkState::Asleep;
        scenario.gpus[1].enable_mig(2);
    });
    let table = node.run(&["links"]).success();
    assert_shows(&table, "GPU0 4 asleep");
    assert_shows(&table, "MIG is on");
    assert!(!table.contains("DOWN"), "{table}");
}

#[test]
fn what_cannot_be_read_is_shown_neither_as_up_nor_as_down() {
    let node = Node::new(Board::H100FourWay);
    node.edit(|scenario| {
        scenario.lose_gpu(3, code::GPU_IS_LOST);
        for call in [Call::NvLinkState, Call::Field(165)] {
            scenario.inject(call.fails(code::UNKNOWN).on_gpu(0).in_scope(7));
        }
    });
    let answer = node.ask(&["links"]);
    let gpus = answer.list("/nodes/0/gpus");
    assert_eq!(gpus[0]["links"][7]["state"], "unreadable");
    assert_eq!(gpus[0]["links_up"], json!(null));
    assert_eq!(gpus[3]["not_read"], "lost");
    assert_eq!(gpus[3]["links_up"], json!(null));
}

#[test]
fn a_rack_gets_a_line_for_each_node_and_only_its_odd_links() {
    let rack = Rack::of(2, Board::H100);
    rack.add("n10", Board::H100, |scenario| {
        scenario.gpus[6].links[11].state = LinkState::Down;
    });
    let table = rack.run(&["links"]).success();
    assert_shows(
        &table,
        "n[1-2] 144 of 144 3824.9 3824.9 0 8 x NVIDIA H100 80GB HBM3 n10 143 of 144",
    );
    assert_shows(&table, "n10 GPU6 11 DOWN");
    assert!(!table.contains("n1 GPU"), "{table}");
    assert_shows(&rack.run(&["links", "-v"]).success(), "n1: 8 x NVIDIA H100");
}
