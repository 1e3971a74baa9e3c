//! Measures `gpuvet report`'s ranking of nodes on a public trace of real faults.
//!
//! The trace is `fault_trace.json` of stepfun-ai/InfiniteHBD-Trace (Apache-2.0; arXiv 2502.03885).
//! gpuvet ranks the servers on its first half, and we count the second half's faults on the top 5 %.
//!
//!     cargo build && cargo run --example lemons -- fault_trace.json

use std::collections::HashMap;
use std::{env, fs};

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Deserialize;

/// By the trace's description. Those that never failed are not in the file.
const SERVERS: usize = 400;
const TOP: usize = SERVERS / 20;

/// The trace counts days from an unnamed start, so any will do.
const DAY_ZERO: f64 = 1_700_000_000.0;

#[derive(Deserialize)]
struct Event {
    node_id: String,
    #[serde(rename = "event_time")]
    day: f64,
    event_type: String,
    fault_type: FaultType,
}

#[derive(Deserialize)]
struct FaultType {
    #[serde(rename = "Class")]
    class: String,
}

fn main() -> Result<()> {
    let path = env::args()
        .nth(1)
        .context("give the path of fault_trace.json")?;
    let events: Vec<Event> = serde_json::from_slice(&fs::read(&path).context(path)?)?;
    let middle = events.iter().map(|event| event.day).fold(0.0, f64::max) / 2.0;

    let faults = events
        .iter()
        .filter(|event| event.event_type == "fault_start");
    measure("All faults", &faults.clone().collect_vec(), middle)?;
    measure(
        "GPU faults",
        &faults
            .filter(|fault| fault.fault_type.class == "GPU")
            .collect_vec(),
        middle,
    )
}

fn measure(title: &str, faults: &[&Event], middle: f64) -> Result<()> {
    let (earlier, later): (Vec<&Event>, Vec<&Event>) =
        faults.iter().partition(|fault| fault.day < middle);
    let later_faults = later.iter().counts_by(|fault| fault.node_id.as_str());
    let top = worst_nodes(&earlier)?;
    let caught: usize = top
        .iter()
        .filter_map(|node| later_faults.get(node.as_str()))
        .sum();
    println!(
        "{title}: ranked on {}, the top {} of {SERVERS} servers catch {caught} of {} later faults ({:.1}%). \
         Chance catches {:.1} (5%), and does as well with probability {:.4}.",
        earlier.len(),
        top.len(),
        later.len(),
        100.0 * caught as f64 / later.len() as f64,
        (later.len() * TOP) as f64 / SERVERS as f64,
        chance_of_at_least(caught, &later_faults)
    );
    Ok(())
}

/// Gives gpuvet each fault as a drain for a GPU, since it ignores other reasons.
fn worst_nodes(faults: &[&Event]) -> Result<Vec<String>> {
    let rows = faults.iter().map(|fault| {
        let time = DAY_ZERO + fault.day * 86_400.0;
        format!("{}|{time:.0}|{time:.0}|GPU\n", fault.node_id)
    });
    let table = tempfile::NamedTempFile::new()?;
    fs::write(
        &table,
        format!("NodeName|TimeStart|TimeEnd|Reason\n{}", rows.format("")),
    )?;

    let report =
        rig::run(rig::gpuvet(&["report", "--json", "--drains"]).arg(table.path())).answer();
    let names = report
        .list("/lemons/nodes")
        .iter()
        .filter_map(|node| node["name"].as_str());
    Ok(names.take(TOP).map(str::to_owned).collect())
}

/// The share of all choices of `TOP` servers that have at least `caught` faults between them.
fn chance_of_at_least(caught: usize, faults: &HashMap<&str, usize>) -> f64 {
    let total: usize = faults.values().sum();
    // ways[n][f] counts the choices of n servers, among those seen so far, that have f faults.
    let mut ways = vec![vec![0.0; total + 1]; TOP + 1];
    ways[0][0] = 1.0;
    for own in faults.values().copied().pad_using(SERVERS, |_| 0) {
        for (chosen, sum) in (1..=TOP).rev().cartesian_product(own..=total) {
            ways[chosen][sum] += ways[chosen - 1][sum - own];
        }
    }
    ways[TOP][caught..].iter().sum::<f64>() / ways[TOP].iter().sum::<f64>()
}
