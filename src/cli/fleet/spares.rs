//! `gpuvet spares`: how many spare nodes a job needs.

use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, iter};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::cluster;
use super::scope::Scope;
use crate::cli::output::{FAINT, STRONG};
use crate::cli::{Common, Exit, Outcome};
use crate::model::{counted, parse_duration};
use crate::reports::fleet::input::Accounting;
use crate::reports::fleet::show::{Table, amount, local_time};
use crate::reports::fleet::spares::{Plan, Pool, Question};
use crate::reports::fleet::study::NodeRates;

const ADVICE: &str = "give --node-mtbf and --repair, or a saved table with --drains";

#[derive(Debug, clap::Args)]
pub struct Args {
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

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    plan: Plan,
    /// `None` if the options gave both rates.
    measured: Option<NodeRates>,
    notes: Vec<String>,
}

pub fn run(args: &Args, common: &Common) -> Outcome {
    let hours = |duration: Duration| duration.as_secs_f64() / 3600.0;
    let (mtbf, repair) = (args.node_mtbf.map(hours), args.repair.map(hours));
    let mut notes = Vec::new();
    let (node_mtbf_hours, repair_hours, measured) = match mtbf.zip(repair) {
        Some((mtbf, repair)) => (mtbf, repair, None),
        None => {
            let rates = measure(args, common, &mut notes)?;
            let measured_mtbf = rates.node_mtbf_hours.map(|hours| hours.value);
            let mtbf = mtbf.or(measured_mtbf).context(
                "cannot count the fleet's nodes; give --gpus and --gpus-per-node, or --model",
            )?;
            (mtbf, repair.unwrap_or(rates.repair_hours), Some(rates))
        }
    };
    let question = Question {
        nodes: args.nodes,
        node_mtbf_hours,
        repair_hours,
        availability: args.availability,
        checkpoint_hours: hours(args.checkpoint),
    };
    common.output.show(&Answer {
        plan: question.answer()?,
        measured,
        notes,
    })?;
    Ok(Exit::Success)
}

fn measure(args: &Args, common: &Common, notes: &mut Vec<String>) -> Result<NodeRates> {
    let mut accounting = Accounting::read(&[], &args.drains)?;
    let period = args.scope.period(accounting.span().period())?;
    let mut hardware = args.scope.hardware();
    if args.drains.is_empty() {
        let config = common.options.load()?;
        cluster::add_drains(&mut accounting, &period, &config)
            .with_context(|| format!("cannot read Slurm's accounting ({ADVICE})"))?;
        if hardware.nodes().is_none() && args.node_mtbf.is_none() {
            hardware.models = cluster::models(&config)?;
        }
    }
    notes.append(&mut accounting.notes);
    let drains = accounting.drains.unwrap_or_default();
    Ok(NodeRates::of(drains, period, hardware.nodes())?)
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (plan, question) = (&self.plan, self.plan.question);
        writeln!(
            f,
            "{STRONG}A job of {} needs {} to have enough nodes for {} of the time.{STRONG:#}",
            counted(question.nodes, "node"),
            counted(plan.pool.spares, "spare"),
            nines(question.availability)
        )?;
        writeln!(
            f,
            "A node runs for {} between faults and is out for {}, so it is up for {} of the time.",
            length(question.node_mtbf_hours),
            length(question.repair_hours),
            nines(plan.node_availability)
        )?;
        if let Some(rates) = &self.measured {
            write_source(f, rates)?;
        }
        writeln!(f, "\n{}", by_repair(plan))?;
        writeln!(
            f,
            "Expect an interruption every {}, or {} in 30 days. Spares do not make them rarer.",
            length(plan.hours_between_interruptions),
            amount(plan.interruptions_per_day * 30.0)
        )?;
        writeln!(
            f,
            "If a checkpoint takes {}, write one every {}. Checkpoints and lost work then cost {}% of the time.",
            length(question.checkpoint_hours),
            length(plan.checkpoint_interval_hours),
            amount(plan.time_lost * 100.0)
        )?;
        let caveat = "This assumes that nodes fail independently. Faults that come in bursts need more spares.";
        let mut notes = iter::once(caveat).chain(self.notes.iter().map(String::as_str));
        writeln!(f)?;
        notes.try_for_each(|note| writeln!(f, "{FAINT}{note}{FAINT:#}"))
    }
}

fn write_source(f: &mut fmt::Formatter, rates: &NodeRates) -> fmt::Result {
    write!(
        f,
        "The rates not given come from {} for GPUs, from {} until {}.",
        counted(rates.drains, "drain"),
        local_time(rates.since),
        local_time(rates.until)
    )?;
    writeln!(f)?;
    rates.node_mtbf_hours.iter().try_for_each(|hours| {
        let (low, high) = (length(hours.low), length(hours.high));
        writeln!(
            f,
            "By those, with 95% confidence, a node runs for {low} to {high} between faults."
        )
    })
}

fn by_repair(plan: &Plan) -> Table {
    let row = |hours, pool: Pool| {
        [
            length(hours),
            amount(pool.spares as f64),
            format!(
                "{:.1}%",
                pool.spares as f64 / plan.question.nodes as f64 * 100.0
            ),
            nines(pool.availability_reached),
        ]
    };
    let faster = plan
        .faster_repairs
        .iter()
        .map(|it| row(it.repair_hours, it.pool));
    Table::new(
        [">Repair takes", ">Spares", ">Of the job", ">Enough nodes"],
        iter::once(row(plan.question.repair_hours, plan.pool)).chain(faster),
    )
}

/// "99.3%", "99.9994%": two digits of what is missing, so that no share rounds up to 100%.
fn nines(share: f64) -> String {
    let decimals = (1.0 - ((1.0 - share) * 100.0).log10().floor()).clamp(0.0, 12.0) as usize;
    let digits = format!("{:.decimals$}", share * 100.0);
    match digits.contains('.') {
        true => format!("{}%", digits.trim_end_matches('0').trim_end_matches('.')),
        false => format!("{digits}%"),
    }
}

/// "5 min", "2.2 h".
fn length(hours: f64) -> String {
    let (number, unit) = match hours {
        1.0.. => (hours, "h"),
        _ if hours * 60.0 >= 1.0 => (hours * 60.0, "min"),
        _ => (hours * 3600.0, "s"),
    };
    format!("{} {unit}", amount((number * 10.0).round() / 10.0))
}
