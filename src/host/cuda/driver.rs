//! The CUDA driver API, as far as the test needs it. Calls act on the thread's current context.
//!
//! Nothing is freed on drop: after an error a free can hang, and the process is about to end anyway.

use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::{mem, ptr, slice};

use libloading::Library;

use crate::model::{CudaCode, GpuUuid, TestFailure};

pub type Answer<T = ()> = Result<T, TestFailure>;

type Handle = *mut c_void;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Device(i32);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Context(Handle);

#[derive(Clone, Copy)]
pub struct Module(Handle);

/// Some of a GPU's memory, counted in 64-bit words.
#[derive(Clone, Copy)]
pub struct Region {
    address: u64,
    pub words: usize,
}

impl Region {
    pub fn bytes(self) -> usize {
        self.words * WORD
    }

    /// In order, with a shorter one at the end if need be.
    pub fn chunks(self, words: usize) -> impl Iterator<Item = Self> {
        (0..self.words).step_by(words).map(move |start| Self {
            address: self.address + (start * WORD) as u64,
            words: words.min(self.words - start),
        })
    }
}

/// Host memory that the GPUs reach directly.
pub struct Pinned(pub &'static mut [u64]);

/// A copy that can be queued and timed.
pub enum Transfer<'a> {
    ToGpu(&'a Pinned, Region),
    ToHost(Region, &'a mut Pinned),
    Between {
        from: (Region, Context),
        to: (Region, Context),
    },
}

/// Every parameter of our kernels is 64 bits wide.
pub enum Argument {
    Memory(Region),
    Number(u64),
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Attribute {
    Multiprocessors = 16,
    Integrated = 18,
    ComputeMode = 20,
    Multicast = 132,
}

/// `CUmulticastObjectProp`.
#[repr(C)]
struct Team {
    devices: u32,
    bytes: usize,
    handle_types: u64,
    flags: u64,
}

/// `CUmemAllocationProp`.
#[repr(C)]
struct Allocation {
    kind: u32,
    handle_types: u32,
    location_kind: u32,
    device: Device,
    rest: [u64; 2],
}

pub const WORD: usize = size_of::<u64>();
const PORTABLE: u32 = 1;
const NON_BLOCKING: u32 = 1;
const FILE_DESCRIPTOR: u32 = 1;
const PINNED: u32 = 1;
const ON_DEVICE: u32 = 1;

/// Calls a function by its exported name. The header hides suffixes such as `_v2` behind macros.
///
/// Each argument is written with its C type, and together they must be the prototype in `cuda.h`.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        let name = stringify!($name);
        // SAFETY: the types are those of the prototype. Each pointer is to a live local, or to memory
        // that is at least as long as the size beside it. The driver checks handles and device addresses.
        let status = unsafe {
            let function = $driver.0.get::<unsafe extern "C" fn($($type),*) -> u32>(name.as_bytes());
            function.map(|function| function($($argument),*))
        };
        outcome(name, status.ok())
    }};
}

fn outcome(call: &str, status: Option<u32>) -> Answer {
    match status {
        Some(0) => Ok(()),
        Some(code) => Err(TestFailure::Cuda {
            call: call.to_owned(),
            code: CudaCode(code),
        }),
        None => Err(TestFailure::CouldNotRun(format!(
            "the CUDA driver has no {call}"
        ))),
    }
}

/// Drivers differ in which of a function's two names they export.
fn or_if_absent(answer: Answer, other: impl FnOnce() -> Answer) -> Answer {
    match answer {
        Err(TestFailure::CouldNotRun(_)) => other(),
        answer => answer,
    }
}

