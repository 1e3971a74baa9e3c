//! What the site's own checks have said.

use serde::{Deserialize, Serialize};

use super::Uptime;

/// One run of one site check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SiteReport {
    pub name: String,
    /// By `CLOCK_BOOTTIME`. It orders the runs of hooks that overlap.
    pub began: Uptime,
    /// The exit status, or why there is none.
    pub status: Result<i32, String>,
    pub first_line: String,
}

/// The latest run of a site check that reached a verdict in this boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KnownSiteCheck {
    pub began: Uptime,
    pub warns: bool,
}
