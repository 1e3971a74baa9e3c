//! `gpuvet bundle`: one archive for a vendor's ticket.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

use crate::cli::{Common, Exit, Node, Outcome, history, output, snapshot};
use crate::host::KmsgReader;
use crate::model::{Cursor, KernelLog, Moment, State, printable};
use crate::reports::style::STRONG;
use crate::reports::views::show::{Findings, Summary};
use crate::reports::views::ticket::{Dossier, Ticket};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// A new file, a directory, or - for standard output [default: gpuvet-NODE-TIME.tar.gz]
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
}

#[derive(Serialize)]
struct Written {
    archive: String,
    #[serde(flatten)]
    ticket: Ticket,
}

pub fn run(arguments: &Arguments, common: &Common) -> Outcome {
    let dossier = gather(&common.node()?)?;
    let ticket = Ticket::new(&dossier);
    let has_news = !ticket.faults.is_empty() || !ticket.missing.is_empty();
    ensure!(
        !ticket.gpus.is_empty() || has_news,
        "{} has no NVIDIA GPU, so there is nothing to bundle",
        printable(&ticket.node)
    );

    let name = name(&ticket);
    let archive = pack(&name, &ticket, &dossier)?;
    let file_name = PathBuf::from(name + ".tar.gz");
    let path = match &arguments.output {
        Some(path) if path.is_dir() => path.join(file_name),
        Some(path) => path.clone(),
        None => file_name,
    };
    if path == Path::new("-") {
        ensure!(
            !io::stdout().is_terminal(),
            "an archive is not for a terminal; redirect it to a file"
        );
        io::stdout().write_all(&archive)?;
        io::stdout().flush()?;
    } else {
        let shown = printable(&path.to_string_lossy());
        save(&path, &archive).with_context(|| format!("cannot write {shown}"))?;
        common.output.show(&Written {
            archive: path.to_string_lossy().into_owned(),
            ticket,
        })?;
    }
    if let Some(why) = &dossier.log.unreadable {
        bail!("the archive is incomplete: {why}");
    }
    Ok(Exit::Success)
}

fn gather(node: &Node) -> anyhow::Result<Dossier> {
    let snapshot = snapshot::take(node)?;
    let log = whole_log(node, &snapshot.observation.now);
    Ok(Dossier::new(snapshot, history::read(node, false)?, log))
}

/// With a cursor at the boot's first record, what the ring has lost is sought in the journal.
fn whole_log(node: &Node, now: &Moment) -> KernelLog {
    let cursor = Cursor {
        boot: now.boot.clone(),
        ..Cursor::default()
    };
    let at_boot = State {
        cursor: Some(cursor),
        ..State::default()
    };
    let mut log = KmsgReader::open(&node.config.paths, &at_boot, now);
    log.catch_up();
    log.hand_over(&at_boot, Duration::ZERO)
}

fn name(ticket: &Ticket) -> String {
    let is_odd = |character: char| !character.is_ascii_alphanumeric() && character != '-';
    let time = ticket.taken.strftime("%Y%m%dT%H%M%SZ");
    format!("gpuvet-{}-{time}", ticket.node.replace(is_odd, "_"))
}

fn pack(directory: &str, ticket: &Ticket, dossier: &Dossier) -> anyhow::Result<Vec<u8>> {
    let mut history = String::new();
    for entry in &dossier.history {
        history += &(serde_json::to_string(entry)? + "\n");
    }
    let summary = Summary(ticket).to_string();
    let files = [
        (
            "summary.txt",
            anstream::adapter::strip_str(&summary).to_string(),
        ),
        ("summary.json", output::to_json(ticket)?),
        ("kernel.log", dossier.kernel_log()),
        ("snapshot.json", output::to_json(&dossier.snapshot)?),
        ("history.jsonl", history),
    ];

    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (name, contents) in files {
        // A fresh header, since one taken from a file would name its owner.
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(ticket.taken.as_second().try_into().unwrap_or_default());
        archive.append_data(
            &mut header,
            format!("{directory}/{name}"),
            contents.as_bytes(),
        )?;
    }
    Ok(archive.into_inner()?.finish()?)
}

/// Root may be writing into /tmp, so this follows no link and replaces nothing.
fn save(path: &Path, archive: &[u8]) -> io::Result<()> {
    let written = File::create_new(path)?.write_all(archive);
    written.inspect_err(|_| drop(fs::remove_file(path)))
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", Findings(&self.ticket))?;
        let archive = printable(&self.archive);
        writeln!(
            f,
            "Wrote {STRONG}{archive}{STRONG:#}. It names no user, job or process."
        )
    }
}
