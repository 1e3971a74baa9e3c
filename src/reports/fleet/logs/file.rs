//! How a log is read, and what comes of it.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::tz::TimeZone;

use super::burst::{Burst, Host};
use super::entry::Entry;
use super::tally::Tally;
use crate::model::{ClassOverrides, PciAddress};
use crate::reports::fleet::{NodeName, Span};

#[derive(Clone, Debug)]
pub struct Settings {
    pub zone: TimeZone,
    pub overrides: ClassOverrides,
    /// Repeats further apart than this stay apart.
    pub longest_pause: Duration,
}

/// All that one file held.
#[derive(Debug, Default)]
pub struct LogFile {
    pub bursts: Vec<Burst>,
    pub entries: Vec<Entry>,
    /// Those that the driver's lines name, errors or not.
    pub hosts: BTreeSet<NodeName>,
    /// A PCIe or IOMMU error among `bursts` counts only if a file of its machine has its device here.
    pub gpus: Vec<(Host, PciAddress)>,
    pub has_kernel_lines: bool,
    /// From its first dated line to its last, errors or not.
    pub span: Span,
    pub tally: Tally,
}
