//! Reads a GPU's identity, memory, settings, condition and processes.

use itertools::Itertools;
use nvml_wrapper_sys::bindings as sys;

use super::device::{Answer, Device, Plain, pci_address};
use super::links;
use crate::model::{
    Architecture, Board, ComputeMode, Condition, Ecc, GpuId, GpuProcess, GpuSettings, GpuUuid,
    Inventory, Memory, MigInstance, Nvlink, NvmlCode, PendingRepairs, Platform, Reading, Remaps,
    RetiredPages, Watts, printable,
};

// Field ids. None of these has moved between driver releases, as some others have.
const ECC_MODE: u32 = 1;
const CORRECTED_ERRORS: u32 = 3;
const UNCORRECTABLE_ERRORS: u32 = 4;
const REMAP_FIELDS: [u32; 4] = [142, 143, 144, 145];
const RECOVERY_ACTION: u32 = 230;

/// The fields that have no scope. A driver may serve one call at a time, so they share one.
pub struct Scalars {
    ecc_mode: Answer<u64>,
    ecc_errors: [Answer<u64>; 2],
    recovery_action: Answer<u64>,
    pub link_counts: [Answer<u64>; 3],
}

pub fn scalars(gpu: &Device) -> Scalars {
    let [
        ecc_mode,
        corrected,
        uncorrectable,
        recovery_action,
        link_counts @ ..,
    ] = gpu.scalars([
        ECC_MODE,
        CORRECTED_ERRORS,
        UNCORRECTABLE_ERRORS,
        RECOVERY_ACTION,
        links::LINK_COUNT,
        links::LINKS_TO_SWITCHES,
        links::C2C_COUNT,
    ]);
    Scalars {
        ecc_mode,
        ecc_errors: [corrected, uncorrectable],
        recovery_action,
        link_counts,
    }
}

pub fn identity(gpu: &Device, index: u32) -> (GpuId, Board) {
    let nvml = gpu.lib();
    let pci = gpu.get(&nvml.nvmlDeviceGetPciInfo_v3).ok();
    let id = GpuId {
        index: Some(index),
        uuid: gpu.text(&nvml.nvmlDeviceGetUUID).map(GpuUuid),
        pci: pci.as_ref().and_then(pci_address),
    };
    let mig = gpu.mig_is_on();
    let board = Board {
        name: gpu.text(&nvml.nvmlDeviceGetName),
        device_id: pci.map(|pci| (pci.pciDeviceId >> 16) as u16),
        architecture: gpu
            .get(&nvml.nvmlDeviceGetArchitecture)
            .ok()
            .map(Architecture),
        minor: gpu.get(&nvml.nvmlDeviceGetMinorNumber).ok(),
        mig: mig.into(),
        mig_instances: if mig == Ok(true) {
            mig_instances(gpu)
        } else {
            Vec::new()
        },
    };
    (id, board)
}

fn mig_instances(gpu: &Device) -> Vec<MigInstance> {
    const MOST_INSTANCES: u32 = 64;
    let nvml = gpu.lib();
    let describe = |instance: Device| {
        let uuid = GpuUuid(instance.text(&nvml.nvmlDeviceGetUUID)?);
        Some(MigInstance {
            uuid,
            id: instance.get(&nvml.nvmlDeviceGetGpuInstanceId).ok(),
        })
    };
    let places = gpu
        .get(&nvml.nvmlDeviceGetMaxMigDeviceCount)
        .unwrap_or(0)
        .min(MOST_INSTANCES);
    (0..places)
        .filter_map(|place| describe(gpu.mig_instance(place).ok()?))
        .collect()
}

pub fn memory(gpu: &Device, scalars: &Scalars) -> Memory {
    let nvml = gpu.lib();
    let remaps = Reading::from(remaps(gpu));
    let [corrected, uncorrectable] = scalars.ecc_errors;
    let sram = sys::nvmlEccSramErrorStatus_t {
        version: sys::nvmlEccSramErrorStatus_t::version(1),
        ..Plain::zeroed()
    };
    let repairs = sys::nvmlRepairStatus_t {
        version: sys::nvmlRepairStatus_t::version(1),
        ..Plain::zeroed()
    };
    let pending_repairs = gpu
        .fill(&nvml.nvmlDeviceGetRepairStatus, repairs)
        .map(|status| PendingRepairs {
            channel: status.bChannelRepairPending != 0,
            tpc: status.bTpcRepairPending != 0,
        });
    Memory {
        retired_pages: if remaps.value().is_some() {
            Reading::Unsupported
        } else {
            retired_pages(gpu).into()
        },
        remaps,
        banks_without_spare_rows: gpu
            .get(&nvml.nvmlDeviceGetRowRemapperHistogram)
            .map(|banks| banks.none)
            .into(),
        corrected_errors: corrected.into(),
        uncorrectable_errors: uncorrectable.into(),
        sram_threshold_exceeded: gpu
            .fill(&nvml.nvmlDeviceGetSramEccErrorStatus, sram)
            .map(|status| status.bThresholdExceeded != 0)
            .into(),
        pending_repairs: pending_repairs.into(),
        unrepairable: gpu.memory_is_unrepairable().into(),
    }
}

/// The call is unsupported under MIG, where the fields may still answer.
fn remaps(gpu: &Device) -> Answer<Remaps> {
    let from_fields = || {
        let [corrected, uncorrectable, pending, failed] = gpu.scalars(REMAP_FIELDS);
        Answer::Ok([corrected?, uncorrectable?, pending?, failed?])
    };
    let [corrected_rows, uncorrectable_rows, pending, failed] = gpu
        .remapped_rows()
        .or_else(|code| from_fields().or(Err(code)))?;
    Ok(Remaps {
        corrected_rows,
        uncorrectable_rows,
        pending: pending != 0,
        failed: failed != 0,
    })
}

