//! The answer to one NVML query.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An NVML return code, kept as a number because new drivers add to the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NvmlCode(pub u32);

impl NvmlCode {
    pub const INVALID_ARGUMENT: Self = Self(2);
    pub const NOT_SUPPORTED: Self = Self(3);
    pub const NO_PERMISSION: Self = Self(4);
    pub const INSUFFICIENT_SIZE: Self = Self(7);
    pub const INSUFFICIENT_POWER: Self = Self(8);
    pub const DRIVER_NOT_LOADED: Self = Self(9);
    pub const INTERRUPT_ISSUE: Self = Self(11);
    pub const FUNCTION_NOT_FOUND: Self = Self(13);
    pub const CORRUPTED_INFOROM: Self = Self(14);
    pub const GPU_LOST: Self = Self(15);
    pub const RESET_REQUIRED: Self = Self(16);
    pub const BLOCKED_BY_OS: Self = Self(17);
    pub const VERSION_MISMATCH: Self = Self(18);
    pub const WRONG_STRUCT_VERSION: Self = Self(25);
    pub const DEPRECATED: Self = Self(26);
    pub const NOT_READY: Self = Self(27);
    pub const GPU_NOT_FOUND: Self = Self(28);
    pub const UNKNOWN: Self = Self(999);

    pub fn means_unsupported(self) -> bool {
        matches!(
            self,
            Self::NOT_SUPPORTED
                | Self::FUNCTION_NOT_FOUND
                | Self::WRONG_STRUCT_VERSION
                | Self::DEPRECATED
        )
    }

    /// Codes that speak of the GPU, whichever query returned them. The gravest comes first.
    pub const ALARMS: [Self; 5] = [
        Self::GPU_LOST,
        Self::INSUFFICIENT_POWER,
        Self::INTERRUPT_ISSUE,
        Self::RESET_REQUIRED,
        Self::CORRUPTED_INFOROM,
    ];
}

impl fmt::Display for NvmlCode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let meaning = match *self {
            Self::NO_PERMISSION => " (no permission)",
            Self::BLOCKED_BY_OS => " (blocked by the operating system)",
            Self::DRIVER_NOT_LOADED => " (driver not loaded)",
            Self::GPU_LOST => " (GPU lost)",
            Self::RESET_REQUIRED => " (reset required)",
            Self::NOT_READY => " (not ready)",
            Self::UNKNOWN => " (unknown error)",
            _ => "",
        };
        write!(f, "NVML error {}{meaning}", self.0)
    }
}

/// Anything but a value is "not checked": neither healthy nor faulty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reading<T> {
    /// The probe ended before it got this far.
    #[default]
    Unread,
    Unsupported,
    Failed(NvmlCode),
    Value(T),
}

impl<T> Reading<T> {
    pub fn value(&self) -> Option<&T> {
        match self {
            Self::Value(value) => Some(value),
            _ => None,
        }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Reading<U> {
        match self {
            Self::Value(value) => Reading::Value(convert(value)),
            Self::Unsupported => Reading::Unsupported,
            Self::Unread => Reading::Unread,
            Self::Failed(code) => Reading::Failed(code),
        }
    }

    /// The value, or why there is none.
    pub fn or_why_not(&self) -> Result<&T, String> {
        match self {
            Self::Value(value) => Ok(value),
            Self::Unsupported => Err("not reported by this GPU or driver".into()),
            Self::Unread => Err("no answer".into()),
            Self::Failed(code) => Err(code.to_string()),
        }
    }
}

impl<T> From<Result<T, NvmlCode>> for Reading<T> {
    fn from(answer: Result<T, NvmlCode>) -> Self {
        match answer {
            Ok(value) => Self::Value(value),
            Err(code) if code.means_unsupported() => Self::Unsupported,
            Err(code) => Self::Failed(code),
        }
    }
}
