//! Tests `gpuvet report`'s nodes at risk, week by week, on a public trace of real faults. It also
//! sets `gpuvet spares` beside the spares that the trace's cluster would have needed.
//!
//! The trace is `fault_trace.json` of stepfun-ai/InfiniteHBD-Trace (Apache-2.0; arXiv 2502.03885).
//!
//!     cargo build && cargo run --example at_risk -- fault_trace.json

use std::collections::{HashMap, HashSet};
use std::{env, fs};

use anyhow::{Context, Result};
use itertools::Itertools;
use rig::Answer;
use serde::Deserialize;

/// By the trace's description. Those that never failed are not in the file.
const SERVERS: usize = 400;
const DAYS: u32 = 348;

const TOP: usize = SERVERS / 20;
const FIRST_DAY: u32 = 30;
const WEEK: u32 = 7;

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

/// The days in which a server had at least one fault.
struct Outage<'a> {
    node: &'a str,
    start: f64,
    end: f64,
}

fn main() -> Result<()> {
    let path = env::args()
        .nth(1)
        .context("give the path of fault_trace.json")?;
    let events: Vec<Event> = serde_json::from_slice(&fs::read(&path).context(path)?)?;
    let of_gpus = events.iter().filter(|it| it.fault_type.class == "GPU");
    for (title, trace) in [
        ("All faults", outages(&events)),
        ("GPU faults", outages(of_gpus)),
    ] {
        println!("{title}, in {} outages:", trace.len());
        test_the_rankings(&trace)?;
        test_the_spares(&trace)?;
    }
    Ok(())
}

fn outages<'a>(events: impl IntoIterator<Item = &'a Event>) -> Vec<Outage<'a>> {
    let mut outages = Vec::new();
    // For each server that is out, its place in `outages` and how many faults it has.
    let mut open: HashMap<&str, (usize, usize)> = HashMap::new();
    for event in events {
        let node = event.node_id.as_str();
        if event.event_type == "fault_start" {
            let (place, faults) = open.entry(node).or_insert((outages.len(), 0));
            *faults += 1;
            if *place == outages.len() {
                let (start, end) = (event.day, f64::INFINITY);
                outages.push(Outage { node, start, end });
            }
        } else if let Some((place, faults)) = open.remove(node) {
            match faults {
                1 => outages[place].end = event.day,
                _ => open.extend([(node, (place, faults - 1))]),
            }
        }
    }
    outages
}

/// Of the servers in service, how many of each list's top fail in the week that follows.
fn test_the_rankings(trace: &[Outage]) -> Result<()> {
    let (mut caught, mut by_chance, mut failed) = ([("/at_risk", 0), ("/lemons/nodes", 0)], 0.0, 0);
    for today in (FIRST_DAY..DAYS - WEEK)
        .step_by(WEEK as usize)
        .map(f64::from)
    {
        let out: HashSet<&str> = out_on(trace, today).collect();
        let week = today..today + f64::from(WEEK);
        let failing = trace
            .iter()
            .filter(|it| week.contains(&it.start) && !out.contains(it.node));
        let failing: HashSet<&str> = failing.map(|it| it.node).collect();
        failed += failing.len();
        by_chance += (failing.len() * TOP) as f64 / (SERVERS - out.len()) as f64;

        let report = ask(&["report"], trace, today)?;
        for (list, caught) in &mut caught {
            let names = report
                .list(list)
                .iter()
                .filter_map(|node| node["name"].as_str());
            let top = names.filter(|name| !out.contains(name)).take(TOP);
            *caught += top.filter(|name| failing.contains(name)).count();
        }
    }
    for (list, caught) in caught {
        let ratio = caught as f64 / by_chance;
        println!(
            "  {list} catches {caught} of {failed}, and chance {by_chance:.1}: {ratio:.2} times"
        );
    }
    Ok(())
}

fn test_the_spares(trace: &[Outage]) -> Result<()> {
    let hours = (0..DAYS * 24).map(|hour| f64::from(hour) / 24.0);
    let out = hours
        .map(|day| out_on(trace, day).count())
        .sorted()
        .collect_vec();
    let needed = out[out.len() * 999 / 1000];
    let nodes = (SERVERS - needed).to_string();
    let plan = ask(&["spares", "--nodes", &nodes], trace, DAYS.into())?;
    let spares = plan["spares"].as_u64().context("no spares")? as usize;
    let enough = out.partition_point(|out| *out <= spares) as f64 / out.len() as f64;
    println!(
        "  {nodes} servers were up for 99.9% of the hours, with {needed} to spare. \
         gpuvet asks for {spares}, and no more than that were out for {:.1}% of them",
        enough * 100.0
    );
    Ok(())
}

fn out_on<'a>(trace: &[Outage<'a>], day: f64) -> impl Iterator<Item = &'a str> {
    let current = trace
        .iter()
        .filter(move |it| it.start < day && day < it.end);
    current.map(|outage| outage.node)
}

/// Tells gpuvet only of the past, and of each outage as a drain for a GPU, since it ignores other reasons.
fn ask(command: &[&str], trace: &[Outage], today: f64) -> Result<Answer> {
    let time = |day: f64| format!("{:.0}", DAY_ZERO + day * 86_400.0);
    let rows = trace.iter().filter(|it| it.start < today).map(|outage| {
        let end = (outage.end <= today).then(|| time(outage.end));
        let end = end.unwrap_or("Unknown".into());
        format!("{}|{}|{end}|GPU\n", outage.node, time(outage.start))
    });
    let table = tempfile::NamedTempFile::new()?;
    fs::write(
        &table,
        format!("NodeName|TimeStart|TimeEnd|Reason\n{}", rows.format("")),
    )?;

    let mut gpuvet = rig::gpuvet(command);
    gpuvet
        .args(["--since", &time(0.0), "--until", &time(today)])
        .args(["--gpus", &SERVERS.to_string(), "--gpus-per-node", "1"])
        .args(["--json", "--drains"]);
    Ok(rig::run(gpuvet.arg(table.path())).answer())
}
