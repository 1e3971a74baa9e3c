//! Sends records to syslog, without ever waiting long for it.

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use syslog::{Facility, Formatter3164, LogFormat, Logger, LoggerBackend, Severity};

use crate::model::{Cause, DIGEST_MARKER, HistoryEntry, Record, printable};

const PATIENCE: Duration = Duration::from_millis(200);

pub struct Syslog(RefCell<Connection>);

enum Connection {
    NotYet(PathBuf),
    Open(Logger<LoggerBackend, Formatter3164>),
    /// A daemon that does not drain its socket gets one chance.
    GivenUp,
}

impl Syslog {
    pub fn new(socket: PathBuf) -> Self {
        Self(RefCell::new(Connection::NotYet(socket)))
    }

    pub fn record(&self, entry: &HistoryEntry) {
        let severity = match &entry.record {
            Record::RunEnded {
                run,
                cause: Cause::None,
            } if run.rejection.is_none() => return,
            Record::Storm { .. } => Severity::LOG_CRIT,
            Record::Held { dry_run: false, .. }
            | Record::RepairEnded {
                failure: Some(_), ..
            } => Severity::LOG_ERR,
            Record::Held { .. }
            | Record::Warned { .. }
            | Record::Drained { .. }
            | Record::Killed { .. } => Severity::LOG_WARNING,
            _ => Severity::LOG_NOTICE,
        };
        let digest = serde_json::to_string(&entry.digest()).unwrap_or_default();
        self.send(
            severity,
            &format!(
                "{}{DIGEST_MARKER}{digest}",
                printable(&entry.record.to_string())
            ),
        );
    }

    pub fn trouble(&self, line: &str) {
        self.send(Severity::LOG_ERR, line);
    }

    fn send(&self, severity: Severity, message: &str) {
        let mut connection = self.0.borrow_mut();
        if let Connection::NotYet(socket) = &*connection {
            *connection = connect(socket).map_or(Connection::GivenUp, Connection::Open);
        }
        if let Connection::Open(logger) = &mut *connection
            && logger
                .formatter
                .format(&mut logger.backend, severity, message)
                .is_err()
        {
            *connection = Connection::GivenUp;
        }
    }
}

fn connect(socket: &PathBuf) -> Option<Logger<LoggerBackend, Formatter3164>> {
    let formatter = Formatter3164 {
        facility: Facility::LOG_DAEMON,
        hostname: None,
        process: "gpuvet".into(),
        pid: std::process::id(),
    };
    let logger = syslog::unix_custom(formatter, socket).ok()?;
    match &logger.backend {
        LoggerBackend::Unix(socket) => socket.set_write_timeout(Some(PATIENCE)).ok()?,
        LoggerBackend::UnixStream(socket) => {
            socket.get_ref().set_write_timeout(Some(PATIENCE)).ok()?
        }
        _ => return None,
    }
    Some(logger)
}
