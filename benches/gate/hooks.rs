//! The hooks on one simulated node, with no Slurm behind them.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use rig::{Board, Hook, Job, Node};

use crate::measure::{Series, in_turns, mebibytes_in, milliseconds, peak_mebibytes};
use crate::programs::{ALL_GPUS, HOSTED_JOB, Programs};
use crate::table::{Row, Target};

const FLOOR: &str = "bare NVML client";
const PEER: &str = "`health_checks check-nvidia-smi`";
const QUICK_ROUNDS: usize = 301;
const SLOW_ROUNDS: usize = 21;
const TIME_FOR_THE_WATCHER: Duration = Duration::from_millis(5);

/// A node that runs one whole-node job after another.
struct Worker {
    node: Node,
    last_job: Cell<u32>,
}

impl Worker {
    fn new() -> Self {
        Self {
            node: Node::new(Board::H100).with_config("jobs.watch = true"),
            last_job: Cell::new(1000),
        }
    }

    /// The prolog and the epilog of a new job.
    fn next_job(&self) -> [Command; 2] {
        self.last_job.update(|job| job + 1);
        let job = Job::new(self.last_job.get()).gpus(ALL_GPUS);
        [Hook::Prolog, Hook::Epilog].map(|hook| self.node.hook(hook, &job))
    }

    /// Each hook must ask the driver itself, or it would be quick for nothing.
    fn time_job(&self) -> [f64; 2] {
        self.next_job().map(|hook| {
            let probes = self.node.probes();
            let time = after_a_pause(hook);
            assert!(self.node.probes() > probes, "a hook made no probe");
            time
        })
    }

    /// The epilog runs too, or the state would fill with jobs that never end.
    fn time_prolog(&self) -> f64 {
        let [prolog, _] = self.time_job();
        prolog
    }
}

/// The watcher that the last hook started or dismissed would compete for the cores. A core that has
/// idled is slower to start a program, so every contender gets the same pause.
fn after_a_pause(command: Command) -> f64 {
    std::thread::sleep(TIME_FOR_THE_WATCHER);
    milliseconds(command)
}

pub fn against_the_floor(programs: &Programs) {
    let worker = Worker::new();
    let unwatched = Worker::new();
    unwatched.node.configure("jobs.watch = false");
    let in_a_job = Node::new(Board::H100);
    (in_a_job.prolog(&Job::new(HOSTED_JOB).gpus(ALL_GPUS))).success();

    let [floor, prolog, epilog, unwatched, plugin] = in_turns(QUICK_ROUNDS, || {
        let floor = after_a_pause(programs.floor(&worker.node));
        let [prolog, epilog] = worker.time_job();
        let plugin = after_a_pause(programs.plugin(&in_a_job));
        [floor, prolog, epilog, unwatched.time_prolog(), plugin]
    });
    for (what, ours, target) in [
        ("Prolog", &prolog, Target::AtMost(6.0)),
        (
            "Prolog, with `jobs.watch = false`",
            &unwatched,
            Target::AtMost(6.0),
        ),
        ("Epilog", &epilog, Target::None),
        ("Plugin, both ends of a step", &plugin, Target::None),
    ] {
        let row = Row {
            what,
            ours,
            against: (FLOOR, &floor),
            target,
        };
        row.print("ms");
    }
}

pub fn against_the_peer(programs: &Programs) {
    let worker = Worker::new();
    let [peer, prolog, epilog] = in_turns(SLOW_ROUNDS, || {
        let peer = milliseconds(programs.peer(&worker.node));
        let [prolog, epilog] = worker.time_job();
        [peer, prolog, epilog]
    });
    for (what, ours, target) in [
        ("Prolog", &prolog, Target::TimesFaster(100.0)),
        ("Epilog", &epilog, Target::None),
    ] {
        let row = Row {
            what,
            ours,
            against: (PEER, &peer),
            target,
        };
        row.print("ms");
    }
}

pub fn on_a_slow_driver(programs: &Programs) {
    for (what, one_at_a_time, limit) in [
        ("Prolog, at 1 ms a driver call", false, 0.4),
        ("The same, one call at a time", true, 1.2),
    ] {
        let worker = Worker::new();
        worker.node.edit(|scenario| {
            scenario.latency = Duration::from_millis(1);
            scenario.serves_one_at_a_time = one_at_a_time;
        });
        let [floor, prolog] = in_turns(SLOW_ROUNDS, || {
            let floor = milliseconds(programs.floor(&worker.node));
            [floor, worker.time_prolog()]
        });
        let row = Row {
            what,
            ours: &prolog,
            against: (FLOOR, &floor),
            target: Target::AtMost(limit),
        };
        row.print("ms");
    }
}

