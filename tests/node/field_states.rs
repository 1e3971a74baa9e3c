//! States that operators have reported from real nodes, rebuilt in the simulator.
//!
//! Each is judged at first sight, with no configuration and nothing remembered, unless it says
//! otherwise. The verdicts are model-labelled. Where a report gave no model, a likely one stands in.

use rig::sim::{Fabric, Gpu, Peer};
use rig::{Board, Call, Job, LinkState, Node, code};

use crate::support::{
    all_links_down, assert_contains, assert_finds, assert_finds_on_all, assert_healthy,
    is_unchecked, nvlink_5, variant, with_gpu,
};

mod nvlink {
    use super::*;

    const H100_NVL: u16 = 0x2321;

    #[test]
    fn one_gpu_of_eight_is_off_the_fabric_while_jobs_merely_run_slowly() {
        assert_finds(
            &with_gpu(Board::H200, 1, all_links_down),
            &["GPU1 nvlink: reset"],
        );
    }

    #[test]
    fn one_gpu_loses_every_link_with_xids_149_and_145() {
        let node = with_gpu(Board::B200, 5, all_links_down);
        node.xid_saying(5, 149, &nvlink_5("NETIR_LINK_EVT Fatal"));
        node.xid_saying(5, 145, &nvlink_5("RLW_RXPIPE Nonfatal"));
        assert_finds(&node, &["GPU5 nvlink: reset", "GPU5 xid: reset"]);
    }

    #[test]
    fn a_b200_shows_every_link_disabled_and_logs_nothing() {
        assert_finds(
            &with_gpu(Board::B200, 0, all_links_down),
            &["GPU0 nvlink: reset"],
        );
    }

    #[test]
    fn a_v100_has_two_of_its_six_links_inactive() {
        let node = Node::new(Board::V100);
        node.links_down(3, [3, 5]);
        assert_finds(&node, &["GPU3 nvlink: reset"]);
    }

    #[test]
    fn bridged_h100_cards_use_twelve_of_their_eighteen_links() {
        assert_healthy(&Node::new(Board::H100Bridged));
    }

    #[test]
    fn a_single_a100_card_has_no_bridge() {
        assert_healthy(&variant(Board::A100Unbridged, 1, |_| {}));
    }

    #[test]
    fn two_a100_cards_were_built_without_a_bridge() {
        assert_healthy(&variant(Board::A100Unbridged, 2, |gpu| {
            gpu.device_id = 0x20f1
        }));
    }

    #[test]
    fn a_bridged_pair_of_workstation_cards_sits_beside_a_single_one() {
        let node = variant(Board::A100Unbridged, 3, |gpu| {
            gpu.device_id = 0x2230;
            gpu.links.truncate(4);
        });
        node.edit(|scenario| {
            for (near, far) in [(0, 1), (1, 0)] {
                let peer = Some(Peer::Gpu(scenario.gpus[far].pci));
                for link in &mut scenario.gpus[near].links {
                    (link.state, link.peer) = (LinkState::Up, peer);
                }
            }
        });
        assert_healthy(&node);
    }

    #[test]
    fn a_lone_gh200_has_every_link_inactive() {
        assert_healthy(&Node::new(Board::Gh200));
    }

    #[test]
    fn an_h800_lists_only_eight_links() {
        assert!(!is_unchecked(
            &assert_healthy(&Node::new(Board::H800)),
            "links",
            "GPU0"
        ));
    }

    #[test]
    fn a_lone_h100_nvl_denies_having_nvlink() {
        let node = variant(Board::H100Bridged, 1, |gpu| {
            gpu.device_id = H100_NVL;
            gpu.links.clear();
        });
        assert!(is_unchecked(&assert_healthy(&node), "links", "GPU0"));
    }

