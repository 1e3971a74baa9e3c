//! Places on the PCI bus, down to the function.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::PciAddress;
use super::identity::BadPciAddress;

/// Unlike a GPU, a port needs its function: `0000:40:01.1` and `0000:40:01.3` lead to different slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PciFunction {
    pub address: PciAddress,
    pub function: u8,
}

impl FromStr for PciFunction {
    type Err = BadPciAddress;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (_, function) = text.split_once('.').ok_or(BadPciAddress)?;
        Ok(Self {
            address: text.parse()?,
            function: function.parse().map_err(|_| BadPciAddress)?,
        })
    }
}

impl fmt::Display for PciFunction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.address, self.function)
    }
}

impl From<PciFunction> for String {
    fn from(function: PciFunction) -> Self {
        function.to_string()
    }
}

impl TryFrom<String> for PciFunction {
    type Error = BadPciAddress;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// The ports between the processor and one device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PciRoute {
    pub device: PciAddress,
    pub ports: Vec<PciFunction>,
}
