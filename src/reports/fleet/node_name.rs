//! A node's name as sources are matched by it. Syslog may add the domain, and Slurm may change the case.

use std::fmt;
use std::net::IpAddr;
use std::ops::Deref;

use compact_str::CompactString;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeName(CompactString);

impl NodeName {
    pub fn of(host: &str) -> Self {
        let mut name = CompactString::new(without_domain(host));
        name.make_ascii_lowercase();
        Self(name)
    }

    /// For the machine that a file came from, when its lines name none. No real node matches it.
    pub fn unknown_in(file: &str) -> Self {
        Self(format!("({file})").into())
    }
}

fn without_domain(host: &str) -> &str {
    match host.split_once('.') {
        Some((short, _)) if host.parse::<IpAddr>().is_err() => short,
        _ => host,
    }
}

impl Deref for NodeName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
