//! The site's settings that bear on a verdict. A snapshot carries them, so it is judged alike anywhere.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Check, Remedy};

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
}
