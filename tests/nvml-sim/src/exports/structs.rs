//! The calls that fill in a struct.

use nvml_wrapper_sys::bindings as sys;

use super::{Handle, Out, Visit, number, required, status, text::fill};
use crate::code::{self, Code, Result};
use crate::readings::supported;
use crate::{Call, Fabric, Gpu, PciAddress, Peer, Platform};

const NVIDIA: u32 = 0x10de;

type PlatformInfo = sys::nvmlPlatformInfo_v2_t;

/// The word that a versioned struct starts with.
const fn version_of<T>(version: u32) -> u32 {
    size_of::<T>() as u32 | version << 24
}

fn check_version<T>(found: u32, version: u32) -> Result {
    (found == version_of::<T>(version))
        .then_some(())
        .ok_or(code::ARGUMENT_VERSION_MISMATCH)
}

fn pci_info(
    visit: &Visit,
    out: &mut sys::nvmlPciInfo_t,
    read: impl FnOnce(&Gpu) -> Result<(PciAddress, u16)>,
) -> Result {
    let forge = |raw| ((raw as u32, raw as u8).into(), raw as u16);
    let (PciAddress { domain, bus }, device_id) = visit.report(read, forge)?;
    out.domain = domain;
    out.bus = bus.into();
    out.device = 0;
    out.pciDeviceId = u32::from(device_id) << 16 | NVIDIA;
    out.pciSubSystemId = 0;
    fill(
        &mut out.busIdLegacy,
        format!("{:04X}:{bus:02X}:00.0", domain as u16).as_bytes(),
    )?;
    fill(
        &mut out.busId,
        format!("{domain:08X}:{bus:02X}:00.0").as_bytes(),
    )
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetPciInfo_v3(gpu: Handle, out: Out<sys::nvmlPciInfo_t>) -> Code {
    status(|| {
        let visit = Visit::to_gpu(Call::PciInfo, gpu, 0)?;
        pci_info(&visit, required(out)?, |gpu| Ok((gpu.pci, gpu.device_id)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetNvLinkRemotePciInfo_v2(
    gpu: Handle,
    link: u32,
    out: Out<sys::nvmlPciInfo_t>,
) -> Code {
    status(|| {
        let visit = Visit::to_gpu(Call::NvLinkRemotePciInfo, gpu, link)?;
        pci_info(&visit, required(out)?, |gpu| match gpu.peer(link)? {
            Peer::Gpu(address) | Peer::Switch(address) => Ok((address, 0)),
            Peer::RemoteSwitch => Err(code::NOT_SUPPORTED),
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMemoryInfo(gpu: Handle, out: Out<sys::nvmlMemory_t>) -> Code {
    status(|| {
        let total = number(Call::MemoryInfo, gpu, 0)?;
        *required(out)? = sys::nvmlMemory_t {
            total,
            free: total,
            used: 0,
        };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetRowRemapperHistogram(
    gpu: Handle,
    out: Out<sys::nvmlRowRemapperHistogramValues_t>,
) -> Code {
    status(|| {
        let visit = Visit::to_gpu(Call::RowRemapperHistogram, gpu, 0)?;
        let read = |gpu: &Gpu| Ok(supported(gpu.memory.remaps)?.histogram);
        let [max, high, partial, low, none] = visit.report(read, |raw| [raw as u32; 5])?;
        *required(out)? = sys::nvmlRowRemapperHistogramValues_t {
            max,
            high,
            partial,
            low,
            none,
        };
        Ok(())
    })
}

/// Only the flag is simulated; the counts stay as the caller set them.
#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetSramEccErrorStatus(
    gpu: Handle,
    out: Out<sys::nvmlEccSramErrorStatus_v1_t>,
) -> Code {
    status(|| {
        let out = required(out)?;
        check_version::<sys::nvmlEccSramErrorStatus_v1_t>(out.version, 1)?;
        out.bThresholdExceeded = number(Call::SramEccErrorStatus, gpu, 0)? as u32;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetRepairStatus(gpu: Handle, out: Out<sys::nvmlRepairStatus_v1_t>) -> Code {
    let read = |gpu: &Gpu| {
        let channel = supported(gpu.memory.channel_repair_pending)?;
        let tpc = supported(gpu.memory.tpc_repair_pending)?;
        Ok([channel.into(), tpc.into()])
    };
    status(|| {
        let out = required(out)?;
        check_version::<sys::nvmlRepairStatus_v1_t>(out.version, 1)?;
        let visit = Visit::to_gpu(Call::RepairStatus, gpu, 0)?;
        [out.bChannelRepairPending, out.bTpcRepairPending] =
            visit.report(read, |raw| [raw as u32; 2])?;
        Ok(())
    })
}

/// Newer than nvml-wrapper-sys.
#[repr(C)]
struct UnrepairableMemory {
    flag: u32,
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetUnrepairableMemoryFlag_v1(
    gpu: Handle,
    out: Out<UnrepairableMemory>,
) -> Code {
    status(|| {
        let out = required(out)?;
        out.flag = number(Call::UnrepairableMemoryFlag, gpu, 0)? as u32;
        Ok(())
    })
}

fn fabric(visit: &Visit) -> Result<Fabric> {
    let forge = |raw| Fabric {
        state: raw as u8,
        status: raw as u32,
        cluster_uuid: [raw as u8; 16],
        clique: raw as u32,
        health_mask: raw as u32,
        summary: raw as u8,
    };
    visit.report(|gpu| supported(gpu.fabric), forge)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetGpuFabricInfo(gpu: Handle, out: Out<sys::nvmlGpuFabricInfo_t>) -> Code {
    status(|| {
        let fabric = fabric(&Visit::to_gpu(Call::GpuFabricInfo, gpu, 0)?)?;
        *required(out)? = sys::nvmlGpuFabricInfo_t {
            clusterUuid: fabric.cluster_uuid,
            status: fabric.status,
            cliqueId: fabric.clique,
            state: fabric.state,
        };
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetGpuFabricInfoV(
    gpu: Handle,
    out: *mut sys::nvmlGpuFabricInfo_v2_t,
) -> Code {
    const V2: u32 = version_of::<sys::nvmlGpuFabricInfo_v2_t>(2);
    const V3: u32 = version_of::<sys::nvmlGpuFabricInfo_v3_t>(3);
    status(|| {
        let visit = Visit::to_gpu(Call::GpuFabricInfoV, gpu, 0)?;
        // SAFETY: the caller passes null or one of the versions, which all start as v2 does.
        let info = required(unsafe { out.as_mut() })?;
        let version = info.version;
        if !matches!(
            (version, visit.scenario.fabric_version),
            (V2, 2..) | (V3, 3..)
        ) {
            return Err(code::ARGUMENT_VERSION_MISMATCH);
        }
        let fabric = fabric(&visit)?;
        info.clusterUuid = fabric.cluster_uuid;
        info.status = fabric.status;
        info.cliqueId = fabric.clique;
        info.state = fabric.state;
        info.healthMask = fabric.health_mask;
        if version == V3 {
            // SAFETY: the version word says that this is the longer struct.
            unsafe { (*out.cast::<sys::nvmlGpuFabricInfo_v3_t>()).healthSummary = fabric.summary };
        }
        Ok(())
    })
}

/// Versions 1 and 2 differ only in their members' names.
#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetPlatformInfo(gpu: Handle, out: Out<PlatformInfo>) -> Code {
    let read = |gpu: &Gpu| {
        Ok((
            supported(gpu.platform.clone())?,
            gpu.module_id.unwrap_or(0) as u8,
        ))
    };
    let forge = |raw| {
        let byte = raw as u8;
        let platform = Platform {
            ib_guid: raw,
            chassis_serial: String::new(),
            slot: byte,
            tray: byte,
            host: byte,
            peer_type: byte,
        };
        (platform, byte)
    };
    status(|| {
        let out = required(out)?;
        check_version::<PlatformInfo>(out.version, 1)
            .or(check_version::<PlatformInfo>(out.version, 2))?;
        let (platform, module) = Visit::to_gpu(Call::PlatformInfo, gpu, 0)?.report(read, forge)?;
        out.ibGuid = padded(&platform.ib_guid.to_be_bytes());
        out.chassisSerialNumber = padded(platform.chassis_serial.as_bytes());
        out.slotNumber = platform.slot;
        out.trayIndex = platform.tray;
        out.hostId = platform.host;
        out.peerType = platform.peer_type;
        out.moduleId = module;
        Ok(())
    })
}

fn padded(bytes: &[u8]) -> [u8; 16] {
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
}
