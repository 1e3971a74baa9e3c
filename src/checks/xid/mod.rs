//! From kernel log text to messages, and from messages to incidents. Pure.

pub mod catalog;
mod classify;
#[cfg(test)]
mod documented;
mod incident;
mod journal_text;
mod parse;
mod patterns;
mod reader;
mod record;
mod registers;
mod thinning;
mod trace;

pub use classify::{Assessment, GpuTraits, assess, recovery_class};
pub use incident::{
    Assessed, Culprit, INCIDENT_WINDOW, Incident, Novelty, incidents, incidents_after,
};
pub use journal_text::JournalText;
pub use parse::{continues_an_sxid, parse_message};
pub use patterns::markers;
pub use reader::{Device, LineReader};
pub use record::KmsgRecord;
pub use thinning::thin_out;
