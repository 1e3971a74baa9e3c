//! Has srun say, as the last thing that it does, which node and GPU failed first.
//!
//! No hook of Slurm's knows srun's exit status, and a step that succeeds must cost no query. glibc's
//! `on_exit` does know it.

use std::ffi::{CString, OsStr, c_int, c_void};
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::{process, ptr};

use super::settings::Settings;
use super::slurm::Handle;
use super::step::{Call, Mode, Step};
use super::{guard, helper, options};

/// The helper runs as the user here, and has to find Slurm as the user's shell does.
const KEPT_VARIABLES: [&str; 4] = ["SLURM_CONF", "SLURM_CONF_SERVER", "PATH", "LD_LIBRARY_PATH"];

struct Launched {
    /// A child that srun forks inherits the exit handler.
    pid: u32,
    settings: Settings,
    step: Step,
}

static LAUNCHED: OnceLock<Launched> = OnceLock::new();

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// On a single node, the step's own verdict is already the last word.
pub fn prepare<'a>(slurm: &Handle, arguments: impl IntoIterator<Item = &'a OsStr>) -> Option<()> {
    if !slurm.spans_nodes() || options::MODE.given() == Some(Mode::Quiet) {
        return None;
    }
    let launched = Launched {
        pid: process::id(),
        settings: Settings::parse(arguments, Path::exists).ok()?,
        step: Step {
            job_id: slurm.job_id()?,
            id: slurm.step_id(),
            ..Step::default()
        },
    };
    LAUNCHED.set(launched).ok()?;
    // SAFETY: the plugin is linked with `-z nodelete`, so the handler stays mapped until the exit.
    unsafe { on_exit(at_exit, ptr::null_mut()) };
    Some(())
}

extern "C" fn at_exit(status: c_int, _argument: *mut c_void) {
    guard(|| {
        let is_due = |launched: &&Launched| status != 0 && launched.pid == process::id();
        let Launched { settings, step, .. } = LAUNCHED.get().filter(is_due)?;
        let call = Call::LastLine;
        let arguments = step.arguments(call, settings.config.as_deref());
        // Slurm's log is closed by now.
        let print = |line: CString| drop(writeln!(io::stderr(), "{}", line.to_string_lossy()));
        let limit = call.time_limit();
        helper::run(&settings.program, &arguments, &KEPT_VARIABLES, limit, print).ok()
    });
}
