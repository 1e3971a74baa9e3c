//! Safe wrappers for the calls that the plugin makes into Slurm.

use std::ffi::{CStr, CString, c_int};
use std::fmt::Display;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::ptr;

use slurm_sys as sys;

/// Room for a job variable and its NUL. A longer value reads as unset.
const VARIABLE_CAPACITY: usize = 1024;

/// The kind of program that loaded the plugin.
pub enum Context {
    /// srun, sbatch or salloc.
    Client,
    /// slurmstepd.
    Step,
    Other,
}

pub fn context() -> Context {
    // SAFETY: takes no arguments and only reads Slurm's own state.
    match unsafe { sys::spank_context() } {
        sys::S_CTX_LOCAL | sys::S_CTX_ALLOCATOR => Context::Client,
        sys::S_CTX_REMOTE => Context::Step,
        _ => Context::Other,
    }
}

/// A long option for srun, sbatch and salloc.
pub struct UserOption {
    pub name: &'static CStr,
    /// What `--help` calls the value, if the option takes one.
    pub value_name: Option<&'static CStr>,
    pub help: &'static CStr,
    pub on_use: sys::spank_opt_cb_f,
}

/// The handle that Slurm passes to a hook, valid until that hook returns.
///
/// Only Slurm makes one, by calling a hook, and the hook only lends it out.
#[repr(transparent)]
pub struct Handle(sys::spank_t);

impl Handle {
    pub fn job_id(&self) -> Option<u32> {
        // SAFETY: this item is a `uint32_t`.
        unsafe { self.item(sys::S_JOB_ID) }
    }

    pub fn step_id(&self) -> Option<u32> {
        // SAFETY: this item is a `uint32_t`.
        unsafe { self.item(sys::S_JOB_STEPID) }
    }

    pub fn spans_nodes(&self) -> bool {
        // SAFETY: this item is a `uint32_t`.
        unsafe { self.item::<u32>(sys::S_JOB_NNODES) }.is_some_and(|nodes| nodes > 1)
    }

    pub fn local_task_count(&self) -> Option<u32> {
        // SAFETY: this item is a `uint32_t`.
        unsafe { self.item(sys::S_JOB_LOCAL_TASK_COUNT) }
    }

    pub fn task_exit_status(&self) -> Option<ExitStatus> {
        // SAFETY: this item is an `int`.
        unsafe { self.item::<c_int>(sys::S_TASK_EXIT_STATUS) }.map(ExitStatus::from_raw)
    }

    /// # Safety
    ///
    /// `spank.h` must document `item` as taking one pointer to `T`.
    unsafe fn item<T: Default>(&self, item: sys::spank_item_t) -> Option<T> {
        let mut value = T::default();
        // SAFETY: the handle is live, and the caller vouches for the type.
        let result = unsafe { sys::spank_get_item(self.0, item, &raw mut value) };
        (result == sys::ESPANK_SUCCESS).then_some(value)
    }

    /// Reads the job's environment, which its user controls.
    pub fn job_variable(&self, name: &CStr) -> Option<String> {
        let mut buffer = [0_u8; VARIABLE_CAPACITY];
        let (start, capacity) = (buffer.as_mut_ptr().cast(), VARIABLE_CAPACITY as c_int);
        // SAFETY: the handle is live, and Slurm writes at most `capacity` bytes.
        let result = unsafe { sys::spank_getenv(self.0, name.as_ptr(), start, capacity) };
        if result != sys::ESPANK_SUCCESS {
            return None;
        }
        let value = CStr::from_bytes_until_nul(&buffer).ok()?;
        Some(value.to_string_lossy().into_owned())
    }

    /// Gives the job's prolog and epilog a variable, which Slurm prefixes with `SPANK_`.
    pub fn set_script_variable(&self, name: &CStr, value: &CStr) {
        // SAFETY: the handle is live, and Slurm copies both strings.
        let result =
            unsafe { sys::spank_job_control_setenv(self.0, name.as_ptr(), value.as_ptr(), 1) };
        if result != sys::ESPANK_SUCCESS {
            log_error(format_args!("cannot set {name:?}: Slurm error {result}"));
        }
    }

    pub fn register(&self, option: &UserOption) {
        let value_name = option.value_name.map_or(ptr::null(), CStr::as_ptr);
        let mut entry = sys::spank_option {
            name: option.name.as_ptr().cast_mut(),
            arginfo: value_name.cast_mut(),
            usage: option.help.as_ptr().cast_mut(),
            has_arg: option.value_name.is_some().into(),
            val: 0,
            cb: option.on_use,
        };
        // SAFETY: the handle is live. Slurm copies the option and never writes to its strings.
        let result = unsafe { sys::spank_option_register(self.0, &raw mut entry) };
        if result != sys::ESPANK_SUCCESS {
            let name = option.name;
            log_error(format_args!("cannot add {name:?}: Slurm error {result}"));
        }
    }
}

/// Prints a line on the user's terminal or in the job's output, from `user_init` to `task_exit`.
pub fn tell_user(line: &CStr) {
    // SAFETY: the format takes exactly one C string.
    unsafe { sys::slurm_spank_log(c"%s".as_ptr(), line.as_ptr()) }
}

/// Reports an error: to the user in a client, and to slurmd's log before a step's tasks start.
pub fn log_error(message: impl Display) {
    // SAFETY: the format takes exactly one C string.
    unsafe { sys::slurm_error(c"%s".as_ptr(), prefixed(message).as_ptr()) }
}

/// Writes to slurmd's log, and never into a job's output.
pub fn log_info(message: impl Display) {
    // SAFETY: the format takes exactly one C string.
    unsafe { sys::slurm_info(c"%s".as_ptr(), prefixed(message).as_ptr()) }
}

fn prefixed(message: impl Display) -> CString {
    CString::new(format!("gpuvet: {message}")).unwrap_or_default()
}
