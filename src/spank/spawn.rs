//! Starts the helper free of slurmstepd's descriptors, signal settings and environment.
//!
//! `std::process::Command` can shed those only after a full fork, and forking slurmstepd twice a
//! step adds measurably to a short `srun`. `posix_spawn` copies no memory.

use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int, c_short};
use std::io::{self, PipeReader};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::{env, fs, iter, mem, ptr};

/// A child that leads its own process group.
pub struct Child {
    pub pid: libc::pid_t,
}

impl Child {
    /// Reaps the child if it has exited. Only by its id: the other children are the job's tasks.
    pub fn try_wait(&self) -> io::Result<Option<ExitStatus>> {
        let mut status = 0;
        // SAFETY: writes one integer.
        match unsafe { libc::waitpid(self.pid, &raw mut status, libc::WNOHANG) } {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(None),
            _ => Ok(Some(ExitStatus::from_raw(status))),
        }
    }
}

/// Returns the child and its standard output.
pub fn isolated(
    program: &Path,
    arguments: &[OsString],
    kept_variables: &[&str],
) -> io::Result<(Child, PipeReader)> {
    let words = iter::once(program.as_os_str()).chain(arguments.iter().map(OsString::as_os_str));
    let words = c_strings(words)?;
    let variables = c_strings(kept_variables.iter().copied().filter_map(assignment))?;

    let (reader, writer) = io::pipe()?;
    let actions = FileActions::keeping_only(writer.as_raw_fd())?;
    let attributes = Attributes::fresh_signals_and_group()?;

    let mut pid = 0;
    // SAFETY: both arrays end in a null pointer, and they and their strings outlive the call.
    check(with_safe_umask(|| unsafe {
        libc::posix_spawn(
            &raw mut pid,
            words[0].as_ptr(),
            &raw const actions.0,
            &raw const attributes.0,
            null_terminated(&words).as_ptr(),
            null_terminated(&variables).as_ptr(),
        )
    }))?;
    Ok((Child { pid }, reader))
}

/// By the time tasks exit, slurmstepd has the job's umask, and the helper writes root's files.
fn with_safe_umask<T>(action: impl FnOnce() -> T) -> T {
    // SAFETY: `umask` cannot fail and touches no memory.
    let set_umask = |mask| unsafe { libc::umask(mask) };
    let previous = set_umask(0o022);
    let result = action();
    set_umask(previous);
    result
}

/// `NAME=value`, if the variable is set.
fn assignment(name: &str) -> Option<OsString> {
    Some([name.into(), env::var_os(name)?].join(OsStr::new("=")))
}

fn c_strings(texts: impl Iterator<Item = impl AsRef<OsStr>>) -> io::Result<Vec<CString>> {
    texts
        .map(|text| Ok(CString::new(text.as_ref().as_bytes())?))
        .collect()
}

fn null_terminated(strings: &[CString]) -> Vec<*mut c_char> {
    let pointers = strings.iter().map(|string| string.as_ptr().cast_mut());
    pointers.chain([ptr::null_mut()]).collect()
}

/// The `posix_spawn` family returns its error number rather than setting `errno`.
fn check(error: c_int) -> io::Result<()> {
    match error {
        0 => Ok(()),
        _ => Err(io::Error::from_raw_os_error(error)),
    }
}

struct FileActions(libc::posix_spawn_file_actions_t);

impl FileActions {
    fn keeping_only(stdout: RawFd) -> io::Result<Self> {
        const NULL: &CStr = c"/dev/null";

        // Listed, because the C library can close a whole range only from glibc 2.34.
        let others: Vec<RawFd> = fs::read_dir("/proc/self/fd")?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .filter(|&descriptor| descriptor > libc::STDERR_FILENO)
            .collect();

        // SAFETY: the structure is plain data, and is initialised before anything is added.
        unsafe {
            let mut actions = Self(mem::zeroed());
            let list = &raw mut actions.0;
            check(libc::posix_spawn_file_actions_init(list))?;
            check(libc::posix_spawn_file_actions_adddup2(
                list,
                stdout,
                libc::STDOUT_FILENO,
            ))?;
            for stream in [libc::STDIN_FILENO, libc::STDERR_FILENO] {
                check(libc::posix_spawn_file_actions_addopen(
                    list,
                    stream,
                    NULL.as_ptr(),
                    libc::O_RDWR,
                    0,
                ))?;
            }
            for descriptor in others {
                check(libc::posix_spawn_file_actions_addclose(list, descriptor))?;
            }
            Ok(actions)
        }
    }
}

impl Drop for FileActions {
    fn drop(&mut self) {
        // SAFETY: it was initialised, and is not used again.
        unsafe { libc::posix_spawn_file_actions_destroy(&raw mut self.0) };
    }
}

struct Attributes(libc::posix_spawnattr_t);

impl Attributes {
    fn fresh_signals_and_group() -> io::Result<Self> {
        // The group id is left at zero, which asks for a new group.
        const FLAGS: c_int = libc::POSIX_SPAWN_SETSIGMASK
            | libc::POSIX_SPAWN_SETSIGDEF
            | libc::POSIX_SPAWN_SETPGROUP;

        // SAFETY: the structures are plain data, and each is initialised before it is read.
        unsafe {
            let (mut none, mut all) = (mem::zeroed(), mem::zeroed());
            libc::sigemptyset(&raw mut none);
            libc::sigfillset(&raw mut all);

            let mut attributes = Self(mem::zeroed());
            let settings = &raw mut attributes.0;
            check(libc::posix_spawnattr_init(settings))?;
            check(libc::posix_spawnattr_setsigmask(settings, &raw const none))?;
            check(libc::posix_spawnattr_setsigdefault(
                settings,
                &raw const all,
            ))?;
            check(libc::posix_spawnattr_setflags(settings, FLAGS as c_short))?;
            Ok(attributes)
        }
    }
}

impl Drop for Attributes {
    fn drop(&mut self) {
        // SAFETY: it was initialised, and is not used again.
        unsafe { libc::posix_spawnattr_destroy(&raw mut self.0) };
    }
}
