//! What the plugin does for one step on one node.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::thread;
use std::time::Duration;

use slurm_sys::{SLURM_BATCH_SCRIPT, SLURM_EXTERN_CONT, SLURM_MAX_NORMAL_STEP_ID};

use super::helper::{self, Outcome};
use super::options;
use super::settings::Settings;
use super::slurm::{self, Handle};
use super::step::{Admission, Call, GpuList, REFUSED_STATUS, Step, Tasks};

/// These come from slurmstepd's own environment, never from the job's.
const KEPT_VARIABLES: [&str; 2] = ["SLURM_CONF", "SLURMD_NODENAME"];
const RUNS_AFTER_A_KILL: usize = 3;
const PAUSE_AFTER_A_KILL: Duration = Duration::from_millis(50);

pub struct Session {
    settings: Settings,
    step: Step,
    tasks: Tasks,
    /// Held back until the user can hear them.
    start_lines: Vec<CString>,
    /// A helper that hung once would only cost the step another deadline.
    helper_hung: bool,
}

impl Session {
    /// Returns `None` where the plugin has nothing to do.
    pub fn open<'a>(
        slurm: &Handle,
        plugin_arguments: impl IntoIterator<Item = &'a OsStr>,
    ) -> Option<Self> {
        let step_id = slurm.step_id().filter(|&id| id != SLURM_EXTERN_CONT)?;
        let settings = Settings::parse(plugin_arguments, Path::exists)
            .inspect_err(|error| slurm::log_error(format_args!("{error}; steps go unchecked")))
            .ok()?;
        let step = Step {
            job_id: slurm.job_id()?,
            is_batch: step_id == SLURM_BATCH_SCRIPT,
            id: (step_id <= SLURM_MAX_NORMAL_STEP_ID).then_some(step_id),
            spans_nodes: slurm.spans_nodes(),
            mode: options::MODE.for_step(slurm),
            on_fault: options::ON_FAULT.for_step(slurm),
            gpus: slurm
                .job_variable(c"SLURM_STEP_GPUS")
                .and_then(GpuList::new),
        };
        Some(Self {
            settings,
            step,
            tasks: Tasks::new(slurm.local_task_count()?),
            start_lines: Vec::new(),
            helper_hung: false,
        })
    }

    pub fn start_step(&mut self) -> Admission {
        let mut lines = Vec::new();
        let exit_code = self.ask_helper(Call::Start, |line| lines.push(line));
        self.start_lines = lines;
        self.step.admission(exit_code)
    }

    pub fn print_start_lines(&mut self) {
        for line in self.start_lines.drain(..) {
            slurm::tell_user(&line);
        }
    }

    pub fn task_exited(&mut self, succeeded: bool) {
        if let Some(call) = self.tasks.record_exit(succeeded) {
            self.ask_helper(call, |line| slurm::tell_user(&line));
        }
    }

    /// Returns the helper's exit code, if it gave one. Its troubles are for the administrator.
    fn ask_helper(&mut self, call: Call, mut on_line: impl FnMut(CString)) -> Option<i32> {
        if self.helper_hung {
            return None;
        }
        let Settings { program, config } = &self.settings;
        let arguments = self.step.arguments(call, config.as_deref());
        let mut run = || {
            helper::run(
                program,
                &arguments,
                &KEPT_VARIABLES,
                call.time_limit(),
                &mut on_line,
            )
        };
        // While Slurm kills a step's processes, the helper counts as one of them.
        let was_killed = |outcome: &io::Result<Outcome>| matches!(outcome, Ok(Outcome::Exited(status)) if status.signal() == Some(libc::SIGKILL));
        let mut outcome = run();
        for _ in 0..RUNS_AFTER_A_KILL {
            if was_killed(&outcome) {
                thread::sleep(PAUSE_AFTER_A_KILL);
                outcome = run();
            }
        }
        let trouble = match outcome {
            Ok(Outcome::Exited(status)) => match status.code() {
                code @ Some(0 | REFUSED_STATUS) => return code,
                _ => format!("ended with {status}"),
            },
            Ok(Outcome::TimedOut) => {
                self.helper_hung = true;
                format!("was killed after {:?}", call.time_limit())
            }
            Err(error) => format!("could not be run: {error}"),
        };
        let (program, job_id) = (program.display(), self.step.job_id);
        slurm::log_info(format_args!("job {job_id}: {program} {trouble}"));
        None
    }
}
