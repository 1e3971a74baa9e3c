//! What there is to say about each family of errors, built in from the two tables beside this file.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::checks::xid::{Assessment, catalog};
use crate::model::{Blame, Class, EventKind, EventName};

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Topic {
    pub title: String,
    /// The Xids and SXids that it explains.
    #[serde(default)]
    codes: Vec<u32>,
    /// The CUDA errors that it explains, by name and number.
    #[serde(default)]
    pub cuda: BTreeMap<String, u32>,
    /// What programs print for it. `...` stands for a few words of any kind.
    #[serde(default)]
    pub phrases: Vec<String>,
    /// The keys of vaguer topics, whose phrases do not count where they stand beside this one's.
    #[serde(default)]
    pub narrows: Vec<String>,
    #[serde(default)]
    pub role: Role,
    /// The Xids that the kernel log shows when a program prints this.
    #[serde(default)]
    pub look_for: Vec<u32>,
    pub fault: Fault,
    pub meaning: String,
    pub whose: String,
    /// What gpuvet does when a program prints this. For an Xid, its class says.
    #[serde(default)]
    pub gpuvet: String,
    /// What a user can do without root.
    #[serde(default, rename = "try")]
    pub remedies: Vec<String>,
    #[serde(default)]
    pub administrator: Vec<String>,
    #[serde(default)]
    pub futile: Vec<String>,
}

/// How an error usually stands to the others of a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// It only passes on another error, so it is not worth explaining beside that one.
    Wrapper,
    /// It comes of an error elsewhere.
    Echo,
    #[default]
    Cause,
}

/// Whose fault an error usually is, from least to most likely to explain the errors around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    Nobody,
    Either,
    Program,
    Setup,
    Hardware,
}

pub static TOPICS: LazyLock<BTreeMap<String, Topic>> = LazyLock::new(|| {
    let text = concat!(include_str!("logged.toml"), include_str!("printed.toml"));
    toml::from_str(text).expect("the built-in topics are valid")
});

impl Topic {
    /// The topic of a logged error. Its text can make it harmless, or a mere echo.
    pub fn of_logged(name: EventName, assessment: &Assessment) -> &'static Self {
        let listed = match name.code {
            Some(code) if is_in_catalog(name) => {
                TOPICS.values().find(|topic| topic.codes.contains(&code))
            }
            _ => None,
        };
        let key = match (listed, assessment.class, name.kind) {
            (Some(topic), ..) if topic.fault == Fault::Nobody => return topic,
            (_, Class::Info, _) => "notice",
            _ if assessment.blame == Some(Blame::Echo) && name.xid() == Some(145) => "peer-access",
            (Some(topic), ..) => return topic,
            (_, Class::Watch, EventKind::Xid | EventKind::Sxid) if !is_in_catalog(name) => {
                "unknown"
            }
            (_, _, EventKind::Sxid) => "switch",
            (_, _, EventKind::FallenOffBus) => "lost",
            (_, _, EventKind::InitFailed) => "no-start",
            (_, _, EventKind::GspUnresponsive) => "firmware",
            (_, _, EventKind::UvmFatal | EventKind::ResetRequired) => "recovery",
            (_, _, EventKind::ApiMismatch) => "driver-mismatch",
            (_, _, EventKind::PcieError) => "pcie",
            (_, _, EventKind::IommuFault) => "iommu",
            (_, _, EventKind::GpuRefused) => "refused",
            (_, _, EventKind::LinkMask) => "link-mask",
            (_, _, EventKind::FabricManagerAbort) => "fabric-abort",
            (_, _, EventKind::ImexAbort | EventKind::ImexPeerLost) => "imex-abort",
            (_, _, EventKind::DriverOops) => "oops",
            (_, _, EventKind::HungTask | EventKind::SoftLockup) => "stuck-in-driver",
            (_, Class::App, _) => "program",
            (_, Class::Watch, _) => "ambiguous",
            (_, Class::Reset | Class::Reboot | Class::Service, _) => "internal",
        };
        &TOPICS[key]
    }

    pub fn of_cuda_error(code: u32) -> Option<&'static Self> {
        let has_it = |topic: &&Self| topic.cuda.values().any(|number| *number == code);
        TOPICS.values().find(has_it)
    }
}

pub fn is_in_catalog(name: EventName) -> bool {
    let table = match name.kind {
        EventKind::Sxid => &catalog::SXIDS,
        _ => &catalog::XIDS,
    };
    name.code.is_some_and(|code| table.contains_key(&code))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn no_number_has_two_topics_and_every_xid_named_is_in_the_catalog() {
        let codes = || TOPICS.values().flat_map(|topic| &topic.codes);
        assert!(codes().all_unique());
        let cuda_errors = TOPICS.values().flat_map(|topic| topic.cuda.values());
        assert!(cuda_errors.into_iter().all_unique());
        for code in codes().chain(TOPICS.values().flat_map(|topic| &topic.look_for)) {
            let is_known = catalog::XIDS.contains_key(code) || catalog::SXIDS.contains_key(code);
            assert!(is_known, "{code}");
        }
    }

    #[test]
    fn whatever_a_program_can_print_says_what_gpuvet_does() {
        for (key, topic) in TOPICS.iter() {
            let is_printed = !topic.phrases.is_empty() || !topic.cuda.is_empty();
            assert!(!is_printed || !topic.gpuvet.is_empty(), "{key}");
            assert!(
                topic.narrows.iter().all(|it| TOPICS.contains_key(it)),
                "{key}"
            );
        }
    }

    #[test]
    fn every_fault_has_advice_that_needs_no_root() {
        let needs_root = [
            "gpuvet repair",
            "gpuvet bundle",
            "gpuvet check",
            "systemctl",
            "eboot",
            "BMC",
        ];
        for (key, topic) in TOPICS.iter().filter(|(_, it)| it.fault != Fault::Nobody) {
            let advice = topic.remedies.concat();
            assert!(!advice.is_empty(), "{key}");
            assert!(!needs_root.iter().any(|it| advice.contains(it)), "{key}");
        }
    }
}
