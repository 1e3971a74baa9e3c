//! Names for GPUs, jobs and boots.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A PCI device, without the function: Xid lines leave it out.
///
/// NVML, sysfs and the kernel log each spell addresses differently, so they are compared as numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PciAddress {
    pub domain: u32,
    pub bus: u8,
    pub device: u8,
}

#[derive(Debug, thiserror::Error)]
#[error("not a PCI address such as 0000:4c:00")]
pub struct BadPciAddress;

impl FromStr for PciAddress {
    type Err = BadPciAddress;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        fn hex<T: TryFrom<u32>>(digits: &str) -> Result<T, BadPciAddress> {
            let number = u32::from_str_radix(digits, 16).map_err(|_| BadPciAddress)?;
            T::try_from(number).map_err(|_| BadPciAddress)
        }

        let (domain, rest) = text.split_once(':').ok_or(BadPciAddress)?;
        let (bus, slot) = rest.split_once(':').ok_or(BadPciAddress)?;
        let (device, function) = slot.split_once('.').unwrap_or((slot, "0"));
        hex::<u8>(function)?;
        Ok(Self {
            domain: hex(domain)?,
            bus: hex(bus)?,
            device: hex(device)?,
        })
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{:04x}:{:02x}:{:02x}",
            self.domain, self.bus, self.device
        )
    }
}

impl From<PciAddress> for String {
    fn from(address: PciAddress) -> Self {
        address.to_string()
    }
}

impl TryFrom<String> for PciAddress {
    type Error = BadPciAddress;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// `GPU-…` or `MIG-…`. Unlike the serial number, it is unique.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GpuUuid(pub String);

/// As much as is known of which GPU is meant. A GPU that has stopped answering may lack any part.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuId {
    /// NVML's index, as `nvidia-smi` shows it.
    pub index: Option<u32>,
    pub uuid: Option<GpuUuid>,
    pub pci: Option<PciAddress>,
}

impl GpuId {
    pub fn at(pci: PciAddress) -> Self {
        Self {
            pci: Some(pci),
            ..Self::default()
        }
    }

    /// Compares by the most trustworthy part that both sides have.
    pub fn is(&self, other: &Self) -> bool {
        if let (Some(ours), Some(theirs)) = (&self.uuid, &other.uuid) {
            return ours == theirs;
        }
        if let (Some(ours), Some(theirs)) = (self.pci, other.pci) {
            return ours == theirs;
        }
        self.index.is_some() && self.index == other.index
    }

    /// Like [`Self::is`], where `None` stands for the whole node.
    pub fn same_subject(left: Option<&Self>, right: Option<&Self>) -> bool {
        match (left, right) {
            (Some(left), Some(right)) => left.is(right),
            (None, None) => true,
            _ => false,
        }
    }

    /// "GPU2 (0000:4c:00)".
    pub fn with_address(&self) -> String {
        match (self.index, self.pci) {
            (Some(_), Some(pci)) => format!("{self} ({pci})"),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for GpuId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.index, self.pci) {
            (Some(index), _) => write!(f, "GPU{index}"),
            (None, Some(pci)) => write!(f, "GPU {pci}"),
            (None, None) => write!(f, "a GPU"),
        }
    }
}

/// Slurm's number for one job. Every array task and heterogeneous component has its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub u32);

impl FromStr for JobId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The kernel's random name for one boot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BootId(pub String);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_address_is_the_same_address() {
        for spelling in ["00000008:4C:00.0", "0008:4c:00.0", "0008:4c:00"] {
            assert_eq!(
                spelling.parse::<PciAddress>().unwrap().to_string(),
                "0008:4c:00"
            );
        }
    }

    #[test]
    fn text_that_is_not_an_address_is_refused() {
        for text in [
            "",
            "4c:00",
            "0000:4c0:00",
            "0000:4c:00.0[77]",
            "0000:4c:00:0",
        ] {
            assert!(text.parse::<PciAddress>().is_err(), "{text}");
        }
    }

    #[test]
    fn another_uuid_in_the_same_slot_is_another_gpu() {
        let slot = GpuId::at("0000:4c:00".parse().unwrap());
        let with = |uuid: &str| GpuId {
            uuid: Some(GpuUuid(uuid.into())),
            ..slot.clone()
        };
        assert!(with("GPU-a").is(&slot));
        assert!(!with("GPU-a").is(&with("GPU-b")));
    }
}
