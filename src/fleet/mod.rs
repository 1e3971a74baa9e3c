//! Saved logs and accounting records of many nodes, and the statistics over them. Pure.

pub mod accounting;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
pub mod logs;
mod span;
pub mod study;

use crate::model::EventName;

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

/// A node's name as sources are matched by it. Syslog may add the domain, and Slurm may change the case.
pub fn node_name(host: &str) -> String {
    without_domain(host).to_lowercase()
}

fn without_domain(host: &str) -> &str {
    match host.split_once('.') {
        Some((short, _)) if host.parse::<std::net::IpAddr>().is_err() => short,
        _ => host,
    }
}
