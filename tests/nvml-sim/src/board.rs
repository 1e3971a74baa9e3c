//! Healthy machines, with the quirks that trip naive checks on real ones.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use crate::{
    Call, Fabric, Gpu, Link, LinkErrors, LinkState, Memory, PciAddress, Pcie, Peer, Platform,
    Remaps, RetiredPages, Scenario, code,
};

/// A kind of machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Board {
    /// Four V100s wired to each other, on a 535 driver that lacks the newer calls.
    V100,
    /// One T4 in an x8 slot.
    T4,
    /// Four L40S in x8 slots.
    L40s,
    /// Eight A100 SXM on NVSwitches, which report no fabric state.
    A100,
    /// Four A100 PCIe with no bridges: all 12 links are down.
    A100Unbridged,
    /// Eight H100 SXM on NVSwitches.
    H100,
    /// Four H100 SXM wired to each other.
    H100FourWay,
    /// Two bridged H100 PCIe: 12 of 18 links are up.
    H100Bridged,
    /// Eight H800, with 8 links each.
    H800,
    /// Eight H200 on NVSwitches.
    H200,
    /// A lone GH200: C2C links only.
    Gh200,
    /// Eight B200.
    B200,
    /// One GB200 tray. Its GPUs differ only in PCI domain, and pairs share a serial number.
    Gb200,
    /// One GB300 tray, likewise.
    Gb300,
    /// Four GPUs with 36 links each, and an architecture newer than our headers.
    ThirtySixLinks,
    /// No GPU and no driver.
    NoGpu,
}

/// Numbered as NVML does.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Architecture {
    Volta = 5,
    Turing = 6,
    Ampere = 7,
    Ada = 8,
    Hopper = 9,
    Blackwell = 10,
    Rubin = 13,
}

#[derive(Clone, Copy, PartialEq)]
enum Wiring {
    Unwired,
    /// Each GPU's links are shared evenly among the other GPUs.
    Direct,
    /// Bridges join the GPUs in pairs, using four links of every six.
    Bridged,
    /// Through this many NVSwitches on the node's PCI bus.
    Switches(u8),
    /// Through NVSwitches that the node's PCI bus does not show.
    HiddenSwitches,
}

struct Model {
    name: &'static str,
    device_id: u16,
    architecture: Architecture,
    gibibytes: u64,
    gpus: usize,
    links: u8,
    wiring: Wiring,
}

use Architecture::{Ada, Ampere, Blackwell, Hopper, Rubin, Turing, Volta};
use Wiring::{Bridged, Direct, HiddenSwitches, Switches, Unwired};

impl Board {
    /// Every board.
    pub const ALL: [Self; 16] = [
        Self::V100,
        Self::T4,
        Self::L40s,
        Self::A100,
        Self::A100Unbridged,
        Self::H100,
        Self::H100FourWay,
        Self::H100Bridged,
        Self::H800,
        Self::H200,
        Self::Gh200,
        Self::B200,
        Self::Gb200,
        Self::Gb300,
        Self::ThirtySixLinks,
        Self::NoGpu,
    ];

    /// This board in good health. Its UUIDs and serial numbers follow from the node's name.
    pub fn scenario(self, node: &str) -> Scenario {
        let mut scenario = Scenario {
            driver: "580.105.08".to_owned(),
            fabric_version: 3,
            latency: Duration::ZERO,
            serves_one_at_a_time: false,
            init_latency: Duration::ZERO,
            call_log: None,
            gpus: Vec::new(),
            faults: Vec::new(),
            missing_symbols: [].into(),
        };
        match self.model() {
            Some(model) => {
                let gpu = |index| self.gpu(&model, index, node);
                scenario.gpus = (0..model.gpus).map(gpu).collect();
            }
            None => scenario.inject(Call::Init.fails(code::DRIVER_NOT_LOADED)),
        }
        if self == Self::V100 {
            scenario.driver = "535.261.03".to_owned();
            scenario.remove_symbol(Call::GpuFabricInfoV);
            scenario.remove_symbol(Call::PlatformInfo);
            scenario.remove_symbol(Call::RepairStatus);
            scenario.remove_symbol(Call::UnrepairableMemoryFlag);
        }
        scenario
    }

