//! The node's hardware: what is really wrong with it, and what a look at it shows.

use std::time::Duration;

use super::{Time, wall};
use crate::checks::xid::parse_message;
use crate::model::*;
use crate::testing::{gpu_id, xid_line};

pub const GPUS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::VariantArray)]
pub enum Kind {
    FabricJoining,
    DeadLink,
    PendingRemap,
    FailedRemap,
    LostGpu,
    HungDriver,
    Xid119,
    Xid79,
    Xid64,
}

impl Kind {
    /// What ends it, unless it is stubborn.
    pub fn cure(self) -> Remedy {
        match self {
            Self::FabricJoining => Remedy::Wait,
            Self::DeadLink | Self::PendingRemap | Self::Xid119 => Remedy::Reset,
            Self::LostGpu | Self::HungDriver | Self::Xid79 => Remedy::Reboot,
            Self::FailedRemap | Self::Xid64 => Remedy::Service,
        }
    }

    /// A fault with an Xid shows in the log alone. The others show in a probe alone.
    pub fn xid(self) -> Option<u32> {
        match self {
            Self::Xid119 => Some(119),
            Self::Xid79 => Some(79),
            Self::Xid64 => Some(64),
            _ => None,
        }
    }

    pub fn is_inferred(self) -> bool {
        matches!(self, Self::DeadLink | Self::HungDriver)
    }
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: Kind,
    pub slot: usize,
    pub cure: Remedy,
    /// No two faults arise at once, so this also names it.
    pub arose: Time,
    /// When gpuvet saved a look that showed it.
    pub seen: Option<Time>,
    /// gpuvet's reason has stood since then, so whoever resumes the node knows.
    pub announced: bool,
    pub acknowledged: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Slot {
    pub replacements: u32,
    /// A GPU fails only after gpuvet has seen it whole, and so knows its UUID and links.
    pub is_introduced: bool,
    pub last_xid: Option<Time>,
    /// Since the node was last idle and healthy.
    pub has_failed: bool,
}

#[derive(Debug)]
struct Line {
    boot: BootId,
    event: KernelEvent,
    fault: Option<Time>,
}

#[derive(Debug, Default)]
pub struct Machine {
    pub slots: [Slot; GPUS],
    pub faults: Vec<Fault>,
    pub nvml_is_missing: bool,
    pub log_is_unreadable: bool,
    boots: u32,
    booted: Time,
    journal: Vec<Line>,
}

/// An observation, with the truth about it.
#[derive(Debug, Default)]
pub struct Sight {
    pub observation: Observation,
    pub taken: Time,
    /// The faults that the log shows, and those that the probe shows.
    pub logged: Vec<Time>,
    pub probed: Vec<Time>,
}

impl Sight {
    pub fn probe_end(&self) -> Option<&ProbeEnd> {
        Some(&self.observation.hardware.as_ref()?.probe.end)
    }
}

impl Machine {
    pub fn boot_id(&self) -> BootId {
        BootId(self.boots.to_string())
    }

    pub fn has(&self, kind: Kind, slot: usize) -> bool {
        let mut faults = self.faults.iter();
        faults.any(|fault| (fault.kind, fault.slot) == (kind, slot))
    }

    pub fn is_hung(&self) -> bool {
        (0..GPUS).any(|slot| self.has(Kind::HungDriver, slot))
    }

    pub fn fail(&mut self, kind: Kind, slot: usize, cure: Remedy, now: Time) {
        self.slots[slot].has_failed = true;
        self.faults.push(Fault {
            kind,
            slot,
            cure,
            arose: now,
            seen: None,
            announced: false,
            acknowledged: false,
        });
        if let Some(code) = kind.xid() {
            self.log(slot, code, Some(now), now);
        }
    }

    /// `fault` names the fault that this is the first line of, if any.
    pub fn log(&mut self, slot: usize, code: u32, fault: Option<Time>, now: Time) {
        let line = xid_line(slot as u8, code, "Ch 00000008");
        let event = KernelEvent {
            sequence: self.end_of_log(),
            at: (now - self.booted).into(),
            message: parse_message(&line).expect("a line from the driver"),
        };
        let boot = self.boot_id();
        self.journal.push(Line { boot, event, fault });
        self.slots[slot].last_xid = Some(now);
    }

    pub fn end_of_log(&self) -> Sequence {
        let last = self.journal.last();
        let last = last.filter(|line| line.boot == self.boot_id());
        Sequence(last.map_or(0, |line| line.event.sequence.0 + 1))
    }

