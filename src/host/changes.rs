//! Sleeps until the kernel logs a message or one of a few files changes. Nothing is polled.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::Errno;

use super::Deadline;

/// Tells a file from another that has taken its name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Identity {
    device: u64,
    inode: u64,
}

impl Identity {
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        Some(Self {
            device: file.dev(),
            inode: file.ino(),
        })
    }
}

pub struct Changes {
    inotify: OwnedFd,
    /// The watch on the first file.
    bell: i32,
}

impl Changes {
    /// The first file must exist. Of the directory, only its own end is of interest.
    pub fn to(files: &[&Path], directory: &Path) -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let gone = WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF;
        // An open file that is unlinked shows only as a change of its attributes.
        let changed = gone | WatchFlags::ATTRIB | WatchFlags::MODIFY;
        let bell = inotify::add_watch(&inotify, files[0], changed)?;
        let others = files[1..].iter().map(|file| (*file, changed));
        for (path, flags) in others.chain([(directory, gone)]) {
            match inotify::add_watch(&inotify, path, flags) {
                Ok(_) | Err(Errno::NOENT) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Self { inotify, bell })
    }

    /// Returns whether the first file has changed. A log that is a plain file has to be among the files.
    pub fn wait(&self, log: Option<BorrowedFd>, limit: Option<Deadline>) -> io::Result<bool> {
        let sources = [self.inotify.as_fd()].into_iter().chain(log);
        let mut sources: Vec<_> = sources
            .map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN))
            .collect();
        let limit = limit.and_then(|limit| Timespec::try_from(limit.remaining()).ok());
        match poll(&mut sources, limit.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }

        let mut buffer = [MaybeUninit::uninit(); 1024];
        let mut changes = inotify::Reader::new(&self.inotify, &mut buffer);
        let mut has_rung = false;
        while let Ok(change) = changes.next() {
            has_rung |= change.wd() == self.bell;
        }
        Ok(has_rung)
    }
}

/// For a process that is about to sleep. The kernel maps far more of a program than has been run, and
/// counts it all as resident. The pages stay in its cache, and come back as they are needed.
#[allow(unsafe_code)]
pub fn unmap_idle_code() {
    let code_in = |line: &str| {
        let (addresses, _) = line.split_once(" r-xp ")?;
        let (start, end) = addresses.split_once('-')?;
        let address = |digits| usize::from_str_radix(digits, 16).ok();
        Some(address(start)?..address(end)?).filter(|_| line.contains('/'))
    };
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    for code in maps.lines().filter_map(code_in) {
        // SAFETY: this is a read-only mapping of a file, so the same bytes are read from it again.
        unsafe { libc::madvise(code.start as _, code.len(), libc::MADV_DONTNEED) };
    }
}
