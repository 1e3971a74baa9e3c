//! Starting, stopping, and finding the GPUs.

use std::ffi::{CStr, OsStr, c_char};
use std::fs::File;
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, PoisonError};
use std::thread;

use super::{Handle, Out, SCENARIO, Visit, required, status};
use crate::code::{self, Code};
use crate::readings::{MAX_MIG_INSTANCES, supported};
use crate::simulator::{INITS_FILE, read_scenario};
use crate::{Call, Scenario};

/// The directory that this copy of the library was loaded from.
fn own_dir() -> Option<&'static Path> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: dladdr only looks the address up, and `info` has room for its answer.
    if unsafe { libc::dladdr((&raw const SCENARIO).cast(), info.as_mut_ptr()) } == 0 {
        return None;
    }
    // SAFETY: dladdr filled `info` in, with a name that lives as long as this library.
    let name = unsafe { CStr::from_ptr(info.assume_init().dli_fname) };
    Path::new(OsStr::from_bytes(name.to_bytes())).parent()
}

fn count_init_and_load() -> io::Result<Scenario> {
    let dir = own_dir().ok_or(io::ErrorKind::NotFound)?;
    // Like the real library this one serves any user, but only its owner can write the count.
    if let Ok(mut inits) = File::options().append(true).open(dir.join(INITS_FILE)) {
        inits.write_all(b".")?;
    }
    read_scenario(dir)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> Code {
    status(|| {
        let scenario = count_init_and_load().map_err(|error| {
            eprintln!("simulated NVML has no scenario: {error}");
            code::UNKNOWN
        })?;
        thread::sleep(scenario.init_latency);
        *SCENARIO.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(scenario));
        Visit::to_node(Call::Init).map(drop)
    })
}

/// How pynvml starts, in the program that the benchmark compares with.
#[unsafe(no_mangle)]
extern "C" fn nvmlInitWithFlags(_flags: u32) -> Code {
    nvmlInit_v2()
}

#[unsafe(no_mangle)]
extern "C" fn nvmlShutdown() -> Code {
    status(|| Visit::to_node(Call::Shutdown).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlErrorString(code: Code) -> *const c_char {
    match code {
        code::SUCCESS => c"Success",
        code::INVALID_ARGUMENT => c"Invalid Argument",
        code::NOT_SUPPORTED => c"Not Supported",
        code::NO_PERMISSION => c"Insufficient Permissions",
        code::DRIVER_NOT_LOADED => c"Driver Not Loaded",
        code::GPU_IS_LOST => c"GPU is lost",
        code::RESET_REQUIRED => c"GPU requires reset",
        code::LIB_RM_VERSION_MISMATCH => c"Driver/library version mismatch",
        _ => c"Unknown Error",
    }
    .as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCount_v2(out: Out<u32>) -> Code {
    status(|| {
        let visit = Visit::to_node(Call::Count)?;
        *required(out)? = visit.raw.unwrap_or(visit.scenario.gpus.len() as u64) as u32;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetHandleByIndex_v2(index: u32, out: Out<Handle>) -> Code {
    status(|| {
        let visit = Visit::to_gpu(Call::HandleByIndex, Handle::of_gpu(index), 0)?;
        if index as usize >= visit.scenario.gpus.len() {
            return Err(code::INVALID_ARGUMENT);
        }
        *required(out)? = visit.handle;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMigDeviceHandleByIndex(
    gpu: Handle,
    index: u32,
    out: Out<Handle>,
) -> Code {
    status(|| {
        if index >= MAX_MIG_INSTANCES {
            return Err(code::INVALID_ARGUMENT);
        }
        let visit = Visit::to_gpu(
            Call::MigDeviceHandleByIndex,
            gpu.with_instance(index),
            index,
        )?;
        supported(visit.gpu()?.mig)?;
        visit.instance().ok_or(code::NOT_FOUND)?;
        *required(out)? = visit.handle;
        Ok(())
    })
}
