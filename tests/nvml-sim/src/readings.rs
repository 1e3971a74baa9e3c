//! What a GPU answers to the calls that return one number.

use crate::code::{INVALID_ARGUMENT, NOT_SUPPORTED, Result};
use crate::{Call, Gpu, Link, LinkState, Peer};

const NVLINK_5: u32 = 7;
/// 15e-255, which is how NVML spells a bit error rate of zero.
const NO_BIT_ERRORS: (u8, u8) = (15, 255);
pub(crate) const MAX_MIG_INSTANCES: u32 = 7;

pub(crate) fn supported<T>(reading: Option<T>) -> Result<T> {
    reading.ok_or(NOT_SUPPORTED)
}

impl Gpu {
    /// `scope` is the call's extra argument: a link, a kind of threshold, a cause of retirement.
    pub(crate) fn number(&self, call: Call, scope: u32) -> Result<u64> {
        let retired = supported(self.memory.retired_pages);
        Ok(match (call, scope) {
            (Call::MinorNumber, _) => self.minor.into(),
            (Call::ModuleId, _) => supported(self.module_id)?.into(),
            (Call::Architecture, _) => self.architecture.into(),
            (Call::MemoryInfo, _) => self.memory.bytes,
            (Call::PersistenceMode, _) => self.persistence.into(),
            (Call::VirtualizationMode, _) => self.virtualization.into(),
            (Call::MigMode, _) => supported(self.mig)?.into(),
            (Call::MaxMigDeviceCount, _) => self.mig.map_or(0, |_| MAX_MIG_INSTANCES).into(),
            (Call::NvLinkState, link) => (self.link(link)?.state == LinkState::Up).into(),
            (Call::NvLinkVersion, link) => self.link(link).and(Ok(self.link_version))?.into(),
            (Call::NvLinkRemoteDeviceType, link) => match self.peer(link)? {
                Peer::Gpu(_) => 0,
                Peer::Switch(_) | Peer::RemoteSwitch => 2,
            },
            (Call::RetiredPages, 0) => retired?.single_bit.into(),
            (Call::RetiredPages, 1) => retired?.double_bit.into(),
            (Call::RetiredPagesPendingStatus, _) => retired?.pending.into(),
            (Call::SramEccErrorStatus, _) => supported(self.memory.sram_threshold_exceeded)?.into(),
            (Call::UnrepairableMemoryFlag, _) => supported(self.memory.unrepairable)?.into(),
            (Call::Temperature, 0) => self.temperature.into(),
            (Call::TemperatureThreshold, 0) => u64::from(self.slowdown_temperature) + 3,
            (Call::TemperatureThreshold, 1) => self.slowdown_temperature.into(),
            (Call::CurrentClocksThrottleReasons, _) => self.clock_reasons,
            (Call::CurrPcieLinkWidth, _) => self.pcie.width.into(),
            (Call::MaxPcieLinkWidth, _) => self.pcie.max_width.into(),
            (Call::CurrPcieLinkGeneration, _) => self.pcie.generation.into(),
            (Call::MaxPcieLinkGeneration, _) => self.pcie.max_generation.into(),
            (Call::PcieReplayCounter, _) => self.pcie.replays.into(),
            (Call::EccMode | Call::Field(1), _) => supported(self.ecc)?.into(),
            (Call::ComputeMode, _) => self.compute_mode.into(),
            (Call::EnforcedPowerLimit, _) => supported(self.power_limit)?.into(),
            (Call::Field(id), _) => self.field(id, scope)?,
            _ => return Err(NOT_SUPPORTED),
        })
    }

    fn field(&self, id: u32, scope: u32) -> Result<u64> {
        let remaps = supported(self.memory.remaps);
        let link = self.link(scope);
        let nvlink_5 = self.link_version >= NVLINK_5;
        let has_c2c = !self.c2c_links.is_empty();
        Ok(match id {
            3 => supported(self.memory.corrected)?,
            4 => supported(self.memory.uncorrected)?,
            91 => self.links.len() as u64,
            142 => remaps?.corrected.into(),
            143 => remaps?.uncorrected.into(),
            144 => remaps?.pending.into(),
            145 => remaps?.failed.into(),
            147 => self.live_peers().filter(|peer| peer.is_switch()).count() as u64,
            161 if !nvlink_5 => link?.errors.replays,
            162 if !nvlink_5 => link?.errors.recoveries,
            163 if !nvlink_5 => link?.errors.crc,
            164 => self.peer(scope).and(Ok(self.link_speed))?.into(),
            165 => link?.state as u64,
            170 if has_c2c => self.c2c_links.len() as u64,
            171 if has_c2c => (*self.c2c_links.get(scope as usize).ok_or(INVALID_ARGUMENT)?).into(),
            213 if nvlink_5 => link?.errors.recoveries,
            214 if nvlink_5 => link?.errors.failed_recoveries,
            220 if nvlink_5 => {
                let (mantissa, exponent) = link?.errors.bit_error_rate.unwrap_or(NO_BIT_ERRORS);
                u16::from_be_bytes([mantissa, exponent]).into()
            }
            230 => supported(self.recovery_action)?.into(),
            _ => return Err(NOT_SUPPORTED),
        })
    }

    fn link(&self, link: u32) -> Result<&Link> {
        if self.links.is_empty() {
            return Err(NOT_SUPPORTED);
        }
        self.links.get(link as usize).ok_or(INVALID_ARGUMENT)
    }

    pub(crate) fn peer(&self, link: u32) -> Result<Peer> {
        supported(self.link(link)?.live_peer())
    }

    fn live_peers(&self) -> impl Iterator<Item = Peer> {
        self.links.iter().filter_map(Link::live_peer)
    }

    pub(crate) fn reaches_over_nvlink(&self, other: &Self) -> bool {
        let on_switch = |gpu: &Self| gpu.live_peers().any(Peer::is_switch);
        self.live_peers().any(|peer| peer == Peer::Gpu(other.pci))
            || (on_switch(self) && on_switch(other))
    }
}

impl Link {
    fn live_peer(&self) -> Option<Peer> {
        self.peer.filter(|_| self.state != LinkState::Down)
    }
}

impl Peer {
    fn is_switch(self) -> bool {
        !matches!(self, Self::Gpu(_))
    }
}