    /// An Xid that nobody has read yet counts as one that the reset did not cure.
    pub fn reset(&mut self) {
        let is_unread = |fault: &Fault| fault.kind.xid().is_some() && fault.seen.is_none();
        self.faults
            .retain(|fault| fault.cure > Remedy::Reset || is_unread(fault));
    }

    pub fn boot(&mut self, now: Time) {
        self.boots += 1;
        self.booted = now;
        self.faults.retain(|fault| fault.cure == Remedy::Service);
    }

    pub fn replace(&mut self, slot: usize) {
        self.faults.retain(|fault| fault.slot != slot);
        self.slots[slot].replacements += 1;
        self.slots[slot].is_introduced = false;
    }

    /// The faults that a probe would show now.
    pub fn readable_faults(&self) -> Vec<Time> {
        let is_hung = self.is_hung();
        let is_readable = |fault: &&Fault| match fault.kind {
            kind if self.nvml_is_missing || kind.xid().is_some() => false,
            Kind::HungDriver => true,
            Kind::LostGpu => !is_hung,
            _ => !is_hung && !self.has(Kind::LostGpu, fault.slot),
        };
        let readable = self.faults.iter().filter(is_readable);
        readable.map(|fault| fault.arose).collect()
    }

    pub fn moment(&self, now: Time) -> Moment {
        Moment {
            boot: self.boot_id(),
            uptime: (now - self.booted).into(),
            wall: wall(now),
        }
    }

    pub fn without_faults(&self) -> Self {
        Self {
            slots: self.slots,
            booted: self.booted,
            ..Self::default()
        }
    }

    pub fn read_log(&self, state: &State, sight: &mut Sight, now: Time) {
        sight.observation.now = self.moment(now);
        let (boot, log) = (self.boot_id(), &mut sight.observation.log);
        if self.log_is_unreadable {
            log.unreadable = Some("cannot read the kernel log".into());
            return;
        }
        let cursor = state.cursor.clone().unwrap_or_default();
        let was_the_last_boot =
            state.last_inspection.as_ref().map(|look| &look.boot) == Some(&cursor.boot);
        for line in &self.journal {
            let is_at_the_cursor = line.boot == cursor.boot;
            if is_at_the_cursor && line.event.sequence < cursor.next {
                continue;
            } else if line.boot == boot {
                log.events.push(line.event.clone());
            } else if is_at_the_cursor && was_the_last_boot {
                log.before_crash.push(line.event.clone());
            } else {
                continue;
            }
            sight.logged.extend(line.fault);
        }
        log.end = Cursor {
            boot,
            next: self.end_of_log(),
            ..Cursor::default()
        };
    }

    pub fn probe(&self, now: Time) -> Hardware {
        let mut hardware = Hardware::default();
        let on_the_bus = |slot| BusGpu {
            pci: gpu_id(slot as u8).pci.expect("it has an address"),
            owner: BusOwner::Us,
            numa_node: None,
            cpus: None,
        };
        hardware.host.bus = (0..GPUS).map(on_the_bus).collect();
        let probe = &mut hardware.probe;
        probe.began = self.moment(now).uptime;
        if self.nvml_is_missing {
            probe.end = ProbeEnd::CouldNotRun("no NVML".into());
        } else if self.is_hung() {
            probe.end = ProbeEnd::Hung(Duration::from_secs(30));
        } else {
            probe.end = ProbeEnd::Finished;
            probe.gpus = (0..GPUS).map(|slot| self.read_gpu(slot)).collect();
        }
        hardware
    }

    fn read_gpu(&self, slot: usize) -> Gpu {
        let has = |kind| self.has(kind, slot);
        let mut gpu = Gpu::default();
        if has(Kind::LostGpu) {
            gpu.id.index = Some(slot as u32);
            gpu.response = Response::Refused(NvmlCode::UNKNOWN);
            return gpu;
        }
        let serial = self.slots[slot].replacements;
        gpu.id = GpuId {
            uuid: Some(GpuUuid(format!("GPU-{slot}-{serial}"))),
            ..gpu_id(slot as u8)
        };
        gpu.response = Response::Complete;
        gpu.memory.remaps = Reading::Value(Remaps {
            pending: has(Kind::PendingRemap),
            failed: has(Kind::FailedRemap),
            ..Remaps::default()
        });
        gpu.fabric = Reading::Value(Fabric {
            state: match has(Kind::FabricJoining) {
                true => FabricState::IN_PROGRESS,
                false => FabricState::COMPLETE,
            },
            ..Fabric::default()
        });
        let link = match has(Kind::DeadLink) {
            true => LinkState::Down,
            false => LinkState::Up,
        };
        gpu.nvlink.states.insert(0, link);
        gpu.nvlink.far_ends.insert(0, FarEnd::Switch(None));
        gpu
    }
}
