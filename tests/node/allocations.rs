//! Which job held the GPU, however Slurm names it.

use rig::{Board, Job, Node, write_file};

use crate::support::{start, verdict, with_gpu};

/// Runs the jobs side by side, numbered from 1, and returns their verdicts.
fn verdicts<const N: usize>(node: &Node, gpus: [Gpus; N], during: impl FnOnce()) -> [String; N] {
    let ids: [u32; N] = std::array::from_fn(|place| place as u32 + 1);
    let job = |(id, Gpus(positions, visible))| {
        Job::new(id)
            .gpus(positions)
            .env("CUDA_VISIBLE_DEVICES", visible)
    };
    let jobs: Vec<Job> = ids.into_iter().zip(gpus).map(job).collect();
    for job in &jobs {
        node.prolog(job).success();
    }
    node.later(60);
    during();
    for job in &jobs {
        node.epilog(job);
    }
    ids.map(|id| verdict(node, id))
}

/// `SLURM_JOB_GPUS` and `CUDA_VISIBLE_DEVICES`.
#[derive(Clone, Copy)]
struct Gpus<'a>(&'a str, &'a str);

const NO_GPUS: Gpus = at("");

const fn at(positions: &str) -> Gpus<'_> {
    Gpus(positions, positions)
}

#[test]
fn jobs_that_share_a_node_each_answer_for_their_own_gpus() {
    let node = Node::new(Board::L40s);
    let found = verdicts(&node, [at("0"), at("1,2"), at("3"), NO_GPUS], || {
        node.xid(0, 31);
        node.xid(2, 79);
    });
    assert_eq!(
        found,
        [
            "application: xid 31 on GPU0",
            "hardware: xid 79 on GPU2",
            "none",
            "none"
        ]
    );
}

#[test]
fn a_dead_link_that_a_neighbours_epilog_found_first_is_still_its_owners() {
    let node = Node::new(Board::H100);
    let found = verdicts(&node, [at("0"), at("5")], || node.links_down(5, [0]));
    assert_eq!(found, ["none", "hardware: nvlink on GPU5"]);
}

#[test]
fn a_job_without_gpus_is_untouched_even_by_a_fault_of_the_whole_node() {
    let node = Node::new(Board::L40s);
    let found = verdicts(&node, [at("0"), NO_GPUS], || {
        node.log("NVRM: uvm encountered global fatal error 0x60");
    });
    assert_eq!(found, ["hardware: uvm-fatal on node", "none"]);
}

#[test]
fn shards_share_a_gpus_fault_but_none_is_blamed_for_a_program_error() {
    for (code, expected) in [
        (79, "hardware: xid 79 on GPU1"),
        (31, "unknown: xid 31 on GPU1"),
    ] {
        let node = Node::new(Board::L40s);
        node.gres_conf("Name=gpu File=/dev/nvidia[0-3]\nName=shard Count=16\n");
        let found = verdicts(&node, [at("1"), at("1"), at("2")], || node.xid(1, code));
        assert_eq!(found, [expected, expected, "none"]);
    }
}

#[test]
fn an_error_stays_in_its_mig_instance_unless_it_takes_the_gpu_down() {
    let (contained, uncontained) = ("hardware: xid 94 on GPU2", "hardware: xid 95 on GPU2");
    let unplaced = "unknown: xid 31 on GPU2";
    for (instance, code, expected) in [
        (" GPU-I:02", 31, ["none", "application: xid 31 on GPU2"]),
        (" GPU-I:01", 94, [contained, "none"]),
        (" GPU-I:01", 95, [uncontained, uncontained]),
        // The open kernel modules name no instance.
        ("", 31, [unplaced, unplaced]),
    ] {
        let node = with_gpu(Board::A100Unbridged, 2, |gpu| gpu.enable_mig(2));
        let slices = node.scenario().gpus.remove(2).mig_instances;
        let jobs = [Gpus("2", &slices[0].uuid), Gpus("3", &slices[1].uuid)];
        let line = format!("NVRM: Xid (PCI:{}{instance}): {code}, Ch 8", node.pci(2));
        assert_eq!(verdicts(&node, jobs, || node.log(&line)), expected);
    }
}

