//! What gpuvet would have done about the incidents in saved logs.

mod json;
mod rows;
mod text;

use itertools::Itertools;
use serde::Serialize;

use super::input::Logs;
use super::logs::SavedIncident;
use crate::model::{Class, counted};

pub struct Scan(pub Logs);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// There were no kernel messages to judge.
    Unknown,
    Healthy,
    Warning,
    Drain,
}

impl Verdict {
    fn of(class: Class) -> Self {
        match class {
            Class::Info | Class::App => Self::Healthy,
            Class::Watch => Self::Warning,
            Class::Reset | Class::Reboot | Class::Service => Self::Drain,
        }
    }
}

impl Scan {
    pub fn verdict(&self) -> Verdict {
        match self.0.incidents.iter().map(SavedIncident::class).max() {
            Some(gravest) => Verdict::of(gravest),
            None if self.0.kernel_logs == 0 => Verdict::Unknown,
            None => Verdict::Healthy,
        }
    }

    /// The cells under [`TITLES`].
    pub fn rows(&self) -> impl Iterator<Item = [String; 6]> + Clone {
        self.0.incidents.iter().flat_map(rows::of)
    }

    pub fn conclusion(&self) -> String {
        match self.0.unread {
            0 => self.findings(),
            unread => format!(
                "{} {} could not be read.",
                self.findings(),
                counted(unread, "file")
            ),
        }
    }

    fn findings(&self) -> String {
        let Logs {
            incidents,
            kernel_logs,
            ..
        } = &self.0;
        let draining = incidents
            .iter()
            .filter(|incident| incident.class() >= Class::Reset);
        let nodes = draining
            .clone()
            .map(|incident| &incident.host)
            .unique()
            .count();
        let total = counted(incidents.len(), "incident");
        match self.verdict() {
            Verdict::Unknown if self.0.unread > 0 => "No kernel messages found.".into(),
            Verdict::Unknown => "No kernel messages found: this is not a kernel log.".into(),
            Verdict::Drain => format!(
                "{total}. gpuvet would have drained {} for {} of them.",
                counted(nodes, "node"),
                draining.count()
            ),
            _ if incidents.is_empty() => {
                format!("No GPU errors in {}.", counted(*kernel_logs, "kernel log"))
            }
            _ => format!("{total}. gpuvet would have drained nothing."),
        }
    }
}
