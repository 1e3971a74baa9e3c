//! `gpuvet explain`: what an error means, and what to do about it.

use std::fmt;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anstyle::Style;
use anyhow::{Context, ensure};
use indicatif::ProgressBar;
use itertools::Itertools;
use serde::Serialize;

use super::layout::{warn, write_each};
use super::paragraphs::Paragraphs;
use crate::cli::output::{BAD, GOOD, STRONG, WARNING};
use crate::cli::{Common, Exit, Outcome};
use crate::reports::fleet::input::files;
use crate::reports::views::explain::{Explanation, Fault, explain};

const MOST_BYTES: usize = 16 << 20;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// An Xid or SXid number, or an error's text [default: standard input]
    #[arg(value_name = "ERROR")]
    words: Vec<String>,
    /// Explain the errors in a file, such as a job's output
    #[arg(long, value_name = "FILE", conflicts_with = "words")]
    from: Option<PathBuf>,
}

#[derive(Serialize)]
struct Explanations {
    explanations: Vec<Explanation>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Outcome {
    let policy = common.options.load_if_permitted()?.policy();
    let typed = arguments.words.join(" ");
    let text = match (&arguments.from, typed.as_str()) {
        (Some(path), _) => read(path.clone())?,
        (None, "" | "-") => {
            if io::stdin().is_terminal() {
                warn("paste the error, then press Enter and Ctrl-D");
            }
            read("-".into())?
        }
        (None, _) => typed,
    };
    ensure!(
        !text.trim().is_empty(),
        "nothing to explain: give an Xid number or an error's text"
    );
    let explanations = explain(&text, &policy.classes);
    common.output.show(&Explanations { explanations })?;
    Ok(Exit::Success)
}

fn read(path: PathBuf) -> anyhow::Result<String> {
    let mut text = String::new();
    for input in files::list(&[path])? {
        let name = || input.name.clone();
        let mut blocks = input.open(&ProgressBar::hidden()).with_context(name)?;
        while let Some(block) = blocks.next().with_context(name)? {
            text += &String::from_utf8_lossy(block);
            ensure!(
                text.len() <= MOST_BYTES,
                "{}: more than 16 MiB; give only its end, or use `gpuvet scan` for a kernel log",
                input.name
            );
        }
        text.push('\n');
    }
    Ok(text)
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
