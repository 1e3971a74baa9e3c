//! Writes six months of a made-up cluster's logs, jobs and drains, to try `gpuvet report` on.
//!
//! docs/fleet.md gives the commands.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use fastrand::Rng;
use jiff::SignedDuration;
use jiff::civil::{DateTime, date};

const START: DateTime = date(2024, 10, 3).at(0, 0, 0, 0);
const END: DateTime = date(2025, 4, 1).at(0, 0, 0, 0);
const NODES: u32 = 128;
const NCCL_TIMEOUT_SECONDS: i64 = 1800;
const LEMONS: [u32; 2] = [17, 94];

/// The Xids of one incident, the root first.
const FAULTS: [&[u32]; 6] = [&[79], &[48, 63], &[48, 63], &[48, 64], &[74], &[119]];
const BUGS: [&[u32]; 3] = [&[31], &[31], &[13, 43]];

struct Fleet {
    dice: Rng,
    log: String,
    jobs: String,
    drains: String,
    last_job: u32,
}

fn main() -> Result<()> {
    let dir = PathBuf::from(env::args().nth(1).context("give a directory to write to")?);
    let mut fleet = Fleet {
        dice: Rng::with_seed(79),
        log: String::new(),
        jobs: "JobID|User|State|Start|End|NodeList|AllocTRES\n".into(),
        drains: "NodeName|TimeStart|TimeEnd|Reason\n".into(),
        last_job: 0,
    };
    for node in 1..=NODES {
        let mut now = START;
        while now < END {
            now = fleet.run_a_job(node, now)?;
        }
    }
    fs::create_dir_all(&dir)?;
    fs::write(dir.join("kern.log"), fleet.log)?;
    fs::write(dir.join("jobs.txt"), fleet.jobs)?;
    Ok(fs::write(dir.join("drains.txt"), fleet.drains)?)
}

impl Fleet {
    /// Returns when the node is free again.
    fn run_a_job(&mut self, number: u32, start: DateTime) -> Result<DateTime> {
        let node = format!("gpu{number:03}");
        let odds_of_a_fault = if LEMONS.contains(&number) { 25 } else { 400 };
        let has_a_fault = self.dice.u32(..odds_of_a_fault) == 0;
        let has_a_bug = self.dice.u32(..300) == 0;
        let at = start + SignedDuration::from_secs(self.dice.i64(600..86_400));

        let xids = match (has_a_fault, has_a_bug) {
            (true, _) => FAULTS[self.dice.usize(..FAULTS.len())],
            (false, true) => BUGS[self.dice.usize(..BUGS.len())],
            (false, false) => &[],
        };
        let pci = format!("0000:{}b:00", self.dice.u8(1..=4));
        for xid in xids {
            let message = format!("NVRM: Xid (PCI:{pci}): {xid}, pid=7, name=train");
            writeln!(self.log, "{at} {node} kernel: {message}")?;
        }

        let (state, seconds) = match self.dice.u32(..10) {
            0..2 if has_a_fault => ("FAILED", NCCL_TIMEOUT_SECONDS),
            2 if has_a_fault => ("TIMEOUT", self.dice.i64(3600..43_200)),
            0..8 if !xids.is_empty() => ("FAILED", 5),
            _ => ("COMPLETED", 900),
        };
        let end = at + SignedDuration::from_secs(seconds);
        self.last_job += 1;
        let (id, user) = (self.last_job, self.dice.u32(1..=60));
        let row = format!("{id}|user{user}|{state}|{start}|{end}|{node}|gres/gpu=4");
        writeln!(self.jobs, "{row}")?;
        if !has_a_fault {
            return Ok(end);
        }
        let back = end + SignedDuration::from_hours(self.dice.i64(1..30));
        writeln!(self.drains, "{node}|{at}|{back}|Xid {}", xids[0])?;
        Ok(back)
    }
}
