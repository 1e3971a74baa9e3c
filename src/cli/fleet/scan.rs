//! `gpuvet scan`: the incidents in saved logs.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::checks::xid::INCIDENT_WINDOW;
use crate::cli::output::{BAD, FAINT, GOOD, WARNING};
use crate::cli::{Common, Exit, Outcome};
use crate::reports::fleet::input::Logs;
use crate::reports::fleet::logs::Settings;
use crate::reports::fleet::scan::{Scan, TITLES, Verdict};
use crate::reports::fleet::show::write_columns;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Logs in any usual style, compressed or not; directories of them; or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(args: &Args, common: &Common) -> Outcome {
    let settings = Settings {
        zone: TimeZone::system(),
        overrides: common.options.load()?.xid.class,
        longest_pause: INCIDENT_WINDOW,
    };
    let scan = Scan(Logs::read(&args.files, &settings, Timestamp::MAX)?);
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
    match written
        .and_then(|()| writeln!(out))
        .and_then(|()| out.flush())
    {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

impl fmt::Display for Scan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.0.incidents.is_empty() {
            write_columns(f, &TITLES.map(Into::into), self.rows())?;
            writeln!(f)?;
        }
        for note in &self.0.notes {
            writeln!(f, "{FAINT}{note}{FAINT:#}")?;
        }
        let style = match self.verdict() {
            Verdict::Healthy => GOOD,
            Verdict::Unknown | Verdict::Warning => WARNING,
            Verdict::Drain => BAD,
        };
        writeln!(f, "{style}{}{style:#}", self.conclusion())
    }
}