/// Lines that no hook has seen, half of them a program's Xids.
pub fn after_a_flood() {
    let [(short_time, short_memory), (time, memory)] = [100_000, 1_000_000].map(|lines| {
        let worker = Worker::new();
        let xid = format!(
            "NVRM: Xid (PCI:{}): 43, pid=7, name=train, Ch",
            worker.node.pci(0)
        );
        let record = |sequence: usize| {
            let text = [&xid, "eth0: dropped packet"][sequence % 2];
            format!("4,{sequence},{},-;{text} {sequence:08x}\n", sequence * 1000)
        };
        worker
            .node
            .write("dev/kmsg", &String::from_iter((0..lines).map(record)));
        let start = Instant::now();
        let [prolog, _] = worker.next_job();
        let memory = peak_mebibytes(prolog);
        (start.elapsed().as_secs_f64() * 1000.0, memory)
    });
    for (what, ours, theirs, unit, limit) in [
        (
            "Prolog, after a million kernel lines",
            time,
            short_time,
            "ms",
            11.0,
        ),
        ("Its peak memory", memory, short_memory, "MiB", 1.25),
    ] {
        let row = Row {
            what,
            ours: &Series::constant(ours),
            against: ("after 100,000", &Series::constant(theirs)),
            target: Target::AtMost(limit),
        };
        row.print(unit);
    }
}

pub fn with_a_full_ring() {
    const RING_BYTES: usize = 16 << 20;
    const TEXT: &str = "audit: type=1400 apparmor=\"STATUS\" operation=\"profile_load\" pid=4242";

    let worker = Worker::new();
    let mut ring = String::new();
    for sequence in 0.. {
        let record = format!("6,{sequence},{},-;{TEXT}\n", sequence * 1000);
        if ring.len() + record.len() > RING_BYTES {
            break;
        }
        ring += &record;
    }
    worker.node.write("dev/kmsg", &ring);
    against_a_fresh_node(
        "Prolog, with a full 16 MiB kernel ring",
        &worker,
        Target::None,
    );
}

/// Running every job would take a quarter of an hour. So one in a hundred is run, and the others
/// leave copies of its record, which the hooks then rotate as they would their own.
pub fn after_a_long_history() {
    const REAL_JOBS: usize = 1000;
    const COPIES: usize = 99;

    let worker = Worker::new();
    let state_dir = worker.node.state_dir();
    let history = state_dir.join("runs.jsonl");
    worker.time_prolog();
    let record = fs::read(&history).expect("the job left a record");
    for _ in 0..REAL_JOBS {
        let file = File::options().append(true).open(&history);
        file.and_then(|mut file| file.write_all(&record.repeat(COPIES)))
            .expect("the history can be extended");
        worker.time_prolog();
    }

    let row = Row {
        what: "State and history, after 100,000 jobs",
        ours: &Series::constant(mebibytes_in(&state_dir)),
        against: ("their limit", &Series::constant(16.0)),
        target: Target::AtMost(1.0),
    };
    row.print("MiB");
    against_a_fresh_node("Prolog, after 100,000 jobs", &worker, Target::AtMost(1.25));
}

fn against_a_fresh_node(what: &str, worker: &Worker, target: Target) {
    let fresh = Worker::new();
    let [usual, prolog] = in_turns(QUICK_ROUNDS, || [fresh.time_prolog(), worker.time_prolog()]);
    let row = Row {
        what,
        ours: &prolog,
        against: ("prolog on a fresh node", &usual),
        target,
    };
    row.print("ms");
}

pub fn in_a_burst() {
    const ROUNDS: usize = 5;
    let [time_of_one, probes_of_one, time, probes] = in_turns(ROUNDS, || {
        let ([time_of_one, probes_of_one], [time, probes]) = (burst(1), burst(64));
        [time_of_one, probes_of_one, time, probes]
    });
    let row = Row {
        what: "64 prologs at once, at 500 ms a driver start",
        ours: &time,
        against: ("one prolog", &time_of_one),
        target: Target::None,
    };
    row.print("ms");
    let row = Row {
        what: "NVML probes in that burst",
        ours: &probes,
        against: ("one prolog", &probes_of_one),
        target: Target::AtMost(4.0),
    };
    row.print("");
}

/// The milliseconds until the last prolog has passed, and the probes that they made.
fn burst(prologs: u32) -> [f64; 2] {
    let node = Node::new(Board::H100);
    node.edit(|scenario| scenario.init_latency = Duration::from_millis(500));
    let start = Instant::now();
    let started: Vec<_> = (1..=prologs)
        .map(|job| node.hook(Hook::Prolog, &Job::new(job)).spawn())
        .collect();
    for prolog in started {
        let status = prolog.and_then(|mut prolog| prolog.wait());
        assert!(
            status.is_ok_and(|status| status.success()),
            "a prolog failed"
        );
    }
    [start.elapsed().as_secs_f64() * 1000.0, node.probes() as f64]
}

pub fn peak_memory(programs: &Programs) {
    const ROUNDS: usize = 5;
    let worker = Worker::new();
    let [floor, peer, prolog] = in_turns(ROUNDS, || {
        let [prolog, _] = worker.next_job().map(peak_mebibytes);
        let floor = peak_mebibytes(programs.floor(&worker.node));
        [floor, peak_mebibytes(programs.peer(&worker.node)), prolog]
    });
    for against in [(FLOOR, &floor), (PEER, &peer)] {
        let row = Row {
            what: "Prolog's peak memory",
            ours: &prolog,
            against,
            target: Target::None,
        };
        row.print("MiB");
    }
}
