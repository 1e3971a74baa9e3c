//! `gpuvet explain`: each error's meaning, and the advice for it.

use std::fmt;

use anstyle::Style;
use itertools::Itertools;
use serde::Serialize;

use super::layout::write_each;
use super::paragraphs::Paragraphs;
use crate::reports::style::{BAD, GOOD, STRONG, WARNING};
use crate::reports::views::explain::{Explanation, Fault};

#[derive(Serialize)]
pub struct Explanations {
    pub explanations: Vec<Explanation>,
}

impl fmt::Display for Explanations {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let all = &self.explanations;
        match all.len() {
            0 => {
                writeln!(f, "This text has no GPU error that gpuvet knows.")?;
                writeln!(
                    f,
                    "For a file, use --from FILE. For a job, `gpuvet job JOBID` says whether a GPU failed."
                )?;
            }
            1 => {}
            count => writeln!(f, "{count} errors, with the likeliest cause first.\n")?,
        }
        let places = all.iter().enumerate().collect_vec();
        write_each(f, &places, |f, &(place, explanation)| {
            let is_alike = |earlier: &&Explanation| earlier.meaning == explanation.meaning;
            write_one(f, explanation, all[..place].iter().find(is_alike))
        })
    }
}

/// The advice that an earlier error of the same family got is not repeated.
fn write_one(
    f: &mut fmt::Formatter,
    explanation: &Explanation,
    relative: Option<&Explanation>,
) -> fmt::Result {
    let (verdict, style) = verdict(explanation.fault);
    let title = &explanation.title;
    writeln!(
        f,
        "{STRONG}{title}{STRONG:#}  {style}({verdict}){style:#}\n"
    )?;

    let mut page = Paragraphs::new(f);
    if let Some(relative) = relative {
        page.text("Meaning", &format!("As for \"{}\", above.", relative.title))?;
        return page.text("gpuvet", &explanation.gpuvet);
    }
    page.text("Meaning", &explanation.meaning)?;
    page.text("Whose fault", &explanation.whose)?;
    let xids = explanation.look_for.iter();
    let xids = xids.map(|xid| format!("Xid {} ({})", xid.code, xid.summary));
    page.text("In dmesg", &xids.format(", ").to_string())?;
    page.text("gpuvet", &explanation.gpuvet)?;
    page.list("Try", explanation.for_anybody)?;
    page.list("Administrator", explanation.for_administrator)?;
    page.list("Does not help", explanation.does_not_help)
}

fn verdict(fault: Fault) -> (&'static str, Style) {
    match fault {
        Fault::Hardware => ("usually the hardware", BAD),
        Fault::Setup => ("usually the node's software", WARNING),
        Fault::Program => ("usually the program", WARNING),
        Fault::Either => ("the program or the node", WARNING),
        Fault::Nobody => ("no fault by itself", GOOD),
    }
}
