//! The test's child process: it loads CUDA, takes one trial's steps, and exits.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};

use super::driver::Driver;
use super::session::Session;
use super::{copies, exercises};
use crate::host::process::exit_at_once;
use crate::host::{Deadline, Lock};
use crate::model::config::Paths;
use crate::model::{Passed, StepResult, TestFailure, TestStep, Trial};

const FLAG: &str = "--internal-cuda-test";
/// For an earlier child that was killed to die.
pub const LOCK_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Orders {
    parent: u32,
    library: PathBuf,
    run_dir: PathBuf,
    uvm_device: PathBuf,
    trial: Trial,
}

pub fn arguments(paths: &Paths, trial: &Trial) -> io::Result<[OsString; 2]> {
    let orders = Orders {
        parent: std::process::id(),
        library: paths.cuda_library.clone(),
        run_dir: paths.run_dir(),
        uvm_device: paths.on_host("dev/nvidia-uvm"),
        trial: trial.clone(),
    };
    Ok([FLAG.into(), serde_json::to_string(&orders)?.into()])
}

/// Every program that can test calls this first. It does not return if this process is a trial.
pub fn serve_if_asked() {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next().is_none_or(|first| first != FLAG) {
        return;
    }
    let orders = arguments.next().unwrap_or_default();
    let Ok(orders) = serde_json::from_slice::<Orders>(orders.as_encoded_bytes()) else {
        return;
    };
    // Unwinding would call into a driver that may hang, and a bug of ours would pass for a hung GPU.
    std::panic::set_hook(Box::new(|_| std::process::abort()));
    let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
    if Pid::as_raw(rustix::process::getppid()) as u32 == orders.parent
        && let Err(failure) = serve(&orders)
    {
        send(&Err(failure));
    }
    // The kernel frees everything, and cannot be held up as the library's own clean-up can.
    exit_at_once();
}

fn serve(orders: &Orders) -> Result<(), TestFailure> {
    lock_gpus(orders)?;
    let driver = Driver::load(&orders.library)?;
    send(&Ok(Passed::Plainly));

    let mut session = Session::start(driver, &orders.trial, &orders.uvm_device)?;
    for step in &orders.trial.steps {
        send(&Ok(match *step {
            TestStep::Alone(gpu, exercise) => exercises::run(&mut session, gpu, exercise)?,
            TestStep::Copy(route) => copies::time(&mut session, route)?,
            TestStep::Multicast => copies::set_up_multicast(&mut session)?,
        }));
    }
    Ok(())
}

/// The locks last until this process is gone, so a child that is stuck in the driver gets no company.
/// An ordinary user cannot open them, and goes without.
fn lock_gpus(orders: &Orders) -> Result<(), TestFailure> {
    let deadline = Deadline::after(LOCK_PATIENCE);
    for gpu in &orders.trial.gpus {
        let file = orders.run_dir.join(format!("test-{}.lock", gpu.uuid.0));
        match Lock::take(&file, deadline) {
            Ok(lock) => std::mem::forget(lock),
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                let why = "the process of another test is still on the GPU";
                return Err(TestFailure::CouldNotRun(why.into()));
            }
            Err(_) => {}
        }
    }
    Ok(())
}

/// Our standard input is a pipe to the parent.
fn send(result: &StepResult) {
    let write = || {
        let line = serde_json::to_string(result)? + "\n";
        File::from(io::stdin().as_fd().try_clone_to_owned()?).write_all(line.as_bytes())
    };
    if write().is_err() {
        exit_at_once();
    }
}
