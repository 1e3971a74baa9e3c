//! The entries that `journalctl -o json` and its relatives print.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Deserialize;

use super::prefix::Prefix;
use super::stamp::Stamp;
use crate::checks::xid::JournalText;
use crate::reports::fleet::LONGEST_LINE;

#[derive(Deserialize)]
pub struct JournalEntry {
    #[serde(rename = "MESSAGE")]
    message: JournalText,
    #[serde(rename = "__REALTIME_TIMESTAMP")]
    received: Option<String>,
    #[serde(rename = "_HOSTNAME")]
    host: Option<String>,
    #[serde(rename = "_TRANSPORT")]
    transport: Option<String>,
    #[serde(rename = "SYSLOG_IDENTIFIER")]
    tag: Option<String>,
}

impl JournalEntry {
    /// `-o json-seq` and `-o json-sse` put a mark before each entry.
    pub fn parse(line: &str) -> Option<Self> {
        let json = line.trim_start_matches('\x1e').trim_start_matches("data: ");
        json.starts_with('{')
            .then(|| serde_json::from_str(json.trim_end_matches(',')).ok())?
    }

    pub fn message(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.message.as_bytes())
    }

    /// Entries saved with `--output-fields` may not say where they came from.
    pub fn may_be_the_kernels(&self) -> bool {
        let mut origins = self.transport.iter().chain(&self.tag).peekable();
        origins.peek().is_none() || origins.any(|origin| origin == "kernel")
    }

    pub fn is_gpuvets(&self) -> bool {
        self.tag.as_deref() == Some("gpuvet")
    }

    pub fn prefix(&self) -> Prefix {
        let micros = self.received.as_ref().and_then(|text| text.parse().ok());
        let received = micros.and_then(|micros| Timestamp::from_microsecond(micros).ok());
        Prefix {
            stamp: received.map(Stamp::Exact),
            host: self.host.clone(),
            ..Prefix::default()
        }
    }
}

/// Puts each entry of `-o json-pretty`, or of jq's output, back on one line.
#[derive(Default)]
pub struct PrettyJournal {
    unfinished: Vec<u8>,
}

impl PrettyJournal {
    pub fn if_it_opens(file: &[u8]) -> Option<Self> {
        let first = lines(file).next()?;
        matches!(first, b"{" | b"[").then(Self::default)
    }

    /// Returns the entries that `block` completes.
    pub fn compact(&mut self, block: &[u8]) -> Vec<u8> {
        let mut entries = Vec::new();
        for line in lines(block) {
            if line == b"{" {
                self.end_line(&mut entries);
            }
            self.unfinished.extend(line);
            if line.starts_with(b"}") || self.unfinished.len() > LONGEST_LINE {
                self.end_line(&mut entries);
            }
        }
        entries
    }

    pub fn leftover(self) -> Vec<u8> {
        self.unfinished
    }

    fn end_line(&mut self, entries: &mut Vec<u8>) {
        if !self.unfinished.is_empty() {
            entries.append(&mut self.unfinished);
            entries.push(b'\n');
        }
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    lines.filter(|line| !line.is_empty())
}
