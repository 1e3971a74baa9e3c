//! A safe way to make NVML's raw calls on one GPU.
//!
//! nvml-wrapper loads and starts the library. Its own queries are not used: they cannot address one link's
//! fields, reject enumeration values newer than their headers, and lack several calls altogether.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::time::Duration;

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::{self as sys, NvmlLib, nvmlDevice_t, nvmlReturn_t};

use crate::model::{NvmlCode, PciAddress};

pub type Answer<T> = Result<T, NvmlCode>;

/// A function as the loader found it, or did not.
type Symbol<F, E> = Result<F, E>;

type ProcessQuery =
    unsafe extern "C" fn(nvmlDevice_t, *mut c_uint, *mut sys::nvmlProcessInfo_t) -> nvmlReturn_t;

/// A C type for which all zeros is a valid value, and which NVML fills in through a pointer to one of it.
///
/// # Safety
/// It must hold nothing but integers, raw pointers, and arrays and unions of those.
pub unsafe trait Plain: Sized {
    fn zeroed() -> Self {
        // SAFETY: all zeros is valid by the trait's contract.
        unsafe { std::mem::zeroed() }
    }

    /// What a versioned structure must hold in its first field.
    fn version(number: u32) -> u32 {
        size_of::<Self>() as u32 | number << 24
    }
}

macro_rules! plain {
    ($($kind:ty),*) => {
        // SAFETY: each of these is an integer, a pointer, or a C structure of integers.
        $(unsafe impl Plain for $kind {})*
    };
}
plain! {
    u32, u64, nvmlDevice_t, sys::nvmlPciInfo_t, sys::nvmlMemory_t, sys::nvmlFieldValue_t,
    sys::nvmlRowRemapperHistogramValues_t, sys::nvmlEccSramErrorStatus_t, sys::nvmlRepairStatus_t,
    sys::nvmlGpuFabricInfo_t, sys::nvmlGpuFabricInfoV_t, sys::nvmlPlatformInfo_t, sys::nvmlProcessInfo_t
}

pub fn code_of(error: NvmlError) -> NvmlCode {
    match error {
        NvmlError::UnexpectedVariant(code) => NvmlCode(code),
        NvmlError::FailedToLoadSymbol(_) => NvmlCode::FUNCTION_NOT_FOUND,
        other => NvmlCode(other.into()),
    }
}

/// A GPU's handle, which stays valid for as long as NVML is loaded.
#[derive(Clone, Copy)]
pub struct Handle<'a> {
    raw: nvmlDevice_t,
    nvml: &'a Nvml,
}

// SAFETY: NVML is thread-safe, and a handle is an opaque token that we never dereference.
unsafe impl Send for Handle<'_> {}
// SAFETY: as above.
unsafe impl Sync for Handle<'_> {}

pub struct Device<'a> {
    handle: Handle<'a>,
    alarm: Cell<Option<NvmlCode>>,
}

/// A field of `nvmlDeviceGetFieldValues`, and the link or other scope that it is asked for.
#[derive(Clone, Copy, Debug)]
pub struct Field(pub u32, pub u32);

impl<'a> From<Handle<'a>> for Device<'a> {
    fn from(handle: Handle<'a>) -> Self {
        Self {
            handle,
            alarm: Cell::default(),
        }
    }
}

impl<'a> Device<'a> {
    pub fn open(nvml: &'a Nvml, index: u32) -> Answer<Self> {
        let device = nvml.device_by_index(index).map_err(code_of)?;
        // SAFETY: the handle is kept with a borrow of the library that issued it.
        let raw = unsafe { device.handle() };
        Ok(Handle { raw, nvml }.into())
    }

