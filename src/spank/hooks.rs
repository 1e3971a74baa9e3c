//! The functions that Slurm calls. Each reports success whatever happens, because an error from a
//! `required` plugin fails the job and can drain the node.
//!
//! There is no `job_prolog` or `job_epilog`: exporting either costs every job an extra process.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use slurm_sys::ESPANK_SUCCESS;

use super::session::Session;
use super::slurm::{self, Context, Handle};
use super::step::{Admission, REFUSED_STATUS};
use super::{guard, last_line, options};

type Argv = *const *const c_char;

/// One slurmstepd runs one step.
static SESSION: Mutex<Option<Session>> = Mutex::new(None);

/// Kept outside [`SESSION`] because tasks read it after a fork, where no lock is safe.
static REFUSED: AtomicBool = AtomicBool::new(false);

fn session() -> MutexGuard<'static, Option<Session>> {
    SESSION.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The words on the plugin's line in `plugstack.conf`.
///
/// # Safety
///
/// `argv` must point to `argc` C strings that outlive the iterator.
unsafe fn arguments<'a>(argc: c_int, argv: Argv) -> impl Iterator<Item = &'a OsStr> {
    (0..argc as isize).map(move |index| {
        // SAFETY: the caller's promise; the index is below `argc`.
        let argument = unsafe { CStr::from_ptr(*argv.offset(index)) };
        OsStr::from_bytes(argument.to_bytes())
    })
}

#[unsafe(no_mangle)]
extern "C" fn slurm_spank_init(slurm: Handle, _argc: c_int, _argv: Argv) -> c_int {
    guard(|| options::register(&slurm));
    ESPANK_SUCCESS
}

/// On a node this runs as root, before anything printed can reach the user.
///
/// # Safety
///
/// `argv` must point to `argc` C strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn slurm_spank_init_post_opt(slurm: Handle, argc: c_int, argv: Argv) -> c_int {
    guard(|| match slurm::context() {
        Context::Client => options::forward_to_scripts(&slurm),
        Context::Step => {
            // SAFETY: the caller's promise.
            let arguments = unsafe { arguments(argc, argv) };
            if let Some(mut started) = Session::open(&slurm, arguments) {
                REFUSED.store(
                    started.start_step() == Admission::Refused,
                    Ordering::Relaxed,
                );
                *session() = Some(started);
            }
        }
        Context::Other => {}
    });
    ESPANK_SUCCESS
}

/// Runs in srun, once its step has a number.
///
/// # Safety
///
/// `argv` must point to `argc` C strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn slurm_spank_local_user_init(slurm: Handle, argc: c_int, argv: Argv) -> c_int {
    // SAFETY: the caller's promise.
    guard(|| last_line::prepare(&slurm, unsafe { arguments(argc, argv) }));
    ESPANK_SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn slurm_spank_user_init(_slurm: Handle, _argc: c_int, _argv: Argv) -> c_int {
    guard(|| session().as_mut().map(Session::print_start_lines));
    ESPANK_SUCCESS
}

/// Runs in each task, between its fork and its exec.
#[unsafe(no_mangle)]
extern "C" fn slurm_spank_task_init(_slurm: Handle, _argc: c_int, _argv: Argv) -> c_int {
    guard(|| {
        if REFUSED.load(Ordering::Relaxed) {
            // SAFETY: ends only this task, and runs none of slurmstepd's exit handlers. An error
            // would not do: Slurm ignores those from an `optional` plugin.
            unsafe { libc::_exit(REFUSED_STATUS) }
        }
    });
    ESPANK_SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn slurm_spank_task_exit(slurm: Handle, _argc: c_int, _argv: Argv) -> c_int {
    guard(|| {
        if let Some(session) = session().as_mut() {
            let succeeded = slurm
                .task_exit_status()
                .is_some_and(|status| status.success());
            session.task_exited(succeeded);
        }
    });
    ESPANK_SUCCESS
}
