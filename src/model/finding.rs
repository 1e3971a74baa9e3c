//! What the checks conclude.

use serde::{Deserialize, Serialize};

use super::{EventName, GpuId, Uptime};

/// A check, by the name that `checks.disable` and the JSON output use.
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
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Check {
    Gpus,
    Nvlink,
    NvlinkErrors,
    Fabric,
    Remap,
    Ecc,
    Recovery,
    Xid,
    Thermal,
    Pcie,
    Processes,
    Test,
    Settings,
    Site,
}

impl Check {
    /// Whether it asks if the node is ready for a job, and not if its hardware is sound.
    pub fn is_about_readiness(self) -> bool {
        matches!(self, Self::Processes | Self::Settings | Self::Site)
    }
}

/// One thing that a check reads. Only a good reading of the same signal ends a hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[cfg_attr(test, derive(strum::VariantArray))]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Signal {
    Driver,
    Presence,
    Response,
    Links,
    PeerAccess,
    C2c,
    LinkErrors,
    BitErrorRate,
    Fabric,
    FabricHealth,
    FabricDomain,
    FabricManager,
    Remaps,
    SpareRows,
    RetiredPages,
    SramThreshold,
    PendingRepairs,
    Unrepairable,
    UncorrectableErrors,
    CorrectedErrors,
    RecoveryAction,
    KernelLog,
    LogCoverage,
    Temperature,
    Throttling,
    PcieLink,
    PcieReplays,
    Leftovers,
    Cuda,
    MemoryPattern,
    Compute,
    Copies,
    Bandwidth,
    Multicast,
    Mig,
    MigMode,
    EccMode,
    ComputeMode,
    PowerLimit,
    DriverVersion,
    Site,
}

impl Signal {
    pub fn check(self) -> Check {
        match self {
            Self::Driver | Self::Presence | Self::Response => Check::Gpus,
            Self::Links | Self::PeerAccess | Self::C2c => Check::Nvlink,
            Self::LinkErrors | Self::BitErrorRate => Check::NvlinkErrors,
            Self::Fabric | Self::FabricHealth | Self::FabricDomain | Self::FabricManager => {
                Check::Fabric
            }
            Self::Remaps | Self::SpareRows | Self::RetiredPages => Check::Remap,
            Self::SramThreshold
            | Self::PendingRepairs
            | Self::Unrepairable
            | Self::UncorrectableErrors
            | Self::CorrectedErrors => Check::Ecc,
            Self::RecoveryAction => Check::Recovery,
            Self::KernelLog | Self::LogCoverage => Check::Xid,
            Self::Temperature | Self::Throttling => Check::Thermal,
            Self::Cuda
            | Self::MemoryPattern
            | Self::Compute
            | Self::Copies
            | Self::Bandwidth
            | Self::Multicast => Check::Test,
            Self::PcieLink | Self::PcieReplays => Check::Pcie,
            Self::Leftovers => Check::Processes,
            Self::Mig
            | Self::MigMode
            | Self::EccMode
            | Self::ComputeMode
            | Self::PowerLimit
            | Self::DriverVersion => Check::Settings,
            Self::Site => Check::Site,
        }
    }

    /// Whether a headline is that of a check of readiness.
    pub fn heads_one_of_readiness(headline: &str) -> bool {
        let title = headline.split(' ').next();
        let one_of_each = [Self::Leftovers, Self::Mig, Self::Site];
        one_of_each.iter().any(|it| title == Some(it.title()))
    }

    /// At most seven characters, so that it fits with the GPU in the 20 that `sinfo -R` shows.
    fn title(self) -> &'static str {
        match self.check() {
            Check::Gpus if self == Self::Driver => "driver",
            Check::Gpus if self == Self::Presence => "missing",
            Check::Gpus => "failed",
            Check::Nvlink | Check::NvlinkErrors => "NVLink",
            Check::Fabric => "fabric",
            Check::Remap => "remap",
            Check::Ecc => "ECC",
            Check::Recovery => "driver",
            Check::Xid => "log",
            Check::Thermal => "thermal",
            Check::Test => "test",
            Check::Pcie => "PCIe",
            Check::Processes => "busy",
            Check::Settings => "setting",
            Check::Site => "site",
        }
    }
}

