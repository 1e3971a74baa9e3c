//! The driver's functions, with the names and layouts of `cuda.h`. Callers must pass valid pointers.

use std::ffi::{CStr, c_char, c_void};
use std::path::PathBuf;
use std::sync::Mutex;
use std::{mem, slice};

use crate::kernels::{self, KERNELS};
use crate::machine::{CURRENT, INVALID_HANDLE, INVALID_VALUE, Machine, Status, require, suffer};
use crate::{Effect, Stage};

const NOT_INITIALIZED: u32 = 3;
const NO_PEER_ACCESS: u32 = 217;
const INVALID_PTX: u32 = 218;
const NO_JIT_COMPILER: u32 = 221;
const NOT_READY: u32 = 600;
const PEER_ALREADY_ENABLED: u32 = 704;
const UNKNOWN: u32 = 999;
const GRANULARITY: usize = 1 << 16;
const MODULE: usize = 0x7000;
const TEAM: u64 = 0x8000;

static MACHINE: Mutex<Status<Machine>> = Mutex::new(Err(NOT_INITIALIZED));

#[repr(C)]
struct Team {
    devices: u32,
    bytes: usize,
    handle_types: u64,
    flags: u64,
}

#[repr(C)]
struct Allocation {
    kind: u32,
    handle_types: u32,
    location_kind: u32,
    device: i32,
    rest: [u64; 2],
}

fn own_directory() -> PathBuf {
    // SAFETY: `dladdr` fills the struct in, with a name that lasts as long as the library.
    let file = unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        libc::dladdr((&raw const MACHINE).cast(), &mut info);
        CStr::from_ptr(info.dli_fname)
    };
    let mut path = PathBuf::from(file.to_string_lossy().into_owned());
    path.pop();
    path
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(_flags: u32) -> u32 {
    let mut machine = MACHINE.lock().expect("a panic aborts");
    *machine = Machine::start(&own_directory());
    machine.as_ref().err().copied().unwrap_or(0)
}

