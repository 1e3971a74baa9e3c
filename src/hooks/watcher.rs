//! The process that waits on the kernel log while jobs run, and feeds the same loop as the hooks.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::{Duration, SystemTime};
use std::{env, thread};

use super::{Real, run};
use crate::host::changes::{Changes, Identity, unmap_idle_code};
use crate::host::{Deadline, Lock, NodeOptions, process};
use crate::model::config::{DEFAULT_PATH, Paths};
use crate::policy::{Event, Wake, needs_watcher};

/// Whoever asks if a watcher runs holds its lock for a moment.
const TIME_FOR_THE_LOCK: Duration = Duration::from_millis(200);
/// A fault's lines come in a burst, and are best judged together. A flood is taken in batches, too.
const TIME_FOR_A_BURST: Duration = Duration::from_millis(100);
/// After so many seconds of a faulty configuration, the next watcher is left to the health check.
const SECONDS_FOR_A_TYPO: u32 = 600;
/// An editor or a package manager replaces a file in several steps.
const TIME_TO_SETTLE: Duration = Duration::from_millis(200);

enum Ending {
    Over,
    /// The program, its configuration or the log has been replaced, or a job has just come.
    StartAfresh,
}

fn lock_file(paths: &Paths) -> PathBuf {
    paths.run_dir().join("watcher.lock")
}

pub fn is_running(paths: &Paths) -> bool {
    Lock::is_held(&lock_file(paths))
}

/// The watcher hears of any change to its lock's file. If there is none, there is no watcher.
pub(super) fn wake(paths: &Paths) {
    let _ = File::open(lock_file(paths)).and_then(|file| file.set_modified(SystemTime::now()));
}

pub(super) fn main(options: &NodeOptions) -> ExitCode {
    process::restore_signals();
    // The kernel calls us "exe", after the link that we were started through.
    let _ = fs::write("/proc/self/comm", "gpuvet-watcher");
    // The hooks report a faulty configuration.
    let (Ok(config), Ok(program)) = (options.load(), env::current_exe()) else {
        return ExitCode::FAILURE;
    };
    let program = program.to_string_lossy();
    let program = Path::new(program.trim_end_matches(" (deleted)"));
    let node = options.node();
    let mut real = Real::new(&node, &config, |_| {});
    match watch(&mut real, options, program) {
        Ok(Ending::Over) => return ExitCode::SUCCESS,
        Ok(Ending::StartAfresh) => {
            thread::sleep(TIME_TO_SETTLE);
            await_a_sound_configuration(options, &config.paths);
            let error = Command::new(program).args(env::args_os().skip(1)).exec();
            real.complain(format_args!("the watcher could not start afresh: {error}"));
        }
        Err(error) => real.complain(format_args!("cannot watch the kernel log: {error}")),
    }
    ExitCode::FAILURE
}

/// Like the hooks, the watcher decides nothing while the file has a mistake.
fn await_a_sound_configuration(options: &NodeOptions, paths: &Paths) {
    let has_a_mistake = || options.load().is_err() && config_file(options).exists();
    for _ in 0..SECONDS_FOR_A_TYPO {
        if !has_a_mistake() || !lock_file(paths).exists() {
            return;
        }
        thread::sleep(Duration::from_secs(1));
    }
}

fn config_file(options: &NodeOptions) -> &Path {
    options.config.as_deref().unwrap_or(DEFAULT_PATH.as_ref())
}

fn watch(real: &mut Real, options: &NodeOptions, program: &Path) -> io::Result<Ending> {
    let (config, paths) = (real.config, &real.config.paths);
    if !needs_watcher(&real.store.read(), config) {
        return Ok(Ending::Over);
    }
    let lock_file = lock_file(paths);
    let lock = match Lock::take(&lock_file, Deadline::after(TIME_FOR_THE_LOCK)) {
        Err(error) if error.kind() == io::ErrorKind::TimedOut => return Ok(Ending::Over),
        lock => lock?,
    };
    let kmsg = paths.on_host("dev/kmsg");
    let files = [&lock_file, &kmsg, program, config_file(options)];
    let changes = Changes::to(&files, &paths.state_dir)?;
    // The program may have been replaced already, so it is known by the file that is running.
    let running = Path::new(process::THIS_PROGRAM);
    let identities = [&*lock_file, &kmsg, running, config_file(options)].map(Identity::of);
    let had_a_home = paths.state_dir.exists();
    real.inspector.follow_the_log();

    let (mut why, mut alarm) = (Wake::Called, None);
    loop {
        if Identity::of(&lock_file) != identities[0] || had_a_home && !paths.state_dir.exists() {
            return Ok(Ending::Over);
        }
        if files.map(Identity::of) != identities || !options.load().is_ok_and(|now| now == *config)
        {
            return Ok(Ending::StartAfresh);
        }
        let process = run(Event::WatcherWakes(why), real);
        if !needs_watcher(&process.state, config) {
            break;
        }
        if why == Wake::Called || process.task.alarm.is_some() {
            alarm = process.task.alarm.map(Deadline::from);
        }
        drop(process);
        process::reap_children();

        let log = real.inspector.followed_log()?;
        let is_behind = log.is_behind;
        let limit = if is_behind {
            Some(Deadline::after(Duration::ZERO))
        } else {
            unmap_idle_code();
            alarm
        };
        let is_called = changes.wait(log.device, limit)? || alarm.is_some_and(Deadline::has_passed);
        why = if is_called {
            Wake::Called
        } else {
            Wake::KernelMessage
        };
        if !is_behind && !is_called {
            thread::sleep(TIME_FOR_A_BURST);
        }
    }

    // A prolog that came just now has seen the lock held, and relies on us.
    drop(lock);
    match needs_watcher(&real.store.read(), config) {
        true => Ok(Ending::StartAfresh),
        false => Ok(Ending::Over),
    }
}
