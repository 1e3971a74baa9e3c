//! `--gpuvet` and `--gpuvet-requeue`.
//!
//! Slurm calls the callbacks in the client, and again in slurmstepd. It also hands the options of
//! sbatch and salloc down to the sruns inside, whose own come later and so win.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use super::guard;
use super::slurm::{self, Handle, UserOption};
use super::step::Mode;

const ACCEPT: c_int = 0;
const REJECT: c_int = -1;

/// Where Slurm leaves sbatch's `--gpuvet` for the sruns inside the job.
const INHERITED_MODE: &CStr = c"SLURM_SPANK__SLURM_SPANK_OPTION_gpuvet_gpuvet";

static MODE: Mutex<Option<Mode>> = Mutex::new(None);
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
        name: c"gpuvet-requeue",
        value_name: None,
        help: c"run a batch job again if GPU hardware killed it",
        on_use: Some(on_requeue),
    });
}

/// The mode of the step that this slurmstepd runs.
pub fn mode(slurm: &Handle) -> Option<Mode> {
    let chosen = *MODE.lock().unwrap_or_else(PoisonError::into_inner);
    // Slurm 22.05 skips the callback for a batch script submitted with `--export=NONE`.
    chosen.or_else(|| Mode::named(&slurm.job_variable(INHERITED_MODE)?))
}

/// The epilog does the requeue, so the wish has to reach its environment.
pub fn forward_to_scripts(slurm: &Handle) {
    if REQUEUE.load(Ordering::Relaxed) {
        slurm.set_script_variable(c"GPUVET_REQUEUE", c"1");
    }
}

/// # Safety
///
/// `value` must be null or a C string.
unsafe extern "C" fn on_mode(_id: c_int, value: *const c_char, remote: c_int) -> c_int {
    // SAFETY: the caller's promise, and it is not null.
    let value = (!value.is_null()).then(|| unsafe { CStr::from_ptr(value) });
    let on_node = remote != 0;
    guard(|| choose_mode(&value.unwrap_or_default().to_string_lossy(), on_node)).unwrap_or(ACCEPT)
}

fn choose_mode(name: &str, on_node: bool) -> c_int {
    match Mode::named(name) {
        Some(mode) => *MODE.lock().unwrap_or_else(PoisonError::into_inner) = Some(mode),
        None if on_node => {}
        None => {
            slurm::log_error(format_args!(
                "--gpuvet takes quiet, report or strict, not {name:?}"
            ));
            return REJECT;
        }
    }
    ACCEPT
}

extern "C" fn on_requeue(_id: c_int, _value: *const c_char, _remote: c_int) -> c_int {
    guard(|| REQUEUE.store(true, Ordering::Relaxed));
    ACCEPT
}
