//! `gpuvet scan`: the incidents in saved logs.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::checks::xid::INCIDENT_WINDOW;
use crate::cli::output::ignoring_a_closed_pipe;
use crate::cli::{Common, Exit, Outcome};
use crate::reports::fleet::input::Logs;
use crate::reports::fleet::logs::Settings;
use crate::reports::fleet::scan::{Scan, Verdict};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Logs in any usual style, compressed or not; directories of them; or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Outcome {
    let settings = Settings {
        zone: TimeZone::system(),
        overrides: common.options.load()?.xid.class,
        longest_pause: INCIDENT_WINDOW,
    };
    let scan = Scan(Logs::read(&arguments.files, &settings, Timestamp::MAX)?);
    if common.output.json {
        stream_json(&scan)?;
    } else {
        common.output.show(&scan)?;
    }
    Ok(match scan.verdict() {
        Verdict::Drain => Exit::Fault,
        _ => Exit::Success,
    })
}

/// The whole text can be several times the size of the incidents, so it is never held.
fn stream_json(scan: &Scan) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let written = serde_json::to_writer_pretty(&mut out, scan).map_err(io::Error::from);
    ignoring_a_closed_pipe(
        written
            .and_then(|()| writeln!(out))
            .and_then(|()| out.flush()),
    )
}
