//! The symbols by which Slurm recognises a plugin.
//!
//! Slurm loads a plugin only if `plugin_version` names its own release. Filling that in at load
//! lets one file serve every release in [`release_of`]. On any other it stays zero, and Slurm
//! skips the plugin without calling a hook.

use std::ffi::{c_long, c_void};
use std::mem;
use std::sync::atomic::{AtomicU32, Ordering};

#[unsafe(export_name = "plugin_name")]
static NAME: [u8; 7] = *b"gpuvet\0";

#[unsafe(export_name = "plugin_type")]
static TYPE: [u8; 6] = *b"spank\0";

#[unsafe(export_name = "plugin_version")]
static VERSION: AtomicU32 = AtomicU32::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = adopt_host_release;

extern "C" fn adopt_host_release() {
    super::guard(|| {
        if let Some(release) = host_api_version().and_then(release_of) {
            VERSION.store(release, Ordering::Relaxed);
        }
    });
}

/// Looked up rather than linked, because gpuvet's own programs run this constructor too.
fn host_api_version() -> Option<c_long> {
    type ApiVersion = extern "C" fn() -> c_long;

    // SAFETY: the name is a C string. `slurm.h` declares `long slurm_api_version(void)`, and a
    // null pointer becomes `None`.
    let api_version = unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"slurm_api_version".as_ptr());
        mem::transmute::<*mut c_void, Option<ApiVersion>>(symbol)
    };
    api_version.map(|call| call())
}

/// The release with this API version, encoded as Slurm does.
///
/// This stands in for Slurm's own compatibility check, so add a release only once
/// `slurm-sys/check-bindings.sh` passes with its headers.
fn release_of(api_version: c_long) -> Option<u32> {
    let (year, month) = match api_version >> 16 {
        38 => (22, 5),
        39 => (23, 2),
        40 => (23, 11),
        41 => (24, 5),
        42 => (24, 11),
        43 => (25, 5),
        44 => (25, 11),
        45 => (26, 5),
        _ => return None,
    };
    Some((year << 16) | (month << 8))
}