    #[test]
    fn two_h100_nvl_have_every_link_down_and_only_the_site_knows_of_bridges() {
        let node = variant(Board::H100Bridged, 2, |gpu| {
            gpu.device_id = H100_NVL;
            all_links_down(gpu);
        });
        assert_healthy(&node);
        node.configure("expect.nvlinks = 12");
        assert_finds_on_all(&node, 2, "nvlink: reset");
    }

    #[test]
    fn a_gb200_calls_links_18_to_35_invalid_arguments() {
        let node = Node::new(Board::Gb200);
        // With no count to go by, all 36 positions are asked for.
        node.inject(Call::Field(91).fails(code::NOT_SUPPORTED));
        assert!(!is_unchecked(&assert_healthy(&node), "links", "GPU0"));
    }
}

mod memory {
    use super::*;

    fn await_a_remap(gpu: &mut Gpu, rows: u32) {
        (gpu.remaps().uncorrected, gpu.remaps().pending) = (rows, true);
    }

    #[test]
    fn a_remap_is_pending_after_xids_48_63_and_94_and_the_ecc_counters_fail() {
        let node = with_gpu(Board::H100, 4, |gpu| await_a_remap(gpu, 1));
        for field in [3, 4] {
            node.inject(Call::Field(field).fails(code::UNKNOWN).on_gpu(4));
        }
        for code in [48, 63, 94] {
            node.xid(4, code);
        }
        assert_finds(&node, &["GPU4 remap: reset", "GPU4 xid: reset"]);
    }

    #[test]
    fn one_bad_row_kills_one_rank_and_the_other_times_out_ten_minutes_later() {
        let node = variant(Board::L40s, 2, |_| {});
        node.run_job(&Job::new(1).gpus("0,1").exit(1), || {
            node.edit(|scenario| {
                await_a_remap(&mut scenario.gpus[1], 1);
                scenario.gpus[1].memory.uncorrected = Some(2);
            });
            node.later(600);
        });
        assert_finds(&node, &["GPU1 remap: reset", "GPU1 ecc: reset"]);
        assert_eq!(node.ask(&["job", "1"])["cause"], "hardware");
    }

    #[test]
    fn a_remap_is_pending_after_corrected_errors_alone() {
        let node = with_gpu(Board::A100, 0, |gpu| {
            (gpu.remaps().corrected, gpu.remaps().pending) = (1, true);
            gpu.memory.corrected = Some(177);
        });
        assert_finds(&node, &["GPU0 remap: reset"]);
    }

    #[test]
    fn a_remap_has_failed_though_both_counts_are_zero() {
        let node = with_gpu(Board::A100, 6, |gpu| {
            (gpu.remaps().failed, gpu.remaps().histogram) = (true, [639, 0, 0, 0, 1]);
        });
        assert_finds(&node, &["GPU6 remap: service", "GPU6 remap: warning"]);
    }

    #[test]
    fn another_row_fails_two_minutes_after_each_reboot() {
        let node = Node::new(Board::A100Unbridged);
        for (rows, remedy) in [(11, "reset"), (12, "reset"), (13, "service")] {
            node.edit(|scenario| await_a_remap(&mut scenario.gpus[2], rows));
            node.healthcheck().success();
            assert_finds(&node, &[&format!("GPU2 remap: {remedy}")]);

            node.edit(|scenario| scenario.gpus[2].remaps().pending = false);
            node.boot_ago(60);
            node.healthcheck().success();
            node.later(120);
        }
        assert_eq!(node.prolog(&Job::new(1)).code, 1);
    }

    #[test]
    fn a_remap_is_pending_though_the_driver_asks_for_no_reset() {
        let node = variant(Board::L40s, 1, |gpu| await_a_remap(gpu, 4));
        assert_finds(&node, &["GPU0 remap: reset"]);
    }

    #[test]
    fn a_gb200_has_corrected_tens_of_billions_of_errors_and_raises_no_flag() {
        let node = with_gpu(Board::Gb200, 1, |gpu| {
            gpu.memory.corrected = Some(54_731_746_511);
            gpu.remaps().corrected = 8;
        });
        node.xid(1, 45);
        let answer = assert_finds(&node, &["GPU1 ecc: service"]);
        assert_contains(answer.text("/findings/0/message"), "54731746511");
    }
}

