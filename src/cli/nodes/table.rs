//! What `gpuvet nodes` prints.

use std::fmt;

use anstyle::Style;
use itertools::{Itertools, MinMaxResult};
use jiff::tz::TimeZone;

use super::{Form, Listing};
use crate::model::{counted, fold_hostnames};
use crate::policy::reason::PREFIX;
use crate::reports::cluster::{NodeLine, NodeState, with_one_cause, without_gpus};
use crate::reports::style::{BAD, WARNING};
use crate::reports::table::{NONE, Table, or};

const HEADER: [&str; 8] = [
    "NODES",
    "RISK",
    "STATE",
    "SINCE",
    "DRAINS/30D",
    "RMA",
    "RUN THERE",
    "WHY",
];
/// A longer hostlist goes on in the next line, so that it does not push every row's columns aside.
const WIDEST_HOSTLIST: usize = 40;

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let seen = counted(self.nodes_seen, "node");
        let sets = match self.form {
            Form::Hostlist => return writeln!(f, "{}", self.hostlist),
            _ if self.nodes.is_empty() => return writeln!(f, "Nothing to list among {seen}."),
            Form::ByUrgency => with_one_cause(&self.nodes),
            Form::ByRisk => self.nodes.iter().map(|node| vec![node]).collect(),
        };
        let (mut table, zone) = (Table::new(HEADER), TimeZone::system());
        for set in &sets {
            add_rows(&mut table, set, &zone);
        }
        write!(f, "{}", table.without_blank_columns())?;

        let states = self.nodes.iter().map(|node| node.state).sorted();
        let counts = states.dedup_with_count();
        let counts = counts.map(|(count, state)| format!("{count} {state}"));
        writeln!(f, "Listed out of {seen}: {}.", counts.format(", "))
    }
}

fn add_rows(table: &mut Table, set: &[&NodeLine], zone: &TimeZone) {
    let first = set[0];
    let hostlist = fold_hostnames(set.iter().map(|node| node.name.as_str()));
    let mut names = wrapped(&hostlist).into_iter();
    let since = set.iter().filter_map(|node| node.since).min();
    let drains = match set.iter().filter_map(|node| node.recent_drains).minmax() {
        MinMaxResult::NoElements => NONE.to_owned(),
        MinMaxResult::MinMax(least, most) if least < most => format!("{least}-{most}"),
        MinMaxResult::OneElement(count) | MinMaxResult::MinMax(count, _) => count.to_string(),
    };
    let style = match first.state {
        NodeState::Drained | NodeState::Held => BAD,
        NodeState::WouldDrain | NodeState::Warning => WARNING,
        NodeState::Out | NodeState::Ok => Style::new(),
    };
    table.row(
        style,
        [
            names.next().unwrap_or_default(),
            or(first.risk.map(|risk| format!("{risk:.2}")), NONE),
            first.state.to_string(),
            or(since.map(|it| zone.to_datetime(it).strftime("%F %R")), NONE),
            drains,
            or(first.rma.then_some("yes"), NONE),
            or(first.command, NONE),
            or(why(set), NONE),
        ],
    );
    for more in names {
        table.continuation(style, more);
    }
}

/// The GPU is named only if it is the same one on each node.
fn why(set: &[&NodeLine]) -> Option<String> {
    let shared = |text: fn(&NodeLine) -> Option<&str>| {
        let first = text(set[0])?;
        Some(match set.iter().all(|node| text(node) == Some(first)) {
            true => first.to_owned(),
            false => without_gpus(first),
        })
    };
    let reason = shared(|node| Some(node.reason.as_ref()?.trim_start_matches(PREFIX)))?;
    let also = shared(|node| node.also.as_deref()).map(|text| format!("; also {text}"));
    let behind = set[0].behind().map(|text| format!("; out for \"{text}\""));
    Some([reason].into_iter().chain(also).chain(behind).collect())
}

fn wrapped(hostlist: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for part in hostlist.split_inclusive(',') {
        match lines.last_mut() {
            Some(line) if line.len() + part.len() <= WIDEST_HOSTLIST => line.push_str(part),
            _ => lines.push(part.to_owned()),
        }
    }
    lines
}