    pub fn lib(&self) -> &'a NvmlLib {
        self.handle.nvml.lib()
    }

    pub fn handle(&self) -> Handle<'a> {
        self.handle
    }

    /// The gravest code that any call so far has returned.
    pub fn alarm(&self) -> Option<NvmlCode> {
        self.alarm.get()
    }

    fn check(&self, code: nvmlReturn_t) -> Answer<()> {
        if code == sys::nvmlReturn_enum_NVML_SUCCESS {
            return Ok(());
        }
        let candidates = [self.alarm.get(), Some(NvmlCode(code))];
        self.alarm.set(
            NvmlCode::ALARMS
                .into_iter()
                .find(|alarm| candidates.contains(&Some(*alarm))),
        );
        Err(NvmlCode(code))
    }

    fn call<F: Copy, E>(
        &self,
        symbol: &Symbol<F, E>,
        mut invoke: impl FnMut(F, nvmlDevice_t) -> nvmlReturn_t,
    ) -> Answer<()> {
        let function = *symbol.as_ref().map_err(|_| NvmlCode::FUNCTION_NOT_FOUND)?;
        match self.check(invoke(function, self.handle.raw)) {
            Err(NvmlCode::NOT_READY) => {
                std::thread::sleep(Duration::from_millis(10));
                self.check(invoke(function, self.handle.raw))
            }
            answer => answer,
        }
    }

    pub fn get<T: Plain, E>(
        &self,
        symbol: &Symbol<unsafe extern "C" fn(nvmlDevice_t, *mut T) -> nvmlReturn_t, E>,
    ) -> Answer<T> {
        self.fill(symbol, T::zeroed())
    }

    /// For a structure whose version has to be set first.
    pub fn fill<T: Plain, E>(
        &self,
        symbol: &Symbol<unsafe extern "C" fn(nvmlDevice_t, *mut T) -> nvmlReturn_t, E>,
        mut value: T,
    ) -> Answer<T> {
        // SAFETY: the handle is live, and NVML writes at most one `T`.
        self.call(symbol, |function, gpu| unsafe { function(gpu, &mut value) })?;
        Ok(value)
    }

    /// For a query about one link, sensor or instance.
    pub fn get_at<T: Plain, E>(
        &self,
        symbol: &Symbol<unsafe extern "C" fn(nvmlDevice_t, c_uint, *mut T) -> nvmlReturn_t, E>,
        which: impl Into<c_uint>,
    ) -> Answer<T> {
        let (which, mut value) = (which.into(), T::zeroed());
        // SAFETY: the handle is live, NVML checks `which`, and it writes at most one `T`.
        self.call(symbol, |function, gpu| unsafe {
            function(gpu, which, &mut value)
        })?;
        Ok(value)
    }

    pub fn text<E>(
        &self,
        symbol: &Symbol<unsafe extern "C" fn(nvmlDevice_t, *mut c_char, c_uint) -> nvmlReturn_t, E>,
    ) -> Option<String> {
        const LONGEST: c_uint = 128;
        let mut buffer = [0u8; LONGEST as usize];
        // SAFETY: the handle is live, and NVML is told the buffer's length.
        self.call(symbol, |function, gpu| unsafe {
            function(gpu, buffer.as_mut_ptr().cast(), LONGEST)
        })
        .ok()?;
        let text = CStr::from_bytes_until_nul(&buffer).ok()?.to_string_lossy();
        (!text.is_empty()).then(|| crate::model::printable(&text))
    }

    pub fn mig_is_on(&self) -> Answer<bool> {
        let (mut current, mut pending) = (0, 0);
        // SAFETY: the handle is live, and each pointer is to one integer.
        self.call(&self.lib().nvmlDeviceGetMigMode, |function, gpu| unsafe {
            function(gpu, &mut current, &mut pending)
        })?;
        Ok(current != 0)
    }

    pub fn ecc_is_on(&self) -> Answer<bool> {
        let (mut current, mut pending) = (0, 0);
        // SAFETY: the handle is live, and each pointer is to one integer.
        self.call(&self.lib().nvmlDeviceGetEccMode, |function, gpu| unsafe {
            function(gpu, &mut current, &mut pending)
        })?;
        Ok(current != 0)
    }

    /// One call, unless the list is long. The driver stops at 950.
    pub fn processes<E>(
        &self,
        symbol: &Symbol<ProcessQuery, E>,
    ) -> Answer<Vec<sys::nvmlProcessInfo_t>> {
        let ask = |room: usize| {
            // Twice the room, in case a library's entries are longer than our header's.
            let mut list = vec![sys::nvmlProcessInfo_t::zeroed(); 2 * room];
            let mut count = 0;
            self.call(symbol, |function, gpu| {
                count = room as c_uint;
                // SAFETY: the handle is live, and NVML is told how many entries it may write.
                unsafe { function(gpu, &mut count, list.as_mut_ptr()) }
            })?;
            list.truncate(room.min(count as usize));
            Ok(list)
        };
        match ask(32) {
            Err(NvmlCode::INSUFFICIENT_SIZE) => ask(1024),
            answer => answer,
        }
    }

    pub fn mig_instance(&self, index: u32) -> Answer<Self> {
        let raw = self.get_at(&self.lib().nvmlDeviceGetMigDeviceHandleByIndex, index)?;
        Ok(Handle { raw, ..self.handle }.into())
    }

    /// Rows remapped for corrected and for uncorrectable errors, then the pending and failed flags.
    pub fn remapped_rows(&self) -> Answer<[u64; 4]> {
        let [mut corrected, mut uncorrectable, mut pending, mut failed] = [0; 4];
        self.call(&self.lib().nvmlDeviceGetRemappedRows, |function, gpu| {
            // SAFETY: the handle is live, and each pointer is to one integer.
            unsafe {
                function(
                    gpu,
                    &mut corrected,
                    &mut uncorrectable,
                    &mut pending,
                    &mut failed,
                )
            }
        })?;
        Ok([corrected, uncorrectable, pending, failed].map(u64::from))
    }

    pub fn retired_page_count(&self, cause: c_uint) -> Answer<u32> {
        let (mut count, mut unused) = (0, 0);
        let called = self.call(&self.lib().nvmlDeviceGetRetiredPages, |function, gpu| {
            count = 0;
            // SAFETY: the handle is live, and with a count of zero NVML writes no address.
            unsafe { function(gpu, cause, &mut count, &mut unused) }
        });
        match called {
            Ok(()) | Err(NvmlCode::INSUFFICIENT_SIZE) => Ok(count),
            Err(code) => Err(code),
        }
    }

    pub fn memory_is_unrepairable(&self) -> Answer<bool> {
        // The bindings lack this call. Its structure is the flag alone: the version is in the name.
        type Query = unsafe extern "C" fn(nvmlDevice_t, *mut c_uint) -> nvmlReturn_t;
        // SAFETY: this is the function's signature in nvml.h, and the library outlives the call.
        let symbol = unsafe {
            self.lib()
                .__library
                .get::<Query>(b"nvmlDeviceGetUnrepairableMemoryFlag_v1\0")
        };
        Ok(self.get(&symbol.map(|symbol| *symbol))? != 0)
    }

    pub fn nvlink_peer_status(&self, peer: Handle) -> Answer<u32> {
        const OVER_NVLINK: c_uint = 2;
        let mut status = 0;
        // SAFETY: both handles are live, and the pointer is to one integer.
        self.call(&self.lib().nvmlDeviceGetP2PStatus, |function, gpu| unsafe {
            function(gpu, peer.raw, OVER_NVLINK, &mut status)
        })?;
        Ok(status)
    }

    pub fn pcie_ancestor(&self, peer: Handle) -> Answer<u32> {
        let mut level = 0;
        let symbol = &self.lib().nvmlDeviceGetTopologyCommonAncestor;
        // SAFETY: both handles are live, and the pointer is to one integer.
        self.call(symbol, |function, gpu| unsafe {
            function(gpu, peer.raw, &mut level)
        })?;
        Ok(level)
    }

    /// One answer for each field, in order. The call can succeed while every field in it fails.
    pub fn fields(&self, fields: &[Field]) -> Vec<Answer<u64>> {
        if fields.is_empty() {
            return Vec::new();
        }
        let request = |field: &Field| sys::nvmlFieldValue_t {
            fieldId: field.0,
            scopeId: field.1,
            ..Plain::zeroed()
        };
        let mut values: Vec<_> = fields.iter().map(request).collect();
        let called = self.call(&self.lib().nvmlDeviceGetFieldValues, |function, gpu| {
            // SAFETY: the handle is live, and NVML is told how many entries there are.
            unsafe { function(gpu, values.len() as c_int, values.as_mut_ptr()) }
        });
        let answer = |value: &sys::nvmlFieldValue_t| {
            called
                .and_then(|()| self.check(value.nvmlReturn))
                .and_then(|()| number(value))
        };
        values.iter().map(answer).collect()
    }

    /// Fields that have no scope.
    pub fn scalars<const N: usize>(&self, ids: [u32; N]) -> [Answer<u64>; N] {
        let answers = self.fields(&ids.map(|id| Field(id, 0)));
        std::array::from_fn(|place| answers[place])
    }
}

fn number(field: &sys::nvmlFieldValue_t) -> Answer<u64> {
    // SAFETY: the union began as zeros, and every bit pattern is a valid integer.
    let number = unsafe {
        match field.valueType {
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_SHORT => {
                Some(field.value.usVal.into())
            }
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_INT => Some(field.value.uiVal.into()),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_SIGNED_INT => field.value.siVal.try_into().ok(),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_SIGNED_LONG_LONG => {
                field.value.sllVal.try_into().ok()
            }
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG
            | sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG_LONG => {
                Some(field.value.ullVal)
            }
            _ => None,
        }
    };
    number.ok_or(NvmlCode::NOT_SUPPORTED)
}

pub fn pci_address(info: &sys::nvmlPciInfo_t) -> Option<PciAddress> {
    Some(PciAddress {
        domain: info.domain,
        bus: info.bus.try_into().ok()?,
        device: info.device.try_into().ok()?,
    })
}
