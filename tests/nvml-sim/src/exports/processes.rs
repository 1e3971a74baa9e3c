//! The three lists of a GPU's processes.

use std::fs;

use nvml_wrapper_sys::bindings::nvmlProcessInfo_t;

use super::{Handle, Out, Visit, required, status};
use crate::code::{self, Code};
use crate::{Call, Gpu, Process};

macro_rules! lists {
    ($($symbol:ident: $call:ident,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol(gpu: Handle, count: Out<u32>, out: *mut nvmlProcessInfo_t) -> Code {
            // SAFETY: the caller vouches for `count` entries.
            unsafe { list(Call::$call, gpu, count, out) }
        }
    )*};
}

lists! {
    nvmlDeviceGetComputeRunningProcesses_v3: ComputeProcesses,
    nvmlDeviceGetGraphicsRunningProcesses_v3: GraphicsProcesses,
    nvmlDeviceGetMPSComputeRunningProcesses_v3: MpsProcesses,
}

/// # Safety
/// `out` must have room for `count` entries.
unsafe fn list(call: Call, gpu: Handle, count: Out<u32>, out: *mut nvmlProcessInfo_t) -> Code {
    let read = |gpu: &Gpu| {
        let listed = gpu.processes.iter().filter(|process| process.list == call);
        Ok(listed.copied().filter(is_there).collect())
    };
    let forge = |raw| vec![Process::new(raw as u32)];
    status(|| {
        let processes: Vec<Process> = Visit::to_gpu(call, gpu, 0)?.report(read, forge)?;
        let room = std::mem::replace(required(count)?, processes.len() as u32);
        if processes.len() > room as usize {
            return Err(code::INSUFFICIENT_SIZE);
        }
        for (place, process) in processes.iter().enumerate() {
            let instance = process.gpu_instance_id;
            let entry = nvmlProcessInfo_t {
                pid: process.pid,
                usedGpuMemory: process.bytes,
                gpuInstanceId: instance.unwrap_or(u32::MAX),
                computeInstanceId: instance.map_or(u32::MAX, |_| 0),
            };
            // SAFETY: `place` is below the room that the caller vouches for.
            unsafe { out.add(place).write(entry) };
        }
        Ok(())
    })
}

fn is_there(process: &Process) -> bool {
    let stat = || fs::read_to_string(format!("/proc/{}/stat", process.pid));
    !process.is_real || stat().is_ok_and(|stat| !stat.contains(") Z "))
}
