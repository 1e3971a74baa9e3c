//! What a probe writes: one line of JSON for each thing that it has learnt.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use crate::host::process::read_from_start;
use crate::model::{
    Board, Condition, Depth, Fabric, Gpu, GpuId, GpuProcess, GpuSettings, Inventory, Memory,
    Nvlink, NvmlCode, PciAddress, Peer, Probe, ProbeEnd, Reading, Response, Uptime,
};

/// Several times what a survey of eight GPUs writes.
const ROOM_BYTES: u64 = 128 * 1024;

#[derive(Debug, Serialize, Deserialize)]
pub enum Line {
    Began {
        at: Uptime,
        depth: Depth,
    },
    Started {
        gpus: u32,
        driver_version: Option<String>,
    },
    Gpu {
        index: u32,
        alarm: Option<NvmlCode>,
        part: Part,
    },
    Hidden(Vec<PciAddress>),
    Ended(ProbeEnd),
    /// For each GPU in turn. It comes after the end.
    Processes(Vec<Reading<Vec<GpuProcess>>>),
}

/// A GPU's readings come in parts, so that a hang loses only those that were still to come.
#[derive(Debug, Serialize, Deserialize)]
pub enum Part {
    Refused(NvmlCode),
    Identity(GpuId, Board),
    Memory(Memory),
    Nvlink(Nvlink),
    Inventory(Inventory),
    /// The last part that is about this GPU alone.
    Condition(Condition, Reading<Fabric>, GpuSettings),
    Peers(Vec<Peer>),
}

impl Line {
    /// In one write, so that the lines of different threads do not mix.
    pub fn write(&self, mut file: impl Write) -> io::Result<()> {
        // Growing it would take the lock of the heap that all threads share.
        let mut line = Vec::with_capacity(1024);
        serde_json::to_writer(&mut line, self)?;
        line.push(b'\n');
        file.write_all(&line)
    }
}

/// Replaces the last probe's transcript, if the new one is likely to fit.
pub fn begin(mut file: &File, at: Uptime, depth: Depth) -> io::Result<()> {
    let disk = rustix::fs::fstatvfs(file)?;
    let has_a_limit = disk.f_blocks > 0;
    if has_a_limit && disk.f_bfree.saturating_mul(disk.f_frsize) < ROOM_BYTES {
        return Err(io::ErrorKind::StorageFull.into());
    }
    // Where /run is on ext4, a file that was cut to nothing is flushed to disk when it is closed.
    // So one byte stays, as a line of its own.
    file.set_len(1)?;
    file.write_all(b"\n")?;
    Line::Began { at, depth }.write(file)
}

/// When the probe in this file began.
pub fn began(file: &File) -> Option<Uptime> {
    let mut head = [0; 128];
    let length = file.read_at(&mut head, 0).ok()?;
    match serde_json::from_slice(head[..length].split(|byte| *byte == b'\n').nth(1)?) {
        Ok(Line::Began { at, .. }) => Some(at),
        _ => None,
    }
}

#[derive(Default)]
pub struct Transcript {
    pub probe: Probe,
    pub has_ended: bool,
}

impl Transcript {
    /// Skips any line that is not ours: the library may print too, and a killed child stops mid-line.
    pub fn read(file: &File) -> io::Result<Self> {
        let mut transcript = Self::default();
        for line in read_from_start(file)?
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
        {
            transcript.take(line);
        }
        Ok(transcript)
    }

    fn take(&mut self, line: Line) {
        let probe = &mut self.probe;
        match line {
            Line::Began { at, depth } => (probe.began, probe.depth) = (at, depth),
            Line::Started {
                gpus,
                driver_version,
            } => {
                let unread = |index| Gpu {
                    id: GpuId {
                        index: Some(index),
                        ..GpuId::default()
                    },
                    ..Gpu::default()
                };
                probe.gpus = (0..gpus).map(unread).collect();
                probe.driver_version = driver_version;
            }
            Line::Gpu { index, alarm, part } => {
                if let Some(gpu) = probe.gpus.get_mut(index as usize) {
                    gpu.alarm = alarm;
                    part.add_to(gpu);
                }
            }
            Line::Processes(lists) => {
                for (gpu, list) in probe.gpus.iter_mut().zip(lists) {
                    gpu.processes = list;
                }
            }
            Line::Hidden(gpus) => probe.hidden = gpus,
            Line::Ended(end) => (probe.end, self.has_ended) = (end, true),
        }
    }
}

impl Part {
    fn add_to(self, gpu: &mut Gpu) {
        match self {
            Self::Refused(code) => gpu.response = Response::Refused(code),
            Self::Identity(id, board) => (gpu.id, gpu.board) = (id, board),
            Self::Memory(memory) => gpu.memory = memory,
            Self::Nvlink(nvlink) => gpu.nvlink = nvlink,
            Self::Inventory(inventory) => gpu.inventory = Some(inventory),
            Self::Condition(condition, fabric, settings) => {
                (gpu.condition, gpu.fabric, gpu.settings) = (condition, fabric, settings);
                gpu.response = Response::Complete;
            }
            Self::Peers(peers) => gpu.peers = peers,
        }
    }
}
