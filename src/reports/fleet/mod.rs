//! Saved logs and accounting records of many nodes, and the statistics over them.

pub mod accounting;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
pub mod input;
pub mod logs;
mod node_name;
mod report;
pub mod risk;
pub mod scan;
pub mod show;
mod span;
pub mod spares;
pub mod study;

use regex::Regex;

use crate::model::EventName;

pub use node_name::NodeName;
pub use report::Report;
pub use span::Span;

/// Longer lines are refused, so that no input can make us hold a whole file in memory.
pub const LONGEST_LINE: usize = 1 << 20;

/// "Xid 79", or for a fault with no number, its kind.
pub fn short_name(name: EventName) -> String {
    match name.code {
        Some(_) => name.to_string(),
        None => name.kind.to_string(),
    }
}

pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}