    #[rustfmt::skip]
    fn model(self) -> Option<Model> {
        let (name, device_id, architecture, gibibytes, gpus, links, wiring) = match self {
            Self::V100           => ("Tesla V100-SXM2-32GB",   0x1db5, Volta,      32, 4,  6, Direct),
            Self::T4             => ("Tesla T4",               0x1eb8, Turing,     15, 1,  0, Unwired),
            Self::L40s           => ("NVIDIA L40S",            0x26b9, Ada,        45, 4,  0, Unwired),
            Self::A100           => ("NVIDIA A100-SXM4-80GB",  0x20b2, Ampere,     80, 8, 12, Switches(6)),
            Self::A100Unbridged  => ("NVIDIA A100 80GB PCIe",  0x20b5, Ampere,     80, 4, 12, Unwired),
            Self::H100           => ("NVIDIA H100 80GB HBM3",  0x2330, Hopper,     80, 8, 18, Switches(4)),
            Self::H100FourWay    => ("NVIDIA H100 80GB HBM3",  0x2330, Hopper,     80, 4, 18, Direct),
            Self::H100Bridged    => ("NVIDIA H100 PCIe",       0x2331, Hopper,     80, 2, 18, Bridged),
            Self::H800           => ("NVIDIA H800",            0x2324, Hopper,     80, 8,  8, Switches(4)),
            Self::H200           => ("NVIDIA H200",            0x2335, Hopper,    140, 8, 18, Switches(4)),
            Self::Gh200          => ("NVIDIA GH200 480GB",     0x2342, Hopper,     96, 1, 18, Unwired),
            Self::B200           => ("NVIDIA B200",            0x2901, Blackwell, 179, 8, 18, HiddenSwitches),
            Self::Gb200          => ("NVIDIA GB200",           0x2941, Blackwell, 185, 4, 18, HiddenSwitches),
            Self::Gb300          => ("NVIDIA GB300",           0x31c2, Blackwell, 278, 4, 18, HiddenSwitches),
            Self::ThirtySixLinks => ("NVIDIA Graphics Device", 0x3fff, Rubin,     288, 4, 36, HiddenSwitches),
            Self::NoGpu => return None,
        };
        Some(Model { name, device_id, architecture, gibibytes, gpus, links, wiring })
    }

    fn is_tray(self) -> bool {
        matches!(self, Self::Gb200 | Self::Gb300 | Self::ThirtySixLinks)
    }

    fn address(self, gpu: usize) -> PciAddress {
        const DOMAINS: [u32; 4] = [0x08, 0x09, 0x18, 0x19];
        const BUSES: [u8; 8] = [0x19, 0x2d, 0x3b, 0x4c, 0x9b, 0xae, 0xbb, 0xdc];
        match self {
            Self::Gh200 => (9, 1),
            _ if self.is_tray() => (DOMAINS[gpu], 6),
            _ => (0, BUSES[gpu]),
        }
        .into()
    }

    fn gpu(self, model: &Model, index: usize, node: &str) -> Gpu {
        let architecture = model.architecture;
        let node = fingerprint(node);
        let card = if self.is_tray() { index / 2 } else { index };
        let (link_version, link_speed) = match architecture {
            Volta | Turing => (2, 25_781),
            Ampere | Ada => (4, 25_000),
            Hopper => (6, 26_562),
            Blackwell => (7, 53_125),
            Rubin => (8, 53_125),
        };
        let on_baseboard = matches!(model.wiring, Direct | Switches(_) | HiddenSwitches);
        let has_grace = self.is_tray() || self == Self::Gh200;
        Gpu {
            name: model.name.to_owned(),
            uuid: format!("GPU-{node:08x}-0000-4a5b-8c6d-{index:012x}"),
            serial: format!("16{node:010}{card}"),
            vbios: "96.00.74.00.01".to_owned(),
            part_number: "692-2G520-0200-000".to_owned(),
            minor: index as u32,
            // Module ids do not follow the index.
            module_id: on_baseboard.then_some((model.gpus - index) as u32),
            pci: self.address(index),
            device_id: model.device_id,
            architecture: architecture as u32,
            numa_node: (2 * index / model.gpus) as u32,
            persistence: true,
            virtualization: 0,
            mig: (architecture == Ampere || architecture >= Hopper).then_some(false),
            mig_instances: Vec::new(),
            links: (0..model.links)
                .map(|link| self.link(model, index, link))
                .collect(),
            link_version,
            link_speed,
            c2c_links: vec![true; if has_grace { 10 } else { 0 }],
            memory: memory(model),
            fabric: self.fabric(model),
            platform: (architecture >= Blackwell).then(|| self.platform(node, index)),
            recovery_action: (self != Self::V100).then_some(0),
            temperature: 34,
            slowdown_temperature: 89,
            clock_reasons: 0x1, // idle
            pcie: pcie(architecture),
            ecc: Some(true),
            compute_mode: 0,
            power_limit: Some(700_000),
            processes: Vec::new(),
        }
    }

