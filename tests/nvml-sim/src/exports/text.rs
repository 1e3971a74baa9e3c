//! The calls that return text.

use std::ffi::c_char;
use std::slice;

use super::{Handle, Visit, status};
use crate::Call;
use crate::code::{self, Code, Result};

/// Copies `text` and a closing NUL into `buffer`.
pub(super) fn fill(buffer: &mut [c_char], text: &[u8]) -> Result {
    let room = buffer
        .get_mut(..=text.len())
        .ok_or(code::INSUFFICIENT_SIZE)?;
    for (slot, byte) in room.iter_mut().zip(text.iter().chain(&[0])) {
        *slot = c_char::from_ne_bytes([*byte]);
    }
    Ok(())
}

fn read(visit: &Visit, call: Call) -> Result<&str> {
    if call == Call::DriverVersion {
        return Ok(&visit.scenario.driver);
    }
    let gpu = visit.gpu()?;
    Ok(match call {
        Call::Uuid => visit
            .instance()
            .map_or(&gpu.uuid, |instance| &instance.uuid),
        Call::Name => &gpu.name,
        Call::Serial => &gpu.serial,
        Call::VbiosVersion => &gpu.vbios,
        Call::BoardPartNumber => &gpu.part_number,
        _ => return Err(code::NOT_SUPPORTED),
    })
}

/// # Safety
/// `out` is null, or has room for `size` characters.
unsafe fn answer(call: Call, handle: Handle, out: *mut c_char, size: u32) -> Code {
    if out.is_null() {
        return code::INVALID_ARGUMENT;
    }
    // SAFETY: `out` is not null, and the caller vouches for its size.
    let buffer = unsafe { slice::from_raw_parts_mut(out, size as usize) };
    status(|| {
        let visit = Visit::to_gpu(call, handle, 0)?;
        match visit.raw {
            Some(raw) => fill(buffer, &raw.to_le_bytes()),
            None => fill(buffer, read(&visit, call)?.as_bytes()),
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlSystemGetDriverVersion(out: *mut c_char, size: u32) -> Code {
    // SAFETY: NVML asks the same of its callers.
    unsafe { answer(Call::DriverVersion, Handle(0), out, size) }
}

macro_rules! texts {
    ($($symbol:ident: $call:ident,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol(gpu: Handle, out: *mut c_char, size: u32) -> Code {
            // SAFETY: NVML asks the same of its callers.
            unsafe { answer(Call::$call, gpu, out, size) }
        }
    )*};
}

texts! {
    nvmlDeviceGetUUID: Uuid,
    nvmlDeviceGetName: Name,
    nvmlDeviceGetSerial: Serial,
    nvmlDeviceGetVbiosVersion: VbiosVersion,
    nvmlDeviceGetBoardPartNumber: BoardPartNumber,
}
