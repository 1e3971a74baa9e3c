//! `gpuvet generate`: manual pages and shell completions, from the definitions that `--help` prints.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::cli::{Cli, Exit, Outcome};
use crate::hooks::{Hook, step};

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/gpuvet"),
    (Shell::Fish, "fish/vendor_completions.d/gpuvet.fish"),
    (Shell::Zsh, "zsh/site-functions/_gpuvet"),
];

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// A directory laid out like /usr/share
    share: PathBuf,
}

pub fn run(Arguments { share }: &Arguments) -> Outcome {
    write_all(share).with_context(|| format!("cannot write below {}", share.display()))?;
    Ok(Exit::Success)
}

fn write_all(share: &Path) -> io::Result<()> {
    let mut gpuvet = public_commands();
    for (shell, path) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut gpuvet, "gpuvet", &mut script);
        write(&share.join(path), &script)?;
    }

    write_pages(&gpuvet, "1", share)?;
    let mut step = step::Program::command().disable_help_subcommand(true);
    // Building it gives its subcommand's page the program's name.
    step.build();
    write_pages(&step, "8", share)?;
    [Hook::Prolog, Hook::Epilog, Hook::HealthCheck]
        .into_iter()
        .try_for_each(|hook| write_pages(&hook.command(), "8", share))
}

/// Hiding a subcommand keeps it out of `--help`, but not out of the completions.
fn public_commands() -> Command {
    let whole = Cli::command();
    let public = whole.get_subcommands().filter(|each| !each.is_hide_set());
    let mut gpuvet = Command::new("gpuvet")
        .version(env!("CARGO_PKG_VERSION"))
        .about(whole.get_about().cloned().unwrap_or_default())
        .args(whole.get_arguments())
        .subcommands(public)
        .subcommand_required(true)
        .disable_help_subcommand(true);
    gpuvet.build();
    gpuvet
}

fn write_pages(command: &Command, section: &str, share: &Path) -> io::Result<()> {
    let page = Man::new(command.clone())
        .section(section)
        .source(concat!("gpuvet ", env!("CARGO_PKG_VERSION")));
    let mut roff = Vec::new();
    page.render(&mut roff)?;
    let dir = share.join(format!("man/man{section}"));
    write(&dir.join(page.get_filename()), &roff)?;

    command
        .get_subcommands()
        .try_for_each(|subcommand| write_pages(subcommand, section, share))
}

fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, contents)
}
