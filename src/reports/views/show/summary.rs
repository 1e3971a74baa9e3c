//! The page that a vendor's engineer reads first.

use std::fmt;

use anstyle::Style;
use itertools::Itertools;

use super::layout;
use super::paragraphs::Paragraphs;
use crate::model::{counted, printable};
use crate::reports::style::STRONG;
use crate::reports::table::{NOT_READ, Table, or};
use crate::reports::views::ticket::{Criterion, Fault, Part, Status, Ticket};

/// The verdict, and each GPU that has had a fault.
pub struct Findings<'a>(pub &'a Ticket);

/// The findings, between a heading and a list of all GPUs.
pub struct Summary<'a>(pub &'a Ticket);

/// The rest are in the history.
const MOST_FAULTS_SHOWN: usize = 10;

const CONTENTS: &str = "\
summary.json   This page, with every GPU's criteria
kernel.log     The driver's error lines, without process names and ids
snapshot.json  Every reading; `gpuvet check --from snapshot.json` judges it again
history.jsonl  The node's faults, drains and repairs
";

impl fmt::Display for Findings<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ticket = self.0;
        layout::write_headline(f, &ticket.node, &verdict(ticket))?;
        for part in ticket.gpus.iter().filter(|part| part.is_suspect()) {
            let name = printable(part.name.as_deref().unwrap_or("unknown model"));
            writeln!(f, "\n{STRONG}{}{STRONG:#}, {name}", part.gpu.with_address())?;
            write_part(&mut Paragraphs::new(f), part)?;
        }
        if !ticket.faults.is_empty() || !ticket.missing.is_empty() {
            writeln!(f, "\n{STRONG}The node{STRONG:#}")?;
            let mut page = Paragraphs::new(f);
            page.list("Faults", &faults(&ticket.faults))?;
            page.list("Not included", &ticket.missing)?;
        }
        Ok(())
    }
}

fn verdict(ticket: &Ticket) -> String {
    let qualifying = ticket.gpus.iter().filter_map(|part| {
        let names = part.criteria_met().map(with_standing).join(" and ");
        (!names.is_empty()).then(|| format!("{}: {names}", part.gpu.with_address()))
    });
    let qualifying = qualifying.format("; ").to_string();
    let is_unread = |part: &&Part| part.criteria.iter().any(|it| it.status == Status::NotRead);
    match ticket.gpus.iter().filter(is_unread).count() {
        _ if !qualifying.is_empty() => format!("a replacement criterion is met by {qualifying}"),
        0 if ticket.gpus.is_empty() => "no GPU could be read".into(),
        0 => "no GPU meets a replacement criterion".into(),
        count => format!(
            "no replacement criterion is seen to be met, but not all could be read on {}",
            counted(count, "GPU")
        ),
    }
}

fn with_standing(criterion: &Criterion) -> String {
    if criterion.in_policy {
        criterion.name.to_string()
    } else {
        format!(
            "{}, which is not in NVIDIA's published policy",
            criterion.name
        )
    }
}

fn write_part(page: &mut Paragraphs, part: &Part) -> fmt::Result {
    let uuid = part.gpu.uuid.as_ref().map(|uuid| &uuid.0);
    page.text("Serial", &or(part.serial.as_ref(), NOT_READ))?;
    page.text("Part number", &or(part.part_number.as_ref(), NOT_READ))?;
    page.text("VBIOS", &or(part.vbios.as_ref(), NOT_READ))?;
    page.text("Module id", &or(part.module, NOT_READ))?;
    page.text("UUID", &or(uuid, NOT_READ))?;
    if part.remembered {
        page.text("", "(as the GPU gave them while it still answered)")?;
    }
    let criteria = part.criteria.iter();
    let criteria =
        criteria.map(|it| format!("{}: {} ({})", it.status, with_standing(it), it.detail));
    page.list("Criteria", &criteria.collect_vec())?;
    page.list("Faults", &faults(&part.faults))
}

fn faults(faults: &[Fault]) -> Vec<String> {
    let describe = |fault: &Fault| {
        let outcome = match (&fault.ended, fault.remedy) {
            (Some(why), _) => format!("the hold ended because {why}"),
            (None, Some(remedy)) => format!("remedy {remedy}"),
            (None, None) => "a warning".to_owned(),
        };
        format!("{:.0} {}; {outcome}", fault.time, fault.message)
    };
    let (earlier, latest) = faults.split_at(faults.len().saturating_sub(MOST_FAULTS_SHOWN));
    let earlier = (!earlier.is_empty()).then(|| counted(earlier.len(), "earlier fault"));
    earlier
        .into_iter()
        .chain(latest.iter().map(describe))
        .collect()
}

/// A healthy GPU's criteria are only in the JSON, so this covers those too.
fn write_standing(f: &mut fmt::Formatter, ticket: &Ticket) -> fmt::Result {
    let criteria = ticket.gpus.iter().flat_map(|part| &part.criteria);
    for (in_policy, heading) in [(true, "In"), (false, "Not in")] {
        let listed = criteria.clone().filter(|it| it.in_policy == in_policy);
        let names = listed.map(|it| it.name.to_string()).unique().join(", ");
        if !names.is_empty() {
            writeln!(
                f,
                "{heading} NVIDIA's published replacement policy: {names}."
            )?;
        }
    }
    writeln!(
        f,
        "NVIDIA's Field Diagnostic tool has the last word on a replacement.\n"
    )
}

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ticket = self.0;
        let driver = printable(&or(ticket.driver_version.as_ref(), "not loaded"));
        writeln!(
            f,
            "Taken at {:.0} by gpuvet {}. NVIDIA driver {driver}.\n",
            ticket.taken, ticket.gpuvet_version
        )?;
        writeln!(f, "{}", Findings(ticket))?;
        write_standing(f, ticket)?;

        let header = [
            "GPU",
            "PCI",
            "Module",
            "Serial",
            "Part number",
            "VBIOS",
            "Model",
        ];
        let mut table = Table::new(header);
        for part in &ticket.gpus {
            let cells = [
                part.gpu.to_string(),
                or(part.gpu.pci, NOT_READ),
                or(part.module, NOT_READ),
                or(part.serial.as_ref(), NOT_READ),
                or(part.part_number.as_ref(), NOT_READ),
                or(part.vbios.as_ref(), NOT_READ),
                or(part.name.as_ref(), NOT_READ),
            ];
            table.row(Style::new(), cells);
        }
        write!(f, "{table}\n{CONTENTS}")
    }
}
