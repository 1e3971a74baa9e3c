//! The live rules, loosened for a log whose node cannot be asked how it is now.

use crate::checks::xid::{Assessment, GpuTraits, assess, continues_an_sxid};
use crate::model::{Blame, Class, ClassOverrides, EventKind, EventName, Message};

/// How a line relates to the error that it tells of. The least is the best witness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Error,
    /// The `Severity` line under an SXid.
    Severity,
    /// The `Data` line under an SXid.
    Data,
    /// An Xid 45 that names the Xid behind it.
    After(u32),
}

impl Role {
    pub fn of(message: &Message) -> Self {
        if continues_an_sxid(message) {
            let is_data = message.text.starts_with("Data");
            return if is_data { Self::Data } else { Self::Severity };
        }
        if message.name.xid() != Some(45) {
            return Self::Error;
        }
        let named = message.text.rsplit_once("caused by previous Xid ");
        let cause = named.and_then(|(_, code)| code.trim_end_matches('.').parse().ok());
        cause.map_or(Self::Error, Self::After)
    }

    pub fn continues_an_sxid(self) -> bool {
        matches!(self, Self::Severity | Self::Data)
    }
}

/// The live assessment, knowing nothing of the GPU.
pub fn assess_live(message: &Message, overrides: &ClassOverrides) -> Assessment {
    assess(message, GpuTraits::default(), overrides)
}

/// For a line that may be all that is left of its error.
pub fn assess_saved(message: &Message, overrides: &ClassOverrides) -> Assessment {
    let own = assess_live(message, overrides);
    let as_if = |name, text: &str| {
        let text = text.to_owned();
        let pretended = Message {
            name,
            text,
            ..message.clone()
        };
        assess_live(&pretended, overrides)
    };
    match (Role::of(message), message.name.kind) {
        (Role::After(code), kind) if !overrides.contains_key(&45) => {
            let cause = EventName {
                kind,
                code: Some(code),
            };
            // Only the fatal form of 145 needs repair, and its healthy peers name it too.
            let named = as_if(cause, if code == 145 { "Nonfatal" } else { "" });
            Assessment {
                summary: format!("after {cause}, {}", named.summary),
                rank: own.rank,
                ..named
            }
        }
        (Role::Severity, _) if message.text.starts_with("Severity 0") => {
            as_if(message.name, "Non-fatal")
        }
        (Role::Severity, _) => as_if(message.name, "Fatal"),
        (_, EventKind::InitFailed) if lacked_host_memory(message) => own,
        (_, EventKind::InitFailed | EventKind::ResetRequired) => Assessment {
            class: Class::Reset,
            blame: Some(Blame::Hardware),
            ..own
        },
        _ => own,
    }
}

/// A user can bring this about. The numbers in `(0x62:0x51:1792)` are a stage, a status and a line.
fn lacked_host_memory(failed_start: &Message) -> bool {
    const NO_MEMORY: &str = "0x51";
    failed_start.text.split(':').nth(1) == Some(NO_MEMORY)
}
