//! File locks. The kernel releases them when their holder dies, so none is ever stale.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use super::Deadline;

fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens for reading and appending, and makes the file and its directory if need be.
///
/// Whoever can read a file can lock it, so these are for root alone.
pub fn open_private(path: &Path) -> io::Result<File> {
    let open = || {
        OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path)
    };
    match (open(), path.parent()) {
        (Err(error), Some(dir)) if error.kind() == io::ErrorKind::NotFound => {
            create_private_dir(dir).and_then(|()| open())
        }
        (result, _) => result,
    }
}

/// Held until dropped.
#[derive(Debug)]
pub struct Lock {
    file: File,
}

impl Lock {
    pub fn take(path: &Path, deadline: Deadline) -> io::Result<Self> {
        const LONGEST_PAUSE: Duration = Duration::from_millis(20);
        let file = open_private(path)?;
        let mut pause = Duration::from_micros(250);
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { file }),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if deadline.sleep_if_time_left(pause) => {
                    pause = LONGEST_PAUSE.min(pause * 2)
                }
                Err(TryLockError::WouldBlock) => {
                    let message = format!("another process holds {}", path.display());
                    return Err(io::Error::new(io::ErrorKind::TimedOut, message));
                }
            }
        }
    }

    /// A child that is given this file keeps the lock if we are killed, but not once we drop it.
    pub fn share(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    pub fn is_held(path: &Path) -> bool {
        File::open(path)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}