fn retired_pages(gpu: &Device) -> Answer<RetiredPages> {
    let pending = gpu.get(&gpu.lib().nvmlDeviceGetRetiredPagesPendingStatus)? != 0;
    let [after_single_bit, after_double_bit] =
        [0, 1].map(|cause| gpu.retired_page_count(cause).ok());
    let count = after_single_bit
        .zip(after_double_bit)
        .map(|(some, more)| some.saturating_add(more));
    Ok(RetiredPages { count, pending })
}

pub fn settings(gpu: &Device, scalars: &Scalars) -> GpuSettings {
    let nvml = gpu.lib();
    let ecc = scalars.ecc_mode.map(|mode| mode != 0);
    let compute_mode = |mode| match mode {
        0 => Ok(ComputeMode::Default),
        2 => Ok(ComputeMode::Prohibited),
        3 => Ok(ComputeMode::Exclusive),
        _ => Err(NvmlCode::NOT_SUPPORTED),
    };
    let watts = |milliwatts: u32| match milliwatts.saturating_add(500) / 1000 {
        0 => Err(NvmlCode::NOT_SUPPORTED),
        watts => Ok(Watts(watts)),
    };
    GpuSettings {
        ecc: ecc.or_else(|_| gpu.ecc_is_on()).map(Ecc).into(),
        compute_mode: gpu
            .get(&nvml.nvmlDeviceGetComputeMode)
            .and_then(compute_mode)
            .into(),
        power_limit: gpu
            .get(&nvml.nvmlDeviceGetEnforcedPowerLimit)
            .and_then(watts)
            .into(),
    }
}

/// NVML keeps three lists. MPS clients need a server, which is in the first.
pub fn processes(gpu: &Device) -> Answer<Vec<GpuProcess>> {
    const HIGHEST_PID: u32 = 1 << 22;
    let nvml = gpu.lib();
    let if_supported = |symbol| match gpu.processes(symbol) {
        Err(code) if code.means_unsupported() => Ok(Vec::new()),
        answer => answer,
    };
    let mut all = gpu.processes(&nvml.nvmlDeviceGetComputeRunningProcesses_v3)?;
    if !all.is_empty() {
        all.extend(if_supported(
            &nvml.nvmlDeviceGetMPSComputeRunningProcesses_v3,
        )?);
    }
    all.extend(if_supported(
        &nvml.nvmlDeviceGetGraphicsRunningProcesses_v3,
    )?);
    let process = |info: &sys::nvmlProcessInfo_t| GpuProcess {
        pid: info.pid,
        memory_bytes: Some(info.usedGpuMemory).filter(|bytes| *bytes != u64::MAX),
        mig_instance: Some(info.gpuInstanceId).filter(|id| *id != u32::MAX),
        origin: None,
    };
    let real = all.iter().filter(|it| (1..=HIGHEST_PID).contains(&it.pid));
    Ok(real.unique_by(|info| info.pid).map(process).collect())
}

pub fn condition(gpu: &Device, scalars: &Scalars) -> Condition {
    const DIE_SENSOR: u32 = 0;
    let nvml = gpu.lib();
    Condition {
        recovery_action: scalars.recovery_action.into(),
        celsius: gpu
            .get_at(&nvml.nvmlDeviceGetTemperature, DIE_SENSOR)
            .into(),
        clock_reasons: gpu
            .get(&nvml.nvmlDeviceGetCurrentClocksThrottleReasons)
            .into(),
        pcie_width: gpu.get(&nvml.nvmlDeviceGetCurrPcieLinkWidth).into(),
        pcie_generation: gpu.get(&nvml.nvmlDeviceGetMaxPcieLinkGeneration).into(),
        pcie_replays: gpu
            .get(&nvml.nvmlDeviceGetPcieReplayCounter)
            .map(u64::from)
            .into(),
    }
}

pub fn inventory(gpu: &Device, nvlink: &Nvlink) -> Inventory {
    let nvml = gpu.lib();
    let version = |link| {
        Some((
            link,
            gpu.get_at(&nvml.nvmlDeviceGetNvLinkVersion, link).ok()?,
        ))
    };
    Inventory {
        serial: gpu.text(&nvml.nvmlDeviceGetSerial),
        part_number: gpu.text(&nvml.nvmlDeviceGetBoardPartNumber),
        vbios: gpu.text(&nvml.nvmlDeviceGetVbiosVersion),
        module: gpu.get(&nvml.nvmlDeviceGetModuleId).ok(),
        memory_bytes: gpu
            .get(&nvml.nvmlDeviceGetMemoryInfo)
            .ok()
            .map(|memory| memory.total),
        persistence: gpu
            .get(&nvml.nvmlDeviceGetPersistenceMode)
            .ok()
            .map(|mode| mode != 0),
        link_versions: nvlink.working().filter_map(version).collect(),
        link_megabytes_per_second: links::speeds(gpu, nvlink),
        platform: platform(gpu).ok(),
    }
}

fn platform(gpu: &Device) -> Answer<Platform> {
    let request = |version| sys::nvmlPlatformInfo_t {
        version: sys::nvmlPlatformInfo_t::version(version),
        ..Plain::zeroed()
    };
    let ask = |version| gpu.fill(&gpu.lib().nvmlDeviceGetPlatformInfo, request(version));
    let info = ask(2).or_else(|_| ask(1))?;
    let serial = String::from_utf8_lossy(&info.chassisSerialNumber);
    Ok(Platform {
        ib_guid: format!("0x{:02x}", info.ibGuid[..8].iter().format("")),
        chassis_serial: printable(serial.trim_end_matches('\0')),
        slot: info.slotNumber,
        tray: info.trayIndex,
        host: info.hostId,
    })
}
