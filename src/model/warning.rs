//! A warning that still stands, as the notice and the metrics show it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{RunningTime, Symptom};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StandingWarning {
    /// Without its detail, which can name a user's process.
    pub symptom: Symptom,
    pub since: Timestamp,
    pub last_seen: RunningTime,
}
