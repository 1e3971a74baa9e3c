//! `gpuvet pause`: dry-run mode for a while, for planned work.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::{Common, Exit, Outcome};
use crate::model::parse_duration;
use crate::policy::Event;
use crate::reports::style::local_time;

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub struct Arguments {
    /// How long, such as 30m, 2h or 1d
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    length: Option<Duration>,
    /// End the pause now
    #[arg(long)]
    end: bool,
}

#[derive(Serialize)]
struct Paused {
    node: String,
    paused_until: Option<Timestamp>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Outcome {
    let node = common.own_node()?;
    let process = node.overrule(Event::Pause(arguments.length.unwrap_or_default()))?;
    common.output.show(&Paused {
        node: node.name.clone(),
        paused_until: process.state.pause.map(|pause| pause.until),
    })?;
    Ok(Exit::Success)
}

impl fmt::Display for Paused {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.paused_until {
            Some(until) => writeln!(
                f,
                "{}: paused until {}; faults are logged, and drain nothing",
                self.node,
                local_time(until)
            ),
            None => writeln!(f, "{}: not paused", self.node),
        }
    }
}
