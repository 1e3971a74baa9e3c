//! `--gpuvet`, `--gpuvet-on-fault` and `--gpuvet-requeue`.
//!
//! Slurm calls the callbacks in the client, and again in slurmstepd. It also hands the options of
//! sbatch and salloc down to the sruns inside, whose own come later and so win.

use std::ffi::{CStr, c_char, c_int};
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use super::guard;
use super::slurm::{self, Handle, UserOption};
use super::step::{Mode, OnFault};

const ACCEPT: c_int = 0;
const REJECT: c_int = -1;

/// An option that takes one of a few words.
pub struct Choice<T> {
    usage: &'static str,
    /// Where Slurm leaves sbatch's choice for the sruns inside the job.
    inherited: &'static CStr,
    chosen: Mutex<Option<T>>,
}

pub static MODE: Choice<Mode> = Choice {
    usage: "--gpuvet takes quiet, report or strict",
    inherited: c"SLURM_SPANK__SLURM_SPANK_OPTION_gpuvet_gpuvet",
    chosen: Mutex::new(None),
};
pub static ON_FAULT: Choice<OnFault> = Choice {
    usage: "--gpuvet-on-fault takes warn or stop",
    inherited: c"SLURM_SPANK__SLURM_SPANK_OPTION_gpuvet_gpuvet_on_fault",
    chosen: Mutex::new(None),
};
static REQUEUE: AtomicBool = AtomicBool::new(false);

pub fn register(slurm: &Handle) {
    slurm.register(&UserOption {
        name: c"gpuvet",
        value_name: Some(c"MODE"),
        help: c"quiet: say nothing about GPU faults; report: also show GPU health when all is \
                well; strict: refuse to start a step on faulted GPUs (exit status 75)",
        on_use: Some(on_mode),
    });
    slurm.register(&UserOption {
        name: c"gpuvet-on-fault",
        value_name: Some(c"ACTION"),
        help: c"warn: say so when a GPU dies under the job; stop: also end the steps on that GPU",
        on_use: Some(on_fault),
    });
    slurm.register(&UserOption {
        name: c"gpuvet-requeue",
        value_name: None,
        help: c"run a batch job again if GPU hardware killed it",
        on_use: Some(on_requeue),
    });
}

/// The epilog does the requeue, so the wish has to reach its environment.
pub fn forward_to_scripts(slurm: &Handle) {
    if REQUEUE.load(Ordering::Relaxed) {
        slurm.set_script_variable(c"GPUVET_REQUEUE", c"1");
    }
}

impl<T: Copy + FromStr> Choice<T> {
    /// As this process was told it.
    pub fn given(&self) -> Option<T> {
        *self.chosen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Slurm 22.05 skips the callback for a batch script submitted with `--export=NONE`.
    pub fn for_step(&self, slurm: &Handle) -> Option<T> {
        self.given()
            .or_else(|| slurm.job_variable(self.inherited)?.parse().ok())
    }

    /// # Safety
    ///
    /// `value` must be null or a C string.
    unsafe fn choose(&self, value: *const c_char, on_node: bool) -> c_int {
        // SAFETY: the caller's promise, and it is not null.
        let value = (!value.is_null()).then(|| unsafe { CStr::from_ptr(value) });
        let word = value.unwrap_or_default().to_string_lossy();
        match word.parse() {
            Ok(choice) => {
                *self.chosen.lock().unwrap_or_else(PoisonError::into_inner) = Some(choice)
            }
            Err(_) if on_node => {}
            Err(_) => {
                slurm::log_error(format_args!("{}, not {word:?}", self.usage));
                return REJECT;
            }
        }
        ACCEPT
    }
}

/// # Safety
///
/// `value` must be null or a C string.
unsafe extern "C" fn on_mode(_id: c_int, value: *const c_char, remote: c_int) -> c_int {
    // SAFETY: the caller's promise.
    guard(|| unsafe { MODE.choose(value, remote != 0) }).unwrap_or(ACCEPT)
}

/// # Safety
///
/// `value` must be null or a C string.
unsafe extern "C" fn on_fault(_id: c_int, value: *const c_char, remote: c_int) -> c_int {
    // SAFETY: the caller's promise.
    guard(|| unsafe { ON_FAULT.choose(value, remote != 0) }).unwrap_or(ACCEPT)
}

extern "C" fn on_requeue(_id: c_int, _value: *const c_char, _remote: c_int) -> c_int {
    guard(|| REQUEUE.store(true, Ordering::Relaxed));
    ACCEPT
}
