//! From a dead GPU to a drained node and a job that runs again, on a real, throw-away Slurm cluster.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rig::{Board, Cluster, Job, Node, until, until_some};

use crate::measure::{Series, in_turns};
use crate::table::{Row, Target};

const ROUNDS: usize = 3;
const GRACE: Duration = Duration::from_secs(1);
/// A site's is usually 300 s, and a fault then waits for half of that.
const HEALTH_CHECK_AFTER: Duration = Duration::from_secs(10);
const RANKS: usize = 4;
const UNWATCHED: &str = "`jobs.watch = false`, health check after 10 s";

pub fn on_a_spare_node() {
    let [drain, rerun, slow_drain, slow_rerun] = in_turns(ROUNDS, || {
        let ([drain, rerun], [slow_drain, slow_rerun]) = (rescue(true), rescue(false));
        [drain, rerun, slow_drain, slow_rerun]
    });
    for (what, ours, theirs, limit) in [
        (
            "From the kernel's line to the drain",
            &drain,
            &slow_drain,
            1000.0,
        ),
        (
            "To every rank running on the spare, less the grace",
            &rerun,
            &slow_rerun,
            3000.0,
        ),
    ] {
        let row = Row {
            what,
            ours,
            against: (UNWATCHED, theirs),
            target: Target::Under(limit),
        };
        row.print("ms");
    }
}

/// Milliseconds to the drain, and to the last rank's second start less the grace.
fn rescue(is_watched: bool) -> [f64; 2] {
    let grace = GRACE.as_secs();
    let settings = format!("jobs = {{ watch = {is_watched}, stop-grace = '{grace}s' }}");
    let cluster = Cluster::builder().config(&settings).start();
    let job = cluster.submit(
        "gpuvet retry --spares 1 -- sh wait.sh",
        &["--nodes=3", "--ntasks-per-node=2", "--gpus-per-node=8"],
    );
    cluster.await_runs(&job, RANKS);

    let fault = Instant::now();
    let time_until = |condition: &dyn Fn() -> bool| {
        while !condition() {
            assert!(
                fault.elapsed() < 6 * HEALTH_CHECK_AFTER,
                "the job was not rescued"
            );
            sleep(Duration::from_millis(5));
        }
        fault.elapsed()
    };
    cluster.n2.xid(3, 79);
    let times = std::thread::scope(|scope| {
        if !is_watched {
            scope.spawn(|| {
                sleep(HEALTH_CHECK_AFTER);
                cluster.healthcheck(&cluster.n2).success();
            });
        }
        let drain = time_until(&|| cluster.drained(&cluster.n2));
        [
            drain,
            time_until(&|| cluster.runs(&job).len() == 2 * RANKS) - GRACE,
        ]
    });
    assert!(!cluster.runs(&job)[RANKS..].contains(&"n2".to_owned()));
    times.map(|time| time.as_secs_f64() * 1000.0)
}

pub fn idle_watcher() {
    const IDLE: Duration = Duration::from_secs(10);
    let node = Node::new(Board::H100).with_config("jobs.watch = true");
    node.prolog(&Job::new(1)).success();
    let pid = until_some("a watcher runs", || node.watcher());
    let probes = node.probes();
    (0..10_000).for_each(|_| node.log("eth0: link down"));
    let status = |field: &str| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("it runs");
        let value = status.lines().find_map(|line| line.strip_prefix(field));
        let number = value.and_then(|value| value.split_whitespace().next()?.parse::<f64>().ok());
        number.expect("a number")
    };
    let wake_ups = || status("voluntary_ctxt_switches:");
    until("it has caught up", || {
        let before = wake_ups();
        sleep(Duration::from_millis(500));
        wake_ups() == before
    });
    let before = wake_ups();
    sleep(IDLE);

    let calls = (node.probes() - probes) as f64 + node.slurm_calls().len() as f64;
    let memory = Row {
        what: "An idle watcher's memory, after 10,000 lines",
        ours: &Series::constant(status("VmRSS:") / 1024.0),
        against: ("its limit", &Series::constant(4.0)),
        target: Target::AtMost(1.0),
    };
    memory.print("MiB");
    let activity = Row {
        what: "Its NVML and Slurm calls, and its wake-ups in 10 s of silence",
        ours: &Series::constant(calls + wake_ups() - before),
        against: ("one", &Series::constant(1.0)),
        target: Target::AtMost(0.0),
    };
    activity.print("");
    node.epilog(&Job::new(1)).success();
}