/// Each body has the machine, and returns a [`Status`].
macro_rules! export {
    ($machine:ident; $(fn $name:ident($($parameter:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(clippy::too_many_arguments)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> u32 {
            #[allow(unused_variables)]
            let body = |$machine: &mut Machine| -> Status { $body };
            let mut machine = MACHINE.lock().expect("a panic aborts");
            let machine = machine.as_mut().map_err(|_| NOT_INITIALIZED);
            machine.and_then(body).err().unwrap_or(0)
        }
    )*};
}

/// Where a function puts an answer.
type Out<'a, T> = &'a mut T;

fn give<T>(out: Out<T>, value: T) -> Status {
    *out = value;
    Ok(())
}

/// Host memory that the caller has passed, with its size in bytes.
fn words<'a>(start: *mut u64, bytes: usize) -> &'a mut [u64] {
    // SAFETY: the caller of the exported function vouches for it, and gpuvet's buffers are aligned.
    unsafe { slice::from_raw_parts_mut(start, bytes / 8) }
}

fn text<'a>(start: *const c_char) -> &'a str {
    // SAFETY: the caller of the exported function vouches that it ends in a NUL.
    unsafe { CStr::from_ptr(start) }
        .to_str()
        .unwrap_or_default()
}

export! {
    machine;

    fn cuDeviceGetCount(count: Out<i32>) {
        give(count, machine.listed.len() as i32)
    }
    fn cuDeviceGet(device: Out<i32>, ordinal: i32) {
        machine.gpu(ordinal)?;
        give(device, ordinal)
    }
    fn cuDeviceGetUuid_v2(uuid: Out<[u8; 16]>, device: i32) {
        let hex = machine.scenario.gpus[machine.gpu(device)?].uuid.replace(['G', 'P', 'U', '-'], "");
        give(uuid, u128::from_str_radix(&hex, 16).map_err(|_| UNKNOWN)?.to_be_bytes())
    }
    fn cuDeviceGetAttribute(value: Out<u32>, id: u32, device: i32) {
        let gpu = &machine.scenario.gpus[machine.gpu(device)?];
        give(value, match id {
            16 => gpu.multiprocessors,
            18 => 0,
            20 => 2 * u32::from(gpu.is_prohibited),
            132 => gpu.has_multicast.into(),
            _ => return Err(INVALID_VALUE),
        })
    }
    fn cuDeviceCanAccessPeer(can: Out<i32>, device: i32, peer: i32) {
        let gpu = &machine.scenario.gpus[machine.gpu(device)?];
        give(can, gpu.peer_gb_per_s[machine.gpu(peer)?].is_some().into())
    }

    fn cuDevicePrimaryCtxRetain(context: Out<usize>, device: i32) {
        let gpu = machine.gpu(device)?;
        require(!machine.scenario.gpus[gpu].is_prohibited, UNKNOWN)?;
        suffer(machine.fault(Stage::Context, gpu))?;
        machine.devices[gpu].has_context = true;
        give(context, gpu + 1)
    }
    fn cuCtxSetCurrent(context: usize) {
        CURRENT.set(Some(machine.owner(context)?));
        Ok(())
    }
    fn cuCtxSynchronize() {
        machine.wait(machine.current()?)
    }
    fn cuCtxEnablePeerAccess(context: usize, _flags: u32) {
        let (gpu, peer) = (machine.current()?, machine.owner(context)?);
        machine.scenario.gpus[gpu].peer_gb_per_s[peer].ok_or(NO_PEER_ACCESS)?;
        require(machine.devices[gpu].peers.insert(peer), PEER_ALREADY_ENABLED)
    }

    fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) {
        let gpu = machine.current()?;
        *free = machine.free_bytes(gpu);
        give(total, machine.scenario.gpus[gpu].memory_bytes)
    }
    fn cuMemAlloc_v2(address: Out<u64>, bytes: usize) {
        give(address, machine.allocate(machine.current()?, bytes)?)
    }
    fn cuMemFree_v2(address: u64) {
        machine.wait(machine.current()?)?;
        machine.free(address)
    }
    fn cuMemHostAlloc(start: Out<*mut u64>, bytes: usize, _flags: u32) {
        machine.current()?;
        require(bytes > 0, INVALID_VALUE)?;
        let mut memory = vec![0; bytes.div_ceil(8)];
        *start = memory.as_mut_ptr();
        machine.pinned.insert(*start as usize, memory);
        Ok(())
    }
    fn cuMemFreeHost(start: usize) {
        require(machine.pinned.remove(&start).is_some(), INVALID_VALUE)
    }
    fn cuMemsetD32_v2(address: u64, value: u32, count: usize) {
        machine.current()?;
        let (gpu, words) = machine.locate(address, count * 4)?;
        machine.devices[gpu].memory[words].fill(u64::from(value) << 32 | u64::from(value));
        machine.settle(gpu);
        Ok(())
    }

    fn cuMemcpyHtoD_v2(to: u64, from: *mut u64, bytes: usize) {
        let gpu = machine.current()?;
        machine.copy_in(to, words(from, bytes), gpu)?;
        machine.wait(gpu)
    }
    fn cuMemcpyDtoH_v2(to: *mut u64, from: u64, bytes: usize) {
        let gpu = machine.current()?;
        machine.copy_out(words(to, bytes), from, gpu)?;
        machine.wait(gpu)
    }
    fn cuMemcpyHtoDAsync_v2(to: u64, from: *mut u64, bytes: usize, stream: usize) {
        machine.copy_in(to, words(from, bytes), machine.owner(stream)?)
    }
    fn cuMemcpyDtoHAsync_v2(to: *mut u64, from: u64, bytes: usize, stream: usize) {
        machine.copy_out(words(to, bytes), from, machine.owner(stream)?)
    }
    fn cuMemcpyPeerAsync(to: u64, there: usize, from: u64, here: usize, bytes: usize, stream: usize) {
        for (address, context) in [(to, there), (from, here)] {
            require(machine.locate(address, bytes)?.0 == machine.owner(context)?, INVALID_VALUE)?;
        }
        machine.copy_across(to, from, bytes, machine.owner(stream)?)
    }

    fn cuStreamCreate(stream: Out<usize>, _flags: u32) {
        give(stream, machine.current()? + 1)
    }
    fn cuStreamSynchronize(stream: usize) {
        machine.wait(machine.owner(stream)?)
    }
    fn cuStreamDestroy_v2(stream: usize) {
        machine.owner(stream).map(drop)
    }
    fn cuEventCreate(event: Out<usize>, _flags: u32) {
        machine.events.push((machine.current()?, None));
        give(event, machine.events.len() - 1)
    }
    fn cuEventRecord(event: usize, stream: usize) {
        let gpu = machine.owner(stream)?;
        let (owner, time) = machine.events.get_mut(event).ok_or(INVALID_HANDLE)?;
        require(*owner == gpu, INVALID_HANDLE)?;
        give(time, Some(machine.devices[gpu].queued_ms))
    }
    // Only the newer of its two names, as in CUDA 13's header.
    fn cuEventElapsedTime_v2(millis: Out<f32>, start: usize, end: usize) {
        let time = |event: usize| match machine.events.get(event) {
            Some(&(gpu, Some(time))) => require(time <= machine.devices[gpu].done_ms, NOT_READY).map(|()| time),
            _ => Err(INVALID_HANDLE),
        };
        give(millis, (time(end)? - time(start)?) as f32)
    }
    fn cuEventDestroy_v2(event: usize) {
        require(event < machine.events.len(), INVALID_HANDLE)
    }

    fn cuModuleLoadData(module: Out<usize>, ptx: *const c_char) {
        machine.current()?;
        require(machine.scenario.has_jit, NO_JIT_COMPILER)?;
        let is_in_it = |(name, _): &(&str, _)| text(ptx).contains(&format!(".entry {name}("));
        require(KERNELS.iter().all(is_in_it), INVALID_PTX)?;
        give(module, MODULE)
    }
    fn cuModuleGetFunction(function: Out<usize>, module: usize, name: *const c_char) {
        require(module == MODULE, INVALID_HANDLE)?;
        let kernel = KERNELS.iter().position(|(known, _)| *known == text(name));
        give(function, kernel.ok_or(INVALID_VALUE)?)
    }
    fn cuLaunchKernel(
        function: usize, blocks: u32, grid_y: u32, grid_z: u32, threads: u32, block_y: u32, block_z: u32,
        _shared: u32, _stream: usize, arguments: *mut u64, _extra: *mut c_void
    ) {
        require([grid_y, grid_z, block_y, block_z] == [1; 4] && threads <= 1024, INVALID_VALUE)?;
        let (_, parameters) = KERNELS.get(function).ok_or(INVALID_HANDLE)?;
        let pointers = words(arguments, parameters.len() * 8).iter();
        let values: Vec<u64> = pointers.map(|pointer| words(*pointer as *mut u64, 8)[0]).collect();
        kernels::launch(machine, function, (blocks, threads), &values)
    }

    fn cuMulticastGetGranularity(bytes: Out<usize>, _team: &Team, _kind: u32) {
        give(bytes, GRANULARITY)
    }
    fn cuMulticastCreate(object: Out<u64>, team: &Team) {
        require(team.devices > 1 && team.bytes.is_multiple_of(GRANULARITY), INVALID_VALUE)?;
        require((team.handle_types, team.flags) == (1, 0), INVALID_VALUE)?;
        machine.team.0 = team.devices;
        give(object, TEAM)
    }
    fn cuMulticastAddDevice(object: u64, device: i32) {
        let gpu = machine.gpu(device)?;
        require(object == TEAM && machine.team.1.insert(gpu), INVALID_VALUE)
    }
    fn cuMemCreate(memory: Out<u64>, bytes: usize, allocation: &Allocation, _flags: u64) {
        let Allocation { kind, handle_types, location_kind, device, rest } = *allocation;
        require((kind, handle_types, location_kind, rest) == (1, 1, 1, [0; 2]), INVALID_VALUE)?;
        give(memory, machine.allocate(machine.gpu(device)?, bytes)?)
    }
    fn cuMulticastBindMem(object: u64, _offset: usize, memory: u64, _from: usize, bytes: usize, _flags: u64) {
        let ((gpu, _), (wanted, members)) = (machine.locate(memory, bytes)?, &machine.team);
        suffer((members.len() < *wanted as usize).then_some(Effect::Hang))?;
        require(object == TEAM && members.contains(&gpu), INVALID_VALUE)?;
        suffer(machine.fault(Stage::Bind, gpu))
    }
    fn cuMulticastUnbind(object: u64, device: i32, _offset: usize, _bytes: usize) {
        require(object == TEAM && machine.team.1.contains(&machine.gpu(device)?), INVALID_VALUE)
    }
    fn cuMemRelease(handle: u64) {
        match handle {
            TEAM => Ok(()),
            memory => machine.free(memory),
        }
    }
}