/// It is never unloaded, since the library keeps threads of its own.
#[derive(Clone, Copy)]
pub struct Driver(&'static Library);

impl Driver {
    pub fn load(path: &Path) -> Answer<Self> {
        // SAFETY: this runs the library's initialisers, in a process that exists only to use it.
        let library = unsafe { Library::new(path) }.map_err(|error| {
            TestFailure::NoLibrary(format!(
                "cannot load CUDA (see paths.cuda-library): {error}"
            ))
        })?;
        Ok(Self(Box::leak(Box::new(library))))
    }

    pub fn init(self) -> Answer {
        call!(self, cuInit(0 => u32))
    }

    pub fn devices(self) -> Answer<Vec<(GpuUuid, Device)>> {
        let mut count = 0;
        call!(self, cuDeviceGetCount(&mut count => *mut i32))?;
        let open = |ordinal| {
            let mut device = Device(0);
            call!(self, cuDeviceGet(&mut device => *mut Device, ordinal => i32))?;
            Ok((self.uuid(device)?, device))
        };
        (0..count).map(open).collect()
    }

    fn uuid(self, device: Device) -> Answer<GpuUuid> {
        let mut bytes = [0; 16];
        or_if_absent(
            call!(self, cuDeviceGetUuid_v2(&mut bytes => *mut [u8; 16], device => Device)),
            || call!(self, cuDeviceGetUuid(&mut bytes => *mut [u8; 16], device => Device)),
        )?;
        let hex = format!("{:032x}", u128::from_be_bytes(bytes));
        let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|digits| &hex[digits]);
        Ok(GpuUuid(format!("GPU-{}", groups.join("-"))))
    }

    pub fn attribute(self, device: Device, id: Attribute) -> Answer<i32> {
        let mut value = 0;
        call!(self, cuDeviceGetAttribute(&mut value => *mut i32, id as u32 => u32, device => Device))?;
        Ok(value)
    }

    pub fn retain_context(self, device: Device) -> Answer<Context> {
        let mut context = Context(ptr::null_mut());
        call!(self, cuDevicePrimaryCtxRetain(&mut context => *mut Context, device => Device))?;
        Ok(context)
    }

    pub fn make_current(self, context: Context) -> Answer {
        call!(self, cuCtxSetCurrent(context => Context))
    }

    pub fn synchronize(self) -> Answer {
        call!(self, cuCtxSynchronize())
    }

    /// Free and total bytes.
    pub fn memory(self) -> Answer<(usize, usize)> {
        let (mut free, mut total) = (0, 0);
        call!(self, cuMemGetInfo_v2(&mut free => *mut usize, &mut total => *mut usize))?;
        Ok((free, total))
    }

    pub fn allocate(self, words: usize) -> Answer<Region> {
        let mut address = 0;
        call!(self, cuMemAlloc_v2(&mut address => *mut u64, words * WORD => usize))?;
        Ok(Region { address, words })
    }

    pub fn free(self, region: Region) -> Answer {
        call!(self, cuMemFree_v2(region.address => u64))
    }

    /// It is zeroed.
    pub fn allocate_pinned(self, words: usize) -> Answer<Pinned> {
        let mut start = ptr::null_mut();
        call!(self, cuMemHostAlloc(&mut start => *mut *mut u64, words * WORD => usize, PORTABLE => u32))?;
        // SAFETY: the driver has given us this many page-aligned bytes, which stay until `free_pinned`
        // takes the slice back. They are initialised here.
        Ok(Pinned(unsafe {
            start.write_bytes(0, words);
            slice::from_raw_parts_mut(start, words)
        }))
    }

    pub fn free_pinned(self, Pinned(words): Pinned) -> Answer {
        call!(self, cuMemFreeHost(words.as_mut_ptr() => *mut u64))
    }

    /// Sets every bit.
    pub fn blank(self, region: Region) -> Answer {
        call!(self, cuMemsetD32_v2(region.address => u64, u32::MAX => u32, region.words * 2 => usize))?;
        self.synchronize()
    }

    pub fn write(self, from: &[u64], to: Region) -> Answer {
        let from = from[..to.words].as_ptr();
        call!(self, cuMemcpyHtoD_v2(to.address => u64, from => *const u64, to.bytes() => usize))
    }

    pub fn read(self, from: Region, to: &mut [u64]) -> Answer {
        let to = to[..from.words].as_mut_ptr();
        call!(self, cuMemcpyDtoH_v2(to => *mut u64, from.address => u64, from.bytes() => usize))
    }

    pub fn can_reach(self, device: Device, peer: Device) -> Answer<bool> {
        let mut can = 0;
        call!(self, cuDeviceCanAccessPeer(&mut can => *mut i32, device => Device, peer => Device))?;
        Ok(can != 0)
    }

    pub fn enable_peer_access(self, peer: Context) -> Answer {
        match call!(self, cuCtxEnablePeerAccess(peer => Context, 0 => u32)) {
            Err(failure) if failure.code() == Some(CudaCode::PEER_ALREADY_ENABLED) => Ok(()),
            answer => answer,
        }
    }

    /// Makes the copy so many times, and returns the seconds that this took by the GPU's own clock.
    pub fn time(self, transfer: &mut Transfer, times: usize) -> Answer<f64> {
        let [mut stream, mut start, mut end] = [ptr::null_mut(); 3];
        call!(self, cuStreamCreate(&mut stream => *mut Handle, NON_BLOCKING => u32))?;
        call!(self, cuEventCreate(&mut start => *mut Handle, 0 => u32))?;
        call!(self, cuEventCreate(&mut end => *mut Handle, 0 => u32))?;

        call!(self, cuEventRecord(start => Handle, stream => Handle))?;
        (0..times).try_for_each(|_| self.queue(transfer, stream))?;
        call!(self, cuEventRecord(end => Handle, stream => Handle))?;
        call!(self, cuStreamSynchronize(stream => Handle))?;
        let mut millis = 0.0;
        or_if_absent(
            call!(self, cuEventElapsedTime(&mut millis => *mut f32, start => Handle, end => Handle)),
            || call!(self, cuEventElapsedTime_v2(&mut millis => *mut f32, start => Handle, end => Handle)),
        )?;

        call!(self, cuEventDestroy_v2(start => Handle))?;
        call!(self, cuEventDestroy_v2(end => Handle))?;
        call!(self, cuStreamDestroy_v2(stream => Handle))?;
        Ok(f64::from(millis) / 1e3)
    }

    /// The copy goes on after this returns, so the caller waits for the stream.
    fn queue(self, transfer: &mut Transfer, stream: Handle) -> Answer {
        match transfer {
            Transfer::ToGpu(from, to) => {
                let from = from.0[..to.words].as_ptr();
                call!(self, cuMemcpyHtoDAsync_v2(
                    to.address => u64, from => *const u64, to.bytes() => usize, stream => Handle
                ))
            }
            Transfer::ToHost(from, to) => {
                let to = to.0[..from.words].as_mut_ptr();
                call!(self, cuMemcpyDtoHAsync_v2(
                    to => *mut u64, from.address => u64, from.bytes() => usize, stream => Handle
                ))
            }
            Transfer::Between { from, to } => call!(self, cuMemcpyPeerAsync(
                to.0.address => u64, to.1 => Context, from.0.address => u64, from.1 => Context,
                from.0.bytes() => usize, stream => Handle
            )),
        }
    }

    /// The driver compiles the PTX for this GPU.
    pub fn load_module(self, ptx: &CStr) -> Answer<Module> {
        let mut module = ptr::null_mut();
        call!(self, cuModuleLoadData(&mut module => *mut Handle, ptx.as_ptr() => *const c_char))?;
        Ok(Module(module))
    }

    /// Runs a kernel to its end. `arguments` must be as many as it has parameters.
    pub fn launch(
        self,
        Module(module): Module,
        kernel: &CStr,
        (blocks, threads): (usize, usize),
        arguments: &[Argument],
    ) -> Answer {
        let mut function = ptr::null_mut();
        call!(self, cuModuleGetFunction(
            &mut function => *mut Handle, module => Handle, kernel.as_ptr() => *const c_char
        ))?;
        let pointer = |argument: &Argument| match argument {
            Argument::Memory(region) => ptr::from_ref(&region.address),
            Argument::Number(number) => ptr::from_ref(number),
        };
        let pointers: Vec<*const u64> = arguments.iter().map(pointer).collect();
        call!(self, cuLaunchKernel(
            function => Handle, blocks as u32 => u32, 1 => u32, 1 => u32, threads as u32 => u32, 1 => u32, 1 => u32,
            0 => u32, ptr::null_mut() => Handle, pointers.as_ptr() => *const *const u64, ptr::null_mut() => Handle
        ))?;
        self.synchronize()
    }

    /// Makes the smallest multicast object, binds memory of each device to it, and takes it apart again.
    pub fn bind_multicast(self, devices: &[Device]) -> Answer {
        let mut team = Team {
            devices: devices.len() as u32,
            bytes: 1 << 20,
            handle_types: FILE_DESCRIPTOR.into(),
            flags: 0,
        };
        let (mut bytes, mut object) = (0, 0);
        call!(self, cuMulticastGetGranularity(&mut bytes => *mut usize, &team => *const Team, 0 => u32))?;
        team.bytes = bytes;
        call!(self, cuMulticastCreate(&mut object => *mut u64, &team => *const Team))?;
        // A bind blocks until every device has been added.
        for device in devices {
            call!(self, cuMulticastAddDevice(object => u64, *device => Device))?;
        }

        let mut bound = Vec::new();
        for &device in devices {
            let allocation = Allocation {
                kind: PINNED,
                handle_types: FILE_DESCRIPTOR,
                location_kind: ON_DEVICE,
                device,
                rest: [0; 2],
            };
            let mut memory = 0;
            call!(self, cuMemCreate(
                &mut memory => *mut u64, bytes => usize, &allocation => *const Allocation, 0 => u64
            ))?;
            call!(self, cuMulticastBindMem(
                object => u64, 0 => usize, memory => u64, 0 => usize, bytes => usize, 0 => u64
            ))?;
            bound.push((device, memory));
        }
        for (device, memory) in bound {
            call!(self, cuMulticastUnbind(object => u64, device => Device, 0 => usize, bytes => usize))?;
            call!(self, cuMemRelease(memory => u64))?;
        }
        call!(self, cuMemRelease(object => u64))
    }
}

/// Moves this thread to those CPUs, as far as its cgroup allows, so that new memory is near them.
pub fn move_to_cpus(cpus: impl Iterator<Item = usize>) {
    // SAFETY: all zeros is an empty set, each CPU is within its size, and the call only reads it.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        for cpu in cpus.take_while(|cpu| *cpu < libc::CPU_SETSIZE as usize) {
            libc::CPU_SET(cpu, &mut set);
        }
        libc::sched_setaffinity(0, size_of_val(&set), &set);
    }
}
