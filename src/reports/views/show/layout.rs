//! The look that the views share. Snapshots come from elsewhere, so all text is made printable here.

use std::fmt::{self, Display};

use anstyle::Style;
use itertools::Itertools;

use crate::model::{fold_hostnames, printable};
use crate::reports::style::{BAD, STRONG, WARNING};
use crate::reports::views::{NodeReport, Note, Severity};

pub fn style(severity: Option<Severity>) -> Style {
    match severity {
        Some(Severity::Drain) => BAD,
        Some(Severity::Warning) => WARNING,
        None => Style::new(),
    }
}

/// Sorts things into sets that look alike, in order of first appearance.
pub fn alike<T, Look: PartialEq>(
    things: impl IntoIterator<Item = T>,
    look: impl Fn(&T) -> Look,
) -> Vec<Vec<T>> {
    let mut sets: Vec<(Look, Vec<T>)> = Vec::new();
    for thing in things {
        let its_look = look(&thing);
        match sets.iter_mut().find(|(look, _)| *look == its_look) {
            Some((_, set)) => set.push(thing),
            None => sets.push((its_look, vec![thing])),
        }
    }
    sets.into_iter().map(|(_, set)| set).collect()
}

/// "n[1-3,7]".
pub fn hostlist<G>(nodes: &[&NodeReport<G>]) -> String {
    fold_hostnames(nodes.iter().map(|node| node.node.as_str()))
}

/// "0-3,8".
pub fn ranges(numbers: &[u8]) -> String {
    let runs = numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b));
    runs.map(|run| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => run.iter().join(","),
    })
    .join(",")
}

/// "8 x NVIDIA H100 80GB HBM3", or the like for any list of things.
pub fn tally(things: impl Iterator<Item = impl Display>) -> String {
    let counts = things.map(|thing| thing.to_string()).sorted();
    let counts = counts.dedup_with_count();
    counts
        .map(|(count, thing)| format!("{count} x {thing}"))
        .join(", ")
}

/// What to say of a node in place of a table, if it has no GPU to list.
pub fn why_empty<G>(node: &NodeReport<G>) -> Option<String> {
    match &node.not_read {
        Some(why) => Some(format!("not read: {why}")),
        None => node.gpus.is_empty().then(|| "no NVIDIA GPU found".into()),
    }
}

pub fn write_headline(f: &mut fmt::Formatter, name: &str, summary: &str) -> fmt::Result {
    let (name, summary) = (printable(name), printable(summary));
    writeln!(f, "{STRONG}{name}{STRONG:#}: {summary}")
}

/// The checks' findings, as a paragraph. Among several nodes each line names its own.
pub fn write_notes<G>(f: &mut fmt::Formatter, nodes: &[NodeReport<G>]) -> fmt::Result {
    if nodes.iter().any(|node| !node.notes.is_empty()) {
        writeln!(f)?;
    }
    for node in nodes {
        let name = match nodes {
            [_] => String::new(),
            _ => format!("{}: ", printable(&node.node)),
        };
        for Note {
            severity, message, ..
        } in &node.notes
        {
            let word = match severity {
                Severity::Drain => "FAIL",
                Severity::Warning => "warn",
            };
            let style = style(Some(*severity));
            writeln!(f, "{style}{word}{style:#}  {name}{}", printable(message))?;
        }
    }
    Ok(())
}

/// Writes each item, with an empty line between them.
pub fn write_each<T>(
    f: &mut fmt::Formatter,
    items: &[T],
    write: impl Fn(&mut fmt::Formatter, &T) -> fmt::Result,
) -> fmt::Result {
    for (place, item) in items.iter().enumerate() {
        if place > 0 {
            writeln!(f)?;
        }
        write(f, item)?;
    }
    Ok(())
}
