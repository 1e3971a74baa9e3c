//! The `nvlink` and `nvlink-errors` checks.

use rig::sim::{Gpu, LinkErrors, PciAddress, Peer};
use rig::{Board, Call, LinkState, Node, code};

use crate::support::{
    all_links_down, assert_contains, assert_finds, assert_finds_on_all, assert_healthy,
    cut_links_to, familiar, is_unchecked, variant, with_gpu,
};

#[test]
fn the_last_link_is_missed_at_first_sight_on_every_board_with_fixed_wiring() {
    for board in [
        Board::V100,
        Board::A100,
        Board::H100,
        Board::H100FourWay,
        Board::H800,
        Board::H200,
        Board::B200,
        Board::Gb200,
        Board::Gb300,
        Board::ThirtySixLinks,
    ] {
        let node = with_gpu(board, 2, |gpu| {
            gpu.links.last_mut().unwrap().state = LinkState::Down;
        });
        assert_finds(&node, &["GPU2 nvlink: reset"]);
    }
}

#[test]
fn a_finding_names_the_link_its_far_end_and_the_temperature() {
    let node = familiar(Board::H100);
    node.links_down(2, [5]);
    node.edit(|scenario| scenario.gpus[2].temperature = 61);
    assert_eq!(
        assert_finds(&node, &["GPU2 nvlink: reset"])["findings"][0]["message"],
        "GPU2 (0000:3b:00) link 5 down; 17 of 18 links up; link 5 to switch 0000:c5:00; 61 C"
    );
}

#[test]
fn a_gpu_that_drops_off_a_direct_mesh_is_blamed_and_its_neighbours_are_not() {
    for node in [Node::new(Board::H100FourWay), familiar(Board::H100FourWay)] {
        node.links_down(2, 0..18);
        cut_links_to(&node, 2);
        assert_finds(&node, &["GPU2 nvlink: reset"]);
    }
}

#[test]
fn a_bridge_that_used_to_work_is_missed_until_the_baseline_is_cleared() {
    let node = familiar(Board::H100Bridged);
    node.links_down(0, 0..4);
    node.links_down(1, 0..4);
    let answer = assert_finds_on_all(&node, 2, "nvlink: reset");
    assert_contains(answer.text("/reason"), "4 links down");
    assert_contains(answer.text("/reason"), "inferred");

    node.run(&["clear", "--baseline"]).success();
    assert_healthy(&node);
}

#[test]
fn mig_excuses_its_own_links_and_those_that_lead_to_it() {
    for (node, findings) in [
        (Node::new(Board::H100FourWay), &[][..]),
        (familiar(Board::H100FourWay), &["GPU0 settings: warning"]),
    ] {
        node.edit(|scenario| scenario.gpus[0].enable_mig(2));
        cut_links_to(&node, 0);
        assert!(is_unchecked(
            &assert_finds(&node, findings),
            "links",
            "GPU0"
        ));
    }
}

#[test]
fn mig_does_not_excuse_a_link_that_leads_elsewhere() {
    for board in [Board::H100, Board::H100FourWay] {
        let node = familiar(board);
        node.edit(|scenario| scenario.gpus[0].enable_mig(2));
        cut_links_to(&node, 0);
        node.links_down(1, [0]);
        assert_finds(&node, &["GPU1 nvlink: reset", "GPU0 settings: warning"]);
    }
}

#[test]
fn nvlink_switched_off_in_the_driver_is_not_checked() {
    let node = familiar(Board::A100);
    node.write(
        "proc/driver/nvidia/params",
        "RmLogonRC: 1\nNvLinkDisable: 1\n",
    );
    node.edit(|scenario| scenario.gpus.iter_mut().for_each(all_links_down));
    assert!(is_unchecked(&assert_healthy(&node), "links", "GPU7"));
}

#[test]
fn a_virtual_machine_with_a_part_of_a_board_passes_but_a_whole_dead_board_does_not() {
    for gpus in [1, 2, 4] {
        let answer = assert_healthy(&variant(Board::A100, gpus, all_links_down));
        assert!(is_unchecked(&answer, "links", "GPU0"));
    }
    assert_finds_on_all(&variant(Board::A100, 8, all_links_down), 8, "nvlink: reset");
}

/// Leaves the links that lead to two of the board's four switches.
fn lose_two_switches(gpu: &mut Gpu) {
    for link in gpu.links.iter_mut().step_by(2) {
        (link.state, link.peer) = (LinkState::Down, None);
    }
}

#[test]
fn a_whole_board_needs_every_switch_from_the_first_look() {
    for device_id in [0x2330, 0x2335, 0x2329, 0x232c] {
        let node = variant(Board::H100, 8, |gpu| {
            gpu.device_id = device_id;
            lose_two_switches(gpu);
        });
        assert_finds_on_all(&node, 8, "nvlink: reset");
    }
}

#[test]
fn a_virtual_machine_with_half_of_the_gpus_and_switches_needs_only_the_links_that_it_has() {
    let node = variant(Board::H100, 4, lose_two_switches);
    assert_healthy(&node);
    node.links_down(2, [1]);
    assert_finds(&node, &["GPU2 nvlink: reset"]);
}