mod fabric {
    use super::*;

    fn still_joining(gpu: &mut Gpu) {
        gpu.fabric().state = 2;
    }

    #[test]
    fn seven_gpus_of_eight_are_there_and_none_can_join() {
        let answer = variant(Board::H100, 7, still_joining).ask(&["check"]);
        assert_eq!(answer["verdict"], "drain");
        assert_contains(&answer.to_string(), "7 GPUs on a board for 8");
    }

    #[test]
    fn an_h200_board_lists_its_gpus_but_never_finishes_joining() {
        assert_finds_on_all(&variant(Board::H200, 8, still_joining), 8, "fabric: wait");
    }

    #[test]
    fn a_gpu_has_joined_with_full_bandwidth_but_is_summed_up_as_unhealthy() {
        let node = with_gpu(Board::Gb200, 0, |gpu| gpu.fabric().summary = 2);
        assert_finds(&node, &["GPU0 fabric: reset"]);
    }

    #[test]
    fn joining_is_complete_with_the_status_insufficient_resources() {
        let node = variant(Board::H100, 8, |gpu| gpu.fabric().status = 23);
        assert_finds_on_all(&node, 8, "fabric: reset");
    }

    #[test]
    fn a_gb200_supports_no_health_field_and_runs_no_fabric_manager() {
        assert_healthy(&variant(Board::Gb200, 4, |gpu| {
            (gpu.fabric().health_mask, gpu.fabric().summary) = (0, 0);
        }));
    }

    #[test]
    fn a_gh200_has_no_fabric_though_its_name_contains_h200() {
        let node = variant(Board::Gh200, 1, |gpu| gpu.fabric = Some(Fabric::default()));
        assert!(is_unchecked(&assert_healthy(&node), "fabric", "GPU0"));
    }
}

mod driver {
    use super::*;

    #[test]
    fn only_the_recovery_action_shows_that_a_gpu_is_unusable() {
        let node = with_gpu(Board::H100, 6, |gpu| gpu.recovery_action = Some(1));
        assert_finds(&node, &["GPU6 recovery: reset"]);
    }

    #[test]
    fn the_temperature_is_answered_with_requires_reset_long_after_xid_120() {
        let node = variant(Board::L40s, 1, |_| {});
        node.xid_ago(0, 120, 40_000);
        node.inject(Call::Temperature.fails(code::RESET_REQUIRED));
        assert_finds(&node, &["GPU0 gpus: reset", "GPU0 xid: warning"]);
    }

    #[test]
    fn one_card_of_three_fails_its_lookup_with_unknown_error() {
        let node = variant(Board::L40s, 3, |_| {});
        node.edit(|scenario| scenario.lose_gpu(1, code::UNKNOWN));
        let answer = assert_finds(&node, &["GPU1 gpus: reboot"]);
        assert_eq!(answer["findings"][0]["gpu"]["pci"], node.pci(1));
    }

    #[test]
    fn the_libraries_were_upgraded_without_a_reboot_and_the_kernel_says_so() {
        let node = Node::new(Board::A100);
        node.inject(Call::Init.fails(code::LIB_RM_VERSION_MISMATCH));
        node.log("NVRM: API mismatch: the client has the version 535.54.03, but");
        assert_finds(&node, &["node gpus: reboot", "node xid: warning"]);
    }

    #[test]
    fn the_library_is_a_point_release_ahead_of_the_module() {
        let node = Node::new(Board::T4);
        node.write("sys/module/nvidia/version", "580.173.02\n");
        node.inject(Call::Init.fails(code::LIB_RM_VERSION_MISMATCH));
        let answer = assert_finds(&node, &["node gpus: reboot"]);
        assert_contains(answer.text("/findings/0/message"), "580.173.02");
    }
}