#[test]
fn a_uuid_outranks_the_position() {
    let node = Node::new(Board::L40s);
    let jobs = [Gpus("0", node.uuid(3)), Gpus("3", node.uuid(0))];
    assert_eq!(
        verdicts(&node, jobs, || node.xid(3, 79)),
        ["hardware: xid 79 on GPU3", "none"]
    );
}

#[test]
fn a_position_is_a_place_in_gres_conf_which_names_minors_not_indexes() {
    for (gres_conf, first_gpu) in [
        ("Name=gpu File=/dev/nvidia[0-3]", 3),
        (
            "Name=gpu File=/dev/nvidia1\r\n\r\nname=GPU file=/dev/nvidia0\r\n",
            2,
        ),
        (
            "NodeName=n2 Name=gpu File=/dev/nvidia0\nNodeName=n1 Name=gpu File=/dev/nvidia[2-3]",
            1,
        ),
        ("AutoDetect=nvml", 0),
        ("AutoDetect=nvidia", 3),
        ("AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-1]", 2),
    ] {
        let node = Node::new(Board::L40s);
        node.edit(|scenario| {
            scenario
                .gpus
                .iter_mut()
                .for_each(|gpu| gpu.minor = 3 - gpu.minor)
        });
        node.gres_conf(gres_conf);
        assert_eq!(
            verdicts(&node, [at("0"), at("1")], || node.xid(first_gpu, 94)),
            [&format!("hardware: xid 94 on GPU{first_gpu}"), "none"],
            "{gres_conf}"
        );
    }
}

#[test]
fn gpu_types_are_in_the_order_of_slurm_conf_and_without_it_nobody_is_blamed() {
    for (nodes, expected) in [
        (
            "NodeName=n1 Gres=gpu:b:2,gpu:a:2",
            ["hardware: xid 79 on GPU2", "none"],
        ),
        ("MaxNodeCount=10", ["unknown: xid 79 on GPU2"; 2]),
    ] {
        let node = Node::new(Board::L40s);
        slurm_conf(&node, &format!("GresTypes=gpu\n{nodes}\n"));
        node.gres_conf(
            "Name=gpu Type=a File=/dev/nvidia[0-1]\nName=gpu Type=b File=/dev/nvidia[2-3]",
        );
        assert_eq!(
            verdicts(&node, [at("0"), at("2")], || node.xid(2, 79)),
            expected
        );
    }
}

#[test]
fn a_gpu_that_vanishes_renumbers_the_rest_but_not_the_jobs() {
    let node = Node::new(Board::L40s);
    let found = verdicts(&node, [at("1"), at("2")], || node.unplug(1));
    assert_eq!(found, ["unknown: gpus on GPU1", "none"]);
}

#[test]
fn with_no_gpu_gres_a_lone_job_has_every_gpu_and_two_jobs_cannot_be_told_apart() {
    let without_gres = || {
        let node = Node::new(Board::L40s);
        slurm_conf(&node, "ClusterName=test\n");
        node
    };
    let node = without_gres();
    assert_eq!(
        verdicts(&node, [NO_GPUS], || node.xid(3, 79)),
        ["hardware: xid 79 on GPU3"]
    );
    let node = without_gres();
    assert_eq!(
        verdicts(&node, [NO_GPUS; 2], || node.xid(3, 79)),
        ["unknown: xid 79 on GPU3"; 2]
    );
}

#[test]
fn gpus_that_cannot_be_mapped_are_neither_blamed_nor_acquitted() {
    let node = Node::new(Board::L40s);
    let found = verdicts(&node, [at("9"), Gpus("0", "GPU-elsewhere")], || {
        node.xid(0, 79)
    });
    assert_eq!(found, ["unknown: xid 79 on GPU0"; 2]);
}

#[test]
fn a_step_is_warned_only_of_a_fault_on_its_own_gpus() {
    let node = Node::new(Board::L40s);
    start(&node, 1, "1,2");
    node.xid(2, 79);
    let begin = |gpus| node.run(&["step", "start", "--job=1", "--mode=strict", "--gpus", gpus]);
    assert!(begin("1").stdout.is_empty());
    assert_eq!((begin("1").code, begin("1,2").code), (0, 75));
}

