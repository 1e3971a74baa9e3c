//! What a node remembers of the notices that it has put in its record in Slurm.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::RunningTime;

/// A free text in a node's record, which gpuvet shares with the site.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
pub enum NodeField {
    Comment,
    Extra,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Published {
    /// The fields that may have a notice of ours. Each is saved before it is written, since a command
    /// that times out may still take effect.
    pub fields: BTreeMap<NodeField, Publication>,
}

impl Published {
    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Publication {
    Standing,
    /// A controller that restarts can still bring it back.
    Withdrawn(RunningTime),
}
