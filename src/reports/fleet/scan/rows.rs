//! An incident as rows of a table.

use itertools::Itertools;

use crate::model::{Class, printable};
use crate::reports::fleet::logs::{Clock, Line, SavedIncident};
use crate::reports::fleet::short_name;
use crate::reports::style::local_time;

pub const TITLES: [&str; 6] = [
    "When",
    "Host",
    "GPU",
    "Root cause",
    "What followed",
    "gpuvet would",
];

/// A row for the incident, and one under it for each further GPU that needs repair.
pub fn of(incident: &SavedIncident) -> Vec<[String; 6]> {
    let root = incident.root();
    let others = incident.culprits.iter().skip(1);
    let others: Vec<&Line> = others
        .filter(|culprit| culprit.class >= Class::Reset)
        .map(|culprit| &incident.lines[culprit.line])
        .filter(|line| line.gpu.is_some())
        .collect();

    let has_a_row = |line: &&Line| {
        others
            .iter()
            .chain([&root])
            .any(|row| std::ptr::eq(*row, *line))
    };
    let rest = incident.lines.iter().filter(|line| !has_a_row(line));
    let rest = rest.into_group_map_by(|line| line.name).into_values();
    let rest = rest
        .sorted_by_key(|lines| (lines[0].runs[0], lines[0].name))
        .map(|lines| {
            let count = lines.iter().map(|line| line.count).sum();
            format!("{}{}", short_name(lines[0].name), times(count))
        });

    let gpu = |line: &Line| {
        line.gpu
            .as_ref()
            .and(line.pci)
            .map_or("-".into(), |pci| pci.to_string())
    };
    let mut rows = vec![[
        when(incident),
        printable(&incident.host.node()),
        gpu(root),
        describe(root),
        rest.format(", ").to_string(),
        action(incident.class()),
    ]];
    let blank = String::new;
    rows.extend(others.iter().map(|line| {
        [
            blank(),
            blank(),
            gpu(line),
            describe(line),
            blank(),
            blank(),
        ]
    }));
    rows
}

fn when(incident: &SavedIncident) -> String {
    match (incident.clock, incident.clock.timestamp(incident.began)) {
        (_, Some(time)) => local_time(time),
        (Clock::Uptime { .. }, _) => format!("boot + {} s", incident.began.whole_seconds()),
        _ => "no time".into(),
    }
}

fn describe(line: &Line) -> String {
    let number = line.name.code.map(|_| format!("{} ", line.name));
    format!(
        "{}{}{}",
        number.unwrap_or_default(),
        line.summary,
        times(line.count)
    )
}

fn times(count: u64) -> String {
    if count > 1 {
        format!(" (x{count})")
    } else {
        String::new()
    }
}

fn action(class: Class) -> String {
    match class {
        Class::Info => "do nothing".into(),
        Class::App => "blame the program".into(),
        Class::Watch => "warn".into(),
        remedy => format!("drain for {remedy}"),
    }
}
