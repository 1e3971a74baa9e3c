//! An entry of `[checks.site]`.

use std::time::Duration;

use serde::Deserialize;

use super::{CommandLine, values};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SiteCheck {
    /// An entry of `[[nodes]]` may change the other keys alone, so a missing command is noticed only
    /// once the overrides have been applied.
    pub command: Option<CommandLine>,
    #[serde(deserialize_with = "values::deadline")]
    pub timeout: Duration,
    #[serde(deserialize_with = "values::words")]
    pub when: Vec<HookName>,
}

impl Default for SiteCheck {
    fn default() -> Self {
        Self {
            command: None,
            timeout: Duration::from_secs(10),
            when: vec![HookName::Prolog, HookName::Epilog, HookName::Healthcheck],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookName {
    Prolog,
    Epilog,
    Healthcheck,
}

impl SiteCheck {
    /// `when = []` is how an entry of `[[nodes]]` switches a check off.
    pub fn is_on(&self) -> bool {
        !self.when.is_empty()
    }
}