fn slurm_conf(node: &Node, text: &str) {
    write_file(node.config().with_file_name("slurm.conf"), text);
}

#[test]
fn a_job_has_every_gpu_of_a_node_that_slurm_gives_no_gpu_gres() {
    for (nodes, expected) in [
        (
            "NodeName=n2 Gres=gpu:4\nNodeName=n1",
            "hardware: xid 79 on GPU3",
        ),
        ("NodeName=n[1-2] Gres=gpu:l40s:4", "none"),
        ("NodeName=DEFAULT Gres=gpu:4\nNodeName=n1", "none"),
        ("MaxNodeCount=10", "none"),
    ] {
        let node = Node::new(Board::L40s);
        slurm_conf(&node, &format!("GresTypes=gpu\n{nodes}\n"));
        assert_eq!(
            verdicts(&node, [NO_GPUS], || node.xid(3, 79)),
            [expected],
            "{nodes}"
        );
    }
}

#[test]
fn a_whole_gpu_is_found_by_counting_the_mig_instances_before_it() {
    let node = with_gpu(Board::A100Unbridged, 0, |gpu| gpu.enable_mig(2));
    let mixed = format!("{},3", node.scenario().gpus[0].mig_instances[1].uuid);
    let found = verdicts(&node, [at("2"), Gpus("1,3", &mixed), at("4")], || {
        node.xid(1, 31);
        node.xid(2, 79);
    });
    assert_eq!(
        found,
        [
            "application: xid 31 on GPU1",
            "hardware: xid 79 on GPU2",
            "none"
        ]
    );
}

#[test]
fn a_run_whose_epilog_was_lost_ends_when_its_gpu_goes_to_another_job() {
    for (types, expected) in [
        ("gpu", ["unknown", "application: xid 31 on GPU0"]),
        ("gpu,shard", ["unknown: xid 31 on GPU0"; 2]),
    ] {
        let node = Node::new(Board::L40s);
        slurm_conf(&node, &format!("GresTypes={types}\n"));
        start(&node, 1, "0,1");
        start(&node, 2, "2");
        node.run_job(&Job::new(3).gpus("0"), || node.xid(0, 31));
        assert_eq!([1, 3].map(|job| verdict(&node, job)), expected);
        assert_eq!(verdict(&node, 2), "none");
    }
}

#[test]
fn root_can_name_an_array_task_as_its_user_does() {
    let node = Node::new(Board::L40s);
    node.run_job(&Job::new(16), || node.xid(0, 31));
    let cause = || node.ask(&["job", "14_3"])["cause"].clone();
    node.stub("sacct", "echo '16|14_3|test|FAILED|10|20|n1||'");
    assert_eq!(cause(), "application");
    node.stub("sacct", "exit 1");
    node.stub("squeue", "echo '16|14_3|FAILED|n1|None|0|10||'");
    assert_eq!(cause(), "application");
}

#[test]
fn a_comment_waits_until_accounting_can_tell_a_task_from_its_array() {
    let node = Node::new(Board::L40s).with_config("timeouts.slurm = '60s'");
    let [asked, comment] = ["asked", "comment"].map(|name| node.dir().join(name));
    node.stub("squeue", "echo '14|14_3|FAILED|n1|None|0|10||'");
    node.stub(
        "sacct",
        &format!(
            "[ -e {asked:?} ] && name=14_3 || name=14; : >{asked:?}\n\
             read -r comment <{comment:?}\n\
             echo \"14|$name|test|FAILED|10|4000000000|n1||$comment\""
        ),
    );
    node.stub("sacctmgr", &format!("echo \"${{8#*=}}\" >{comment:?}"));

    node.run_job(&Job::new(14).exit(1), || node.xid(0, 94));
    let mut calls = node.slurm_calls();
    calls.retain(|call| call.starts_with("sacctmgr"));
    assert_eq!(calls.len(), 1, "{calls:?}");
    assert!(calls[0].contains(" jobid=14_3 "), "{calls:?}");
}
