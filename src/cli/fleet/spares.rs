//! `gpuvet spares`: how many spare nodes a job needs.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::cluster;
use super::scope::Scope;
use crate::cli::{Common, Exit, Outcome};
use crate::model::parse_duration;
use crate::reports::fleet::input::Accounting;
use crate::reports::fleet::show::spares::Answer;
use crate::reports::fleet::spares::Question;
use crate::reports::fleet::study::NodeRates;

const ADVICE: &str = "give --node-mtbf and --repair, or a saved table with --drains";

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// How many nodes the job needs
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=1_000_000))]
    nodes: u64,

    /// How long one node runs between faults [default: from the drains in accounting]
    #[arg(long, value_name = "DURATION", value_parser = some_time)]
    node_mtbf: Option<Duration>,

    /// How long a failed node is out [default: from the drains in accounting]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    repair: Option<Duration>,

    /// The share of the time in which enough nodes must be up
    #[arg(long, value_name = "SHARE", default_value = "99.9%", value_parser = share)]
    availability: f64,

    /// How long the job pauses to write a checkpoint
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = some_time)]
    checkpoint: Duration,

    /// Saved output of `sacctmgr -P show event` [default: ask Slurm]
    #[arg(long, value_name = "EVENTS", num_args = 1..)]
    drains: Vec<PathBuf>,

    #[command(flatten)]
    scope: Scope,
}

fn some_time(text: &str) -> Result<Duration> {
    let duration = parse_duration(text)?;
    ensure!(!duration.is_zero(), "it must be longer than 0");
    Ok(duration)
}

fn share(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim().parse::<f64>();
    let share = number.map(|number| match text.contains('%') || number > 1.0 {
        true => number / 100.0,
        false => number,
    });
    let share = share.ok().filter(|share| 0.0 < *share && *share < 1.0);
    share.ok_or("expected a share between 0 and 100%, such as 99.9% or 0.999")
}

pub fn run(arguments: &Arguments, common: &Common) -> Outcome {
    let hours = |duration: Duration| duration.as_secs_f64() / 3600.0;
    let (mtbf, repair) = (arguments.node_mtbf.map(hours), arguments.repair.map(hours));
    let mut notes = Vec::new();
    let (node_mtbf_hours, repair_hours, measured) = match mtbf.zip(repair) {
        Some((mtbf, repair)) => (mtbf, repair, None),
        None => {
            let rates = measure(arguments, common, &mut notes)?;
            let measured_mtbf = rates.node_mtbf_hours.map(|hours| hours.value);
            let mtbf = mtbf.or(measured_mtbf).context(
                "cannot count the fleet's nodes; give --gpus and --gpus-per-node, or --model",
            )?;
            (mtbf, repair.unwrap_or(rates.repair_hours), Some(rates))
        }
    };
    let question = Question {
        nodes: arguments.nodes,
        node_mtbf_hours,
        repair_hours,
        availability: arguments.availability,
        checkpoint_hours: hours(arguments.checkpoint),
    };
    common.output.show(&Answer {
        plan: question.answer()?,
        measured,
        notes,
    })?;
    Ok(Exit::Success)
}

fn measure(arguments: &Arguments, common: &Common, notes: &mut Vec<String>) -> Result<NodeRates> {
    let mut accounting = Accounting::read(&[], &arguments.drains)?;
    let period = arguments.scope.period(accounting.span().period())?;
    let mut hardware = arguments.scope.hardware();
    if arguments.drains.is_empty() {
        let config = common.options.load()?;
        cluster::add_drains(&mut accounting, &period, &config)
            .with_context(|| format!("cannot read Slurm's accounting ({ADVICE})"))?;
        if hardware.nodes().is_none() && arguments.node_mtbf.is_none() {
            hardware.models = cluster::models(&config)?;
        }
    }
    notes.append(&mut accounting.notes);
    let drains = accounting.drains.unwrap_or_default();
    Ok(NodeRates::of(drains, period, hardware.nodes())?)
}