#[test]
fn a_sleeping_link_is_healthy_and_one_without_traffic_is_not() {
    let with_link = |state| with_gpu(Board::B200, 4, |gpu| gpu.links[9].state = state);
    assert_healthy(&with_link(LinkState::Asleep));
    let node = with_link(LinkState::TrafficDisabled);
    assert_finds(&node, &["GPU4 nvlink: reset"]);
    // The plain call may well say "enabled" of such a link.
    node.edit(|scenario| scenario.gpus[4].links[9].state = LinkState::Up);
    node.inject(
        Call::Field(165)
            .returns(LinkState::TrafficDisabled as u64)
            .on_gpu(4),
    );
    assert_finds(&node, &["GPU4 nvlink: reset"]);
}

#[test]
fn links_are_waited_for_until_the_boot_grace_ends() {
    let node = with_gpu(Board::Gb200, 0, all_links_down);
    node.boot_ago(70);
    assert_finds(&node, &["GPU0 nvlink: wait"]);
    node.later(300);
    assert_finds(&node, &["GPU0 nvlink: reset"]);
}

#[test]
fn a_link_that_is_down_is_read_twice() {
    let node = Node::new(Board::H100);
    node.links_down(0, [0]);
    assert_finds(&node, &["GPU0 nvlink: reset"]);
    assert_eq!(node.probes(), 2);
}

#[test]
fn links_that_are_up_must_reach_a_peer_unless_the_site_switched_that_off() {
    let (unsupported, switched_off) = (5, 4);
    let node = Node::new(Board::H100);
    node.inject(Call::P2PStatus.returns(unsupported).on_gpu(6));
    let answer = assert_finds(&node, &["GPU6 nvlink: reset"]);
    assert_contains(answer.text("/reason"), "reaches no peer");

    node.inject(Call::P2PStatus.returns(switched_off));
    assert!(is_unchecked(&assert_healthy(&node), "peer-access", "GPU6"));
}

#[test]
fn a_link_to_the_grace_cpu_that_is_down_warns() {
    let node = with_gpu(Board::Gh200, 0, |gpu| gpu.c2c_links[3] = false);
    let answer = assert_finds(&node, &["GPU0 nvlink: warning"]);
    assert_contains(answer.text("/findings/0/message"), "C2C link 3");
}

#[test]
fn link_errors_are_judged_by_their_growth() {
    type Growth = fn(&mut LinkErrors);
    let (warning, reset) = (
        ["GPU2 nvlink-errors: warning"],
        ["GPU2 nvlink-errors: reset"],
    );
    let cases: [(Board, Growth, &[&str]); 8] = [
        (Board::H100FourWay, |_| {}, &[]),
        (Board::H100FourWay, |link| link.crc += 9, &[]),
        (Board::H100FourWay, |link| link.crc = 20, &[]),
        (Board::H100FourWay, |link| link.crc += 10, &warning),
        (Board::V100, |link| link.replays += 10, &warning),
        (Board::V100, |link| link.recoveries += 1, &warning),
        (Board::Gb200, |link| link.recoveries += 1, &warning),
        (Board::Gb200, |link| link.failed_recoveries += 1, &reset),
    ];
    for (board, grow, findings) in cases {
        let node = with_gpu(board, 2, |gpu| {
            gpu.links[5].errors = LinkErrors {
                replays: 40,
                recoveries: 2,
                crc: 912,
                failed_recoveries: 1,
                bit_error_rate: None,
            };
        });
        node.healthcheck().success();
        node.later(600);
        node.edit(|scenario| grow(&mut scenario.gpus[2].links[5].errors));
        assert_finds(&node, findings);
    }
}

#[test]
fn a_bit_error_rate_warns_above_one_limit_and_drains_from_the_next() {
    for (rate, findings) in [
        ((1, 12), &[][..]),
        ((2, 12), &["GPU1 nvlink-errors: warning"]),
        ((1, 9), &["GPU1 nvlink-errors: reset"]),
    ] {
        let node = with_gpu(Board::Gb300, 1, |gpu| {
            gpu.links[17].errors.bit_error_rate = Some(rate);
        });
        assert_finds(&node, findings);
    }
}

#[test]
fn links_that_are_up_are_not_asked_for_one_by_one() {
    let node = Node::new(Board::H100);
    node.inject(Call::NvLinkState.fails(code::GPU_IS_LOST));
    assert!(!is_unchecked(&assert_healthy(&node), "links", "GPU0"));
}

#[test]
fn a_chip_after_blackwell_is_asked_for_all_36_links_whatever_it_counts() {
    let node = with_gpu(Board::ThirtySixLinks, 2, |gpu| {
        gpu.links[30].state = LinkState::Down
    });
    node.inject(Call::Field(91).returns(18));
    assert_finds(&node, &["GPU2 nvlink: reset"]);
}

#[test]
fn far_ends_show_the_switches_where_the_driver_does_not_count_them() {
    let node = with_gpu(Board::ThirtySixLinks, 1, all_links_down);
    node.inject(Call::Field(147).fails(code::NOT_SUPPORTED));
    assert_finds(&node, &["GPU1 nvlink: reset"]);
}

#[test]
fn a_noisy_link_is_located_too_and_a_blank_address_is_left_out() {
    let node = with_gpu(Board::B200, 1, |gpu| {
        gpu.links[3].peer = Some(Peer::Switch(PciAddress { domain: 0, bus: 0 }));
        gpu.links[3].errors.bit_error_rate = Some((2, 12));
        gpu.temperature = 61;
    });
    let answer = assert_finds(&node, &["GPU1 nvlink-errors: warning"]);
    assert_contains(
        answer.text("/findings/0/message"),
        "link 3 to a switch; 61 C",
    );
}
