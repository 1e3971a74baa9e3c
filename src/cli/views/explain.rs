//! `gpuvet explain`: what an error means, and what to do about it.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use indicatif::ProgressBar;

use crate::cli::output::warn;
use crate::cli::{Common, Exit, Outcome};
use crate::reports::fleet::input::files;
use crate::reports::views::explain::explain;
use crate::reports::views::show::Explanations;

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