/// What it takes to bring a node back, from least to most.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Remedy {
    Wait,
    Reset,
    Reboot,
    Service,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Certainty {
    /// We concluded it from a deadline, a rate or a remembered count.
    Inferred,
    /// The driver reported it.
    Certain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    /// The next probe can read it again.
    Live,
    /// It happened once, and no reading shows that it is over.
    Event,
}

/// How likely an error is to be the cause of others near it, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(strum::VariantArray))]
#[serde(rename_all = "kebab-case")]
pub enum Rank {
    /// A reading, which shows a state but not what led to it.
    #[default]
    Reading,
    /// The driver cleaning up after something else.
    Aftermath,
    Bookkeeping,
    Consequence,
    Cause,
    Switch,
    LostUnnumbered,
    Lost,
    Locked,
}

/// Something wrong, in words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Symptom {
    pub signal: Signal,
    /// Which of the site's checks said so. They share one signal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site_check: Option<String>,
    /// `None` for the whole node.
    pub gpu: Option<GpuId>,
    /// A few words that stay the same from probe to probe, since they go into the drain reason.
    pub summary: String,
    /// Readings of the moment, for people.
    pub detail: Option<String>,
    pub logged: Option<Logged>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Logged {
    pub name: EventName,
    pub rank: Rank,
    pub first: Uptime,
    pub last: Uptime,
}

impl Symptom {
    pub fn title(&self) -> String {
        match self.logged {
            Some(logged) => logged.name.to_string(),
            None => self.signal.title().to_owned(),
        }
    }

    pub fn rank(&self) -> Rank {
        self.logged.map_or(Rank::Reading, |logged| logged.rank)
    }

    pub fn is_about(&self, signal: Signal, gpu: Option<&GpuId>) -> bool {
        self.signal == signal && GpuId::same_subject(self.gpu.as_ref(), gpu)
    }

    /// Whether a drain for this is one that no reset or reboot would end. Such a drain has no part in a repair.
    pub fn is_beside_repairs(&self, drain: Drain) -> bool {
        self.signal.check().is_about_readiness() && drain.remedy != Remedy::Reboot
    }

    pub fn is_the_same_fault(&self, other: &Self) -> bool {
        self.is_about(other.signal, other.gpu.as_ref()) && self.site_check == other.site_check
    }

    /// "Xid 79 GPU3 fell off the bus (0000:4c:00)".
    pub fn headline(&self) -> String {
        let (title, summary) = (self.title(), &self.summary);
        match &self.gpu {
            Some(
                gpu @ GpuId {
                    index: Some(_),
                    pci: Some(pci),
                    ..
                },
            ) => format!("{title} {gpu} {summary} ({pci})"),
            Some(gpu) => format!("{title} {gpu} {summary}"),
            None if self.signal == Signal::FabricManager => summary.clone(),
            None => format!("{title} {summary}"),
        }
    }

    /// "GPU3 (0000:4c:00) Xid 79, fell off the bus", then the detail.
    pub fn message(&self) -> String {
        let gpu = self
            .gpu
            .as_ref()
            .map(|gpu| format!("{} ", gpu.with_address()));
        let event = self.logged.filter(|logged| logged.name.code.is_some());
        let event = event.map(|logged| format!("{}, ", logged.name));
        let detail = self.detail.as_ref().map(|detail| format!("; {detail}"));
        let summary = match self.signal {
            // Its summaries, such as "not loaded", say nothing without their subject.
            Signal::Driver => self.headline(),
            _ => self.summary.clone(),
        };
        let parts = [gpu, event, Some(summary), detail];
        parts.into_iter().flatten().collect()
    }
}

/// Why a symptom must keep jobs off the node.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drain {
    pub remedy: Remedy,
    pub certainty: Certainty,
    pub evidence: Evidence,
    /// Whether it explains the death of a job that held the GPU.
    pub kills_jobs: bool,
}

impl Drain {
    pub fn live(remedy: Remedy) -> Self {
        Self {
            remedy,
            certainty: Certainty::Certain,
            evidence: Evidence::Live,
            kills_jobs: false,
        }
    }

    pub fn event(remedy: Remedy) -> Self {
        Self {
            evidence: Evidence::Event,
            ..Self::live(remedy)
        }
    }

    pub fn inferred(self) -> Self {
        Self {
            certainty: Certainty::Inferred,
            ..self
        }
    }

    pub fn killing_jobs(self) -> Self {
        Self {
            kills_jobs: true,
            ..self
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub symptom: Symptom,
    /// `None` for a warning.
    pub drain: Option<Drain>,
}
