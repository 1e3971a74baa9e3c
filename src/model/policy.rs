//! The site's settings that bear on a verdict. A snapshot carries them, so it is judged alike anywhere.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Check, ExpectedSettings, Leftover, OnLeftover, Remedy};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    #[default]
    Enforce,
    DryRun,
}

/// What to do about a logged error, from least to most.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Class {
    Info,
    /// Programs cause it, so it must never drain.
    App,
    /// It could be either side's fault, so it only warns.
    Watch,
    Reset,
    Reboot,
    Service,
}

impl Class {
    pub fn remedy(self) -> Option<Remedy> {
        match self {
            Self::Info | Self::App | Self::Watch => None,
            Self::Reset => Some(Remedy::Reset),
            Self::Reboot => Some(Remedy::Reboot),
            Self::Service => Some(Remedy::Service),
        }
    }
}

/// The site's own classes, by Xid or SXid number. The two ranges do not overlap.
pub type ClassOverrides = BTreeMap<u32, Class>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    pub gpus: Option<usize>,
    /// Working links on each GPU.
    pub nvlinks: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub mode: Mode,
    pub disabled: Vec<Check>,
    pub expect: Expect,
    pub boot_grace: Duration,
    pub lookback: Duration,
    pub classes: ClassOverrides,
    #[serde(default)]
    pub drain_on: Vec<Check>,
    #[serde(default)]
    pub settings: ExpectedSettings,
    #[serde(default)]
    pub leftover: OnLeftover,
    /// The names of those that are switched on.
    #[serde(default)]
    pub site_checks: Vec<String>,
}

impl Policy {
    /// Whether this process drains the node, once it is sure to be left over.
    pub fn drains_for(&self, left: &Leftover) -> bool {
        let drains_on_warnings = self.drain_on.contains(&Check::Processes);
        self.leftover == OnLeftover::Drain || drains_on_warnings && !self.kills(left)
    }

    /// Whether it would get more than a warning.
    pub fn acts_on(&self, left: &Leftover) -> bool {
        self.kills(left) || self.drains_for(left)
    }

    fn kills(&self, left: &Leftover) -> bool {
        self.leftover == OnLeftover::Kill && left.killable().is_some()
    }
}