    fn link(self, model: &Model, gpu: usize, link: u8) -> Link {
        let peer = match model.wiring {
            Unwired => None,
            Direct => {
                let step = 1 + usize::from(link) * (model.gpus - 1) / usize::from(model.links);
                Some(Peer::Gpu(self.address((gpu + step) % model.gpus)))
            }
            Bridged => (link % 6 < 4).then(|| Peer::Gpu(self.address(gpu ^ 1))),
            Switches(count) => Some(Peer::Switch((0, 0xc4 + link % count).into())),
            HiddenSwitches => Some(Peer::RemoteSwitch),
        };
        Link {
            state: peer.map_or(LinkState::Down, |_| LinkState::Up),
            peer,
            errors: LinkErrors::default(),
        }
    }

    fn fabric(self, model: &Model) -> Option<Fabric> {
        let joined = Fabric {
            state: 3,
            ..Fabric::default()
        };
        // The mask is packed fields, so a healthy one is not zero.
        let healthy = Fabric {
            health_mask: 0x1aa,
            summary: 1,
            ..joined
        };
        match (model.architecture, model.wiring) {
            _ if self.is_tray() => Some(Fabric {
                cluster_uuid: [0x5a; 16],
                clique: 32766,
                ..healthy
            }),
            (Blackwell, _) => Some(healthy),
            (Hopper, Switches(_)) => Some(joined),
            (Hopper, _) => Some(Fabric::default()),
            _ => None,
        }
    }

    fn platform(self, node: u32, gpu: usize) -> Platform {
        let mut platform = Platform {
            ib_guid: u64::from(node) << 32 | gpu as u64,
            host: 1,
            ..Platform::default()
        };
        if self.is_tray() {
            platform.chassis_serial = "1820000000001".to_owned();
            platform.slot = 11;
            platform.tray = 1;
        }
        platform
    }
}

fn memory(model: &Model) -> Memory {
    let remaps_rows = model.architecture >= Ampere;
    let banks = if model.architecture >= Hopper {
        2560
    } else {
        640
    };
    Memory {
        bytes: model.gibibytes << 30,
        corrected: Some(0),
        uncorrected: Some(0),
        remaps: remaps_rows.then(|| Remaps {
            histogram: [banks, 0, 0, 0, 0],
            ..Remaps::default()
        }),
        retired_pages: (!remaps_rows).then(RetiredPages::default),
        sram_threshold_exceeded: remaps_rows.then_some(false),
        channel_repair_pending: remaps_rows.then_some(false),
        tpc_repair_pending: remaps_rows.then_some(false),
        unrepairable: (model.architecture >= Hopper).then_some(false),
    }
}

/// Healthy GPUs run below their widest and fastest, and have some replays behind them.
fn pcie(architecture: Architecture) -> Pcie {
    let (width, generation, max_generation) = match architecture {
        Volta => (16, 3, 3),
        Turing => (8, 3, 3),
        Ampere => (16, 4, 4),
        Ada => (8, 4, 4),
        Hopper => (16, 5, 5),
        Blackwell | Rubin => (16, 5, 6),
    };
    Pcie {
        width,
        max_width: 16,
        generation,
        max_generation,
        replays: 120,
    }
}

fn fingerprint(node: &str) -> u32 {
    let mut hasher = DefaultHasher::new();
    node.hash(&mut hasher);
    hasher.finish() as u32
}
