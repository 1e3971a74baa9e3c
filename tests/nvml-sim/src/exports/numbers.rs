//! The calls that return plain numbers.

use std::slice;

use nvml_wrapper_sys::bindings as sys;

use super::{Handle, Out, Visit, injected, number, required, status};
use crate::code::{self, Code};
use crate::readings::supported;
use crate::{Call, Gpu};

macro_rules! numbers {
    ($($symbol:ident($($scope:ident)?): $call:ident,)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $symbol(gpu: Handle, $($scope: u32,)? out: Out<u32>) -> Code {
            status(|| {
                *required(out)? = number(Call::$call, gpu, 0 $(| $scope)?)? as u32;
                Ok(())
            })
        }
    )*};
}

numbers! {
    nvmlDeviceGetMinorNumber(): MinorNumber,
    nvmlDeviceGetModuleId(): ModuleId,
    nvmlDeviceGetArchitecture(): Architecture,
    nvmlDeviceGetPersistenceMode(): PersistenceMode,
    nvmlDeviceGetVirtualizationMode(): VirtualizationMode,
    nvmlDeviceGetMaxMigDeviceCount(): MaxMigDeviceCount,
    nvmlDeviceGetNvLinkState(link): NvLinkState,
    nvmlDeviceGetNvLinkVersion(link): NvLinkVersion,
    nvmlDeviceGetNvLinkRemoteDeviceType(link): NvLinkRemoteDeviceType,
    nvmlDeviceGetRetiredPagesPendingStatus(): RetiredPagesPendingStatus,
    nvmlDeviceGetTemperature(sensor): Temperature,
    nvmlDeviceGetTemperatureThreshold(kind): TemperatureThreshold,
    nvmlDeviceGetCurrPcieLinkWidth(): CurrPcieLinkWidth,
    nvmlDeviceGetMaxPcieLinkWidth(): MaxPcieLinkWidth,
    nvmlDeviceGetCurrPcieLinkGeneration(): CurrPcieLinkGeneration,
    nvmlDeviceGetMaxPcieLinkGeneration(): MaxPcieLinkGeneration,
    nvmlDeviceGetPcieReplayCounter(): PcieReplayCounter,
    nvmlDeviceGetComputeMode(): ComputeMode,
    nvmlDeviceGetEnforcedPowerLimit(): EnforcedPowerLimit,
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCurrentClocksThrottleReasons(gpu: Handle, out: Out<u64>) -> Code {
    status(|| {
        *required(out)? = number(Call::CurrentClocksThrottleReasons, gpu, 0)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMigMode(gpu: Handle, current: Out<u32>, pending: Out<u32>) -> Code {
    modes(Call::MigMode, gpu, current, pending)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetEccMode(gpu: Handle, current: Out<u32>, pending: Out<u32>) -> Code {
    modes(Call::EccMode, gpu, current, pending)
}

fn modes(call: Call, gpu: Handle, current: Out<u32>, pending: Out<u32>) -> Code {
    status(|| {
        let mode = number(call, gpu, 0)? as u32;
        *required(current)? = mode;
        *required(pending)? = mode;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetGpuInstanceId(instance: Handle, out: Out<u32>) -> Code {
    status(|| {
        let visit = Visit::to_gpu(Call::GpuInstanceId, instance, 0)?;
        let read = |_: &Gpu| Ok(supported(visit.instance())?.gpu_instance_id);
        *required(out)? = visit.report(read, |raw| raw as u32)?;
        Ok(())
    })
}

fn between(
    call: Call,
    a: Handle,
    b: Handle,
    out: Out<u32>,
    read: impl FnOnce(&Gpu, &Gpu) -> u32,
) -> Code {
    status(|| {
        let other = b.gpu().ok_or(code::INVALID_ARGUMENT)?;
        let visit = Visit::to_gpu(call, a, other as u32)?;
        let other = visit.gpu_at(b)?;
        *required(out)? = visit.report(|gpu| Ok(read(gpu, other)), |raw| raw as u32)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetP2PStatus(a: Handle, b: Handle, capability: u32, out: Out<u32>) -> Code {
    let needs_nvlink = capability == sys::nvmlGpuP2PCapsIndex_enum_NVML_P2P_CAPS_INDEX_NVLINK;
    between(Call::P2PStatus, a, b, out, |a, b| {
        if needs_nvlink && !a.reaches_over_nvlink(b) {
            sys::nvmlGpuP2PStatus_enum_NVML_P2P_STATUS_NOT_SUPPORTED
        } else {
            sys::nvmlGpuP2PStatus_enum_NVML_P2P_STATUS_OK
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetTopologyCommonAncestor(a: Handle, b: Handle, out: Out<u32>) -> Code {
    between(Call::TopologyCommonAncestor, a, b, out, |a, b| {
        if a.numa_node == b.numa_node {
            sys::nvmlGpuLevel_enum_NVML_TOPOLOGY_NODE
        } else {
            sys::nvmlGpuLevel_enum_NVML_TOPOLOGY_SYSTEM
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetRemappedRows(
    gpu: Handle,
    corrected: Out<u32>,
    uncorrected: Out<u32>,
    pending: Out<u32>,
    failed: Out<u32>,
) -> Code {
    let read = |gpu: &Gpu| {
        let rows = supported(gpu.memory.remaps.filter(|_| gpu.mig != Some(true)))?;
        Ok([
            rows.corrected,
            rows.uncorrected,
            rows.pending.into(),
            rows.failed.into(),
        ])
    };
    status(|| {
        let values =
            Visit::to_gpu(Call::RemappedRows, gpu, 0)?.report(read, |raw| [raw as u32; 4])?;
        for (out, value) in [corrected, uncorrected, pending, failed]
            .into_iter()
            .zip(values)
        {
            *required(out)? = value;
        }
        Ok(())
    })
}

/// A count of zero asks how many pages there are; any other is the room at `addresses`.
#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetRetiredPages(
    gpu: Handle,
    cause: u32,
    count: Out<u32>,
    addresses: *mut u64,
) -> Code {
    status(|| {
        let pages = number(Call::RetiredPages, gpu, cause)? as u32;
        let room = std::mem::replace(required(count)?, pages);
        if room == 0 {
            return Ok(());
        }
        if room < pages {
            return Err(code::INSUFFICIENT_SIZE);
        }
        if addresses.is_null() {
            return Err(code::INVALID_ARGUMENT);
        }
        for page in 0..pages {
            // SAFETY: the caller vouches for `room` addresses, and `page` is below that.
            unsafe { addresses.add(page as usize).write(u64::from(page) << 16) };
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetFieldValues(
    gpu: Handle,
    count: i32,
    fields: *mut sys::nvmlFieldValue_t,
) -> Code {
    if fields.is_null() || count <= 0 {
        return code::INVALID_ARGUMENT;
    }
    // SAFETY: `fields` is not null, and the caller vouches for `count` of them.
    let fields = unsafe { slice::from_raw_parts_mut(fields, count as usize) };
    status(|| {
        let visit = Visit::to_gpu(Call::FieldValues, gpu, 0)?;
        for field in fields {
            let (call, scope) = (Call::Field(field.fieldId), field.scopeId);
            field.nvmlReturn = status(|| {
                let raw = injected(&visit.scenario, call, gpu, scope)?.or(visit.raw);
                store(
                    field,
                    raw.map_or_else(|| visit.gpu()?.number(call, scope), Ok)?,
                );
                Ok(())
            });
        }
        Ok(())
    })
}

fn store(field: &mut sys::nvmlFieldValue_t, value: u64) {
    let is_counter = matches!(field.fieldId, 3 | 4 | 161..=163 | 213 | 214 | 220);
    if is_counter {
        field.valueType = sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
        field.value.ullVal = value;
    } else {
        field.valueType = sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_INT;
        field.value.uiVal = value as u32;
    }
}
