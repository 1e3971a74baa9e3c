//! How a GPU is set up, and how it normally is.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Gpu, Reading, RunningTime};

/// A change that has stood this long was meant.
const TIME_TO_BECOME_NORMAL: Duration = Duration::from_secs(24 * 60 * 60);

/// Something that an administrator chooses for a GPU.
pub trait Setting: Copy + PartialEq {
    fn read(gpu: &Gpu) -> Reading<Self>;

    /// Whether this is a change to warn of. Any other is normal at once.
    fn departs_from(self, normal: Self) -> bool {
        self != normal
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mig {
    Off,
    On { instances: usize },
}

impl Setting for Mig {
    fn read(gpu: &Gpu) -> Reading<Self> {
        let instances = gpu.board.mig_instances.len();
        gpu.board.mig.map(|is_on| match is_on {
            true => Self::On { instances },
            false => Self::Off,
        })
    }

    fn departs_from(self, normal: Self) -> bool {
        match (self, normal) {
            (Self::On { instances }, Self::On { instances: before }) => instances < before,
            _ => self != normal,
        }
    }
}

/// What a probe reads, besides the board's MIG mode.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuSettings {
    pub ecc: Reading<Ecc>,
    pub compute_mode: Reading<ComputeMode>,
    /// The one that is enforced, whoever has set it.
    pub power_limit: Reading<Watts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ecc(pub bool);

impl fmt::Display for Ecc {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.0 { "on" } else { "off" })
    }
}

impl Setting for Ecc {
    fn read(gpu: &Gpu) -> Reading<Self> {
        gpu.settings.ecc
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ComputeMode {
    Default,
    #[serde(alias = "exclusive-process")]
    Exclusive,
    Prohibited,
}

impl Setting for ComputeMode {
    fn read(gpu: &Gpu) -> Reading<Self> {
        match gpu.has_mig() {
            // Each instance has its own.
            true => Reading::Unsupported,
            false => gpu.settings.compute_mode,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watts(pub u32);

impl fmt::Display for Watts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} W", self.0)
    }
}

impl Setting for Watts {
    fn read(gpu: &Gpu) -> Reading<Self> {
        gpu.settings.power_limit
    }
}

/// What the site has put under `[expect]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExpectedSettings {
    pub mig: Option<bool>,
    pub ecc: Option<Ecc>,
    pub compute_mode: Option<ComputeMode>,
    pub power_limit: Option<Watts>,
    /// The leading parts of a version.
    pub driver: Option<String>,
}

/// Each is `None` until it has been read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NormalSettings {
    pub mig: Option<Normal<Mig>>,
    pub ecc: Option<Normal<Ecc>>,
    pub compute_mode: Option<Normal<ComputeMode>>,
    pub power_limit: Option<Normal<Watts>>,
}

impl NormalSettings {
    pub fn learn(&mut self, gpu: &Gpu, now: RunningTime) {
        learn(&mut self.mig, gpu, now);
        learn(&mut self.ecc, gpu, now);
        learn(&mut self.compute_mode, gpu, now);
        learn(&mut self.power_limit, gpu, now);
    }

    /// What the GPU last showed is normal from now on.
    pub fn accept_changes(&mut self) {
        self.mig = self.mig.map(|normal| Normal::new(normal.last_shown()));
    }
}

/// A reading that failed changes nothing.
fn learn<T: Setting>(normal: &mut Option<Normal<T>>, gpu: &Gpu, now: RunningTime) {
    if let Reading::Value(read) = T::read(gpu) {
        *normal = Some(normal.map_or(Normal::new(read), |normal| normal.after(read, now)));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Normal<T> {
    pub value: T,
    /// What the GPU shows instead, and since when.
    change: Option<(T, RunningTime)>,
}

impl<T: Setting> Normal<T> {
    fn new(value: T) -> Self {
        Self {
            value,
            change: None,
        }
    }

    pub fn last_shown(self) -> T {
        self.change.map_or(self.value, |(value, _)| value)
    }

    /// What is normal once `read` has been seen. If that is still another value, it is worth a warning.
    pub fn after(self, read: T, now: RunningTime) -> Self {
        let since = match self.change {
            Some((changed_to, since)) if changed_to == read => since,
            _ => now,
        };
        if !read.departs_from(self.value) || now.since(since) >= TIME_TO_BECOME_NORMAL {
            return Self::new(read);
        }
        Self {
            change: Some((read, since)),
            ..self
        }
    }
}
