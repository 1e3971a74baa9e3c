//! What `gpuvet spares` prints.

use std::{fmt, iter};

use serde::Serialize;

use super::numbers::amount;
use super::table::Table;
use crate::model::counted;
use crate::reports::fleet::spares::{Plan, Pool};
use crate::reports::fleet::study::NodeRates;
use crate::reports::style::{FAINT, STRONG, local_time};

#[derive(Serialize)]
pub struct Answer {
    #[serde(flatten)]
    pub plan: Plan,
    /// `None` if the options gave both rates.
    pub measured: Option<NodeRates>,
    pub notes: Vec<String>,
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
