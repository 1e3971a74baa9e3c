//! Prints a command's answer, for people or as JSON.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;

use crate::model::SCHEMA;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Output {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Serialize)]
struct Versioned<'a, T> {
    schema: u32,
    #[serde(flatten)]
    answer: &'a T,
}

impl Output {
    /// `answer` displays as whole lines. Its colours are dropped unless they go to a terminal.
    pub fn show(self, answer: &(impl Serialize + Display)) -> io::Result<()> {
        if self.json {
            return print_json(answer);
        }
        ignoring_a_closed_pipe(write!(anstream::stdout(), "{answer}"))
    }
}

pub fn print_json(answer: &impl Serialize) -> io::Result<()> {
    ignoring_a_closed_pipe(io::stdout().write_all(to_json(answer)?.as_bytes()))
}

pub fn to_json(answer: &impl Serialize) -> serde_json::Result<String> {
    let json = serde_json::to_string_pretty(&Versioned {
        schema: SCHEMA,
        answer,
    })?;
    Ok(json + "\n")
}

/// `gpuvet history | head` is no error.
pub fn ignoring_a_closed_pipe(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

pub fn warn(message: impl Display) {
    let _ = writeln!(io::stderr(), "gpuvet: {message}");
}
