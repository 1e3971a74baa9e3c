//! gpuvet's own records, from a node's history or from syslog.

use crate::model::{DIGEST_MARKER, Digest, HistoryEntry, Record};

pub const HISTORY_OPENING: &str = r#"{"version":"#;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub digest: Digest,
    /// Which run of its job a history entry tells of. Syslog does not say.
    pub restarts: Option<u32>,
    /// Of a hold: "Xid 79 GPU3 fell off the bus (0000:4c:00)".
    pub headline: Option<String>,
}

impl Entry {
    /// The state file, which lies beside the history, opens with a version too.
    pub fn is_in_history_line(line: &str) -> bool {
        let rest = line
            .strip_prefix(HISTORY_OPENING)
            .and_then(|rest| rest.split_once(','));
        rest.is_some_and(|(_, rest)| rest.starts_with(r#""time":"#))
    }

    pub fn from_history(line: &str) -> Option<Self> {
        let entry: HistoryEntry = serde_json::from_str(line).ok()?;
        let restarts = match &entry.record {
            Record::RunEnded { run, .. } => Some(run.restarts),
            _ => None,
        };
        let headline = match &entry.record {
            Record::Held { hold, .. } => Some(hold.symptom.headline()),
            _ => None,
        };
        Some(Self {
            headline,
            digest: entry.digest(),
            restarts,
        })
    }

    /// Whether the line has a digest, and gpuvet's tag comes before any other program's.
    pub fn is_in_syslog_line(line: &str) -> bool {
        let is_a_tag =
            |word: &&str| word.ends_with("]:") || ["gpuvet", "gpuvet:", "kernel:"].contains(word);
        let tag = || line.split(' ').find(is_a_tag);
        line.contains(DIGEST_MARKER) && tag().is_some_and(|tag| tag.starts_with("gpuvet"))
    }

    pub fn from_syslog(message: &str) -> Option<Self> {
        let (words, json) = message.rsplit_once(DIGEST_MARKER)?;
        let digest = serde_json::from_str(json).ok()?;
        let hold = words
            .split_once("hold: ")
            .or(words.split_once("hold (dry run): "));
        let headline = hold.and_then(|(_, hold)| hold.split_once(", remedy "));
        Some(Self {
            headline: headline.map(|(headline, _)| headline.into()),
            digest,
            restarts: None,
        })
    }
}
