//! What is kept on disk: the state, replaced whole at each change, and the history, which only grows.

mod codec;
pub mod copies;
mod file;
pub mod history;
mod later;

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;

use crate::host::{Deadline, Lock};
use crate::model::config::Paths;
use crate::model::{HistoryEntry, State};
use copies::{Copies, Latest, Saved};
use file::Directory;

/// The lock is never held across a probe or a Slurm call, so only a stuck disk can use this up.
const LOCK_LIMIT: Duration = Duration::from_secs(10);

pub struct Store {
    copies: Copies<Directory>,
    latest: Latest,
    unsaved: Option<Rc<Saved>>,
    troubles: Vec<Trouble>,
}

#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    #[error("cannot read the state in {0}: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("the state in {0} is damaged; its holds are restored from the history")]
    Damaged(PathBuf),
    #[error("the state in {0} has format {1}, from a newer gpuvet, and is left as it is")]
    TooNew(PathBuf, u32),
    #[error("cannot write the state in {0}: {1}")]
    Unwritable(PathBuf, io::Error),
    #[error("the state could not be saved anywhere: {0}")]
    NoLock(io::Error),
    #[error("cannot write the history: {0}")]
    NoHistory(io::Error),
}

impl Store {
    pub fn new(paths: &Paths) -> Self {
        let codec = Rc::default();
        Self {
            copies: Copies {
                home: Directory {
                    path: paths.state_dir.clone(),
                    outlasts_a_boot: true,
                    codec: Rc::clone(&codec),
                },
                fallback: Directory {
                    path: paths.run_dir(),
                    outlasts_a_boot: false,
                    codec,
                },
            },
            latest: Latest::default(),
            unsaved: None,
            troubles: Vec::new(),
        }
    }

    /// Reads the state afresh, and changes nothing.
    pub fn read(&mut self) -> State {
        self.read_shared().state.clone()
    }

    /// The same, without a copy.
    pub fn read_shared(&mut self) -> Rc<Saved> {
        self.latest = self.copies.read(self.unsaved.clone(), &mut self.troubles);
        self.latest.saved.clone().unwrap_or_default()
    }

    pub fn lock(&self) -> io::Result<Lock> {
        let take = |dir: &Path| Lock::take(&dir.join("state.lock"), Deadline::after(LOCK_LIMIT));
        let [home, fallback] = self.dirs();
        take(fallback).or_else(|error| match error.kind() {
            io::ErrorKind::TimedOut => Err(error),
            _ => take(home),
        })
    }

    /// For a state that follows from one read under `lock`. A process that is killed at any point leaves
    /// the old state or the new. Returns whether the new one will outlast a reboot.
    pub fn save(&mut self, state: State, entries: &[HistoryEntry], lock: io::Result<Lock>) -> bool {
        let now = Timestamp::now();
        if let Err(error) = lock {
            self.troubles.push(Trouble::NoLock(error));
            self.unsaved = Some(self.latest.followed_by(state, now));
            return false;
        }
        // The history goes first. After a kill in between, a record is repeated rather than lost.
        let [home, fallback] = self.dirs();
        let at_home =
            history::bring_home(fallback, home).and_then(|()| history::append(home, entries));
        if let Err(error) = at_home.or_else(|_| history::append(fallback, entries)) {
            self.troubles.push(Trouble::NoHistory(error));
        }
        let written = self
            .copies
            .write(state, &self.latest, now, &mut self.troubles);
        self.unsaved = written.unsaved;
        written.is_home
    }

    /// What has gone wrong since the last call.
    pub fn take_troubles(&mut self) -> Vec<Trouble> {
        std::mem::take(&mut self.troubles)
    }

    /// The directories that may hold history, the usual one first.
    pub fn dirs(&self) -> [&Path; 2] {
        [&self.copies.home.path, &self.copies.fallback.path]
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}
