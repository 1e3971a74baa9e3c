//! What is kept on disk: the state, replaced whole at each change, and the history, which only grows.

mod file;
pub mod history;

use std::cell::{Ref, RefCell};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use crate::host::{Deadline, Lock};
use crate::model::config::Paths;
use crate::model::{HistoryEntry, State};
use file::{Found, Saved};

/// The lock is never held across a probe or a Slurm call, so only a stuck disk can use this up.
const LOCK_LIMIT: Duration = Duration::from_secs(10);

/// The state lives in its own directory or, when that cannot be written, under `/run`. Each save has a
/// higher generation than the last, and the highest wins, wherever it is.
pub struct Store {
    home: PathBuf,
    fallback_dir: PathBuf,
    /// The latest that this process has read or decided, even if it could not be saved.
    latest: RefCell<Saved>,
    last_read: RefCell<Vec<u8>>,
    troubles: RefCell<Vec<Trouble>>,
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
    Unsaved(io::Error),
    #[error("cannot write the history: {0}")]
    NoHistory(io::Error),
}

impl Store {
    /// Reads the state, and changes nothing.
    pub fn open(paths: &Paths) -> Self {
        let store = Self {
            home: paths.state_dir.clone(),
            fallback_dir: paths.run_dir(),
            latest: RefCell::default(),
            last_read: RefCell::default(),
            troubles: RefCell::default(),
        };
        store.reload();
        store
    }

    pub fn state(&self) -> Ref<'_, State> {
        Ref::map(self.latest.borrow(), |saved| &saved.state)
    }

    /// What has gone wrong since the last call.
    pub fn take_troubles(&self) -> Vec<Trouble> {
        self.troubles.take()
    }

    /// The directories that may hold history, the usual one first.
    pub fn dirs(&self) -> [&PathBuf; 2] {
        [&self.home, &self.fallback_dir]
    }

    fn note(&self, trouble: Trouble) {
        self.troubles.borrow_mut().push(trouble);
    }

    /// Returns whether the home directory's file may be replaced.
    fn reload(&self) -> bool {
        let mut latest = self.latest.borrow_mut();
        let mut adopt = |saved: Saved| {
            if saved.generation > latest.generation {
                *latest = saved;
            }
        };
        let mut is_replaceable = true;
        for dir in self.dirs() {
            match file::read(dir, &mut self.last_read.borrow_mut()) {
                Found::NothingNew => {}
                Found::Current(saved) => adopt(saved),
                Found::Newer {
                    version,
                    understood,
                } => {
                    understood.into_iter().for_each(&mut adopt);
                    is_replaceable &= *dir != self.home;
                    self.note(Trouble::TooNew(dir.clone(), version));
                }
                Found::Damaged => {
                    let earlier = file::read_spare(dir).unwrap_or_default();
                    adopt(Saved::first(history::salvage(dir, earlier)));
                    self.note(Trouble::Damaged(dir.clone()));
                }
                Found::Unreadable(error) => {
                    is_replaceable &= *dir != self.home;
                    self.note(Trouble::Unreadable(dir.clone(), error));
                }
            }
        }
        is_replaceable
    }

    /// Lock, read again, change, sync, rename. A process killed at any point leaves the old state or the new.
    pub fn update<T>(
        &self,
        change: impl FnOnce(&mut State) -> (T, Vec<HistoryEntry>),
    ) -> (T, Vec<HistoryEntry>) {
        let lock = self.lock();
        let may_use_home = self.reload();
        let mut latest = self.latest.borrow_mut();
        let holds_before = latest.state.holds.clone();
        let (result, entries) = change(&mut latest.state);
        latest.generation += 1;

        let is_momentous = latest.state.holds != holds_before;
        match lock {
            Ok(_lock) => self.save(&latest, &entries, may_use_home, is_momentous),
            Err(error) => self.note(Trouble::Unsaved(error)),
        }
        (result, entries)
    }

    fn lock(&self) -> io::Result<Lock> {
        let take = |dir: &PathBuf| Lock::take(&dir.join("state.lock"), Deadline::after(LOCK_LIMIT));
        take(&self.fallback_dir).or_else(|error| {
            if error.kind() == io::ErrorKind::TimedOut {
                Err(error)
            } else {
                take(&self.home)
            }
        })
    }

    fn save(
        &self,
        saved: &Saved,
        entries: &[HistoryEntry],
        may_use_home: bool,
        is_momentous: bool,
    ) {
        // The history goes first. After a kill in between, a record is repeated rather than lost.
        if let Err(error) = history::append(&self.home, entries)
            .or_else(|_| history::append(&self.fallback_dir, entries))
        {
            self.note(Trouble::NoHistory(error));
        }
        if may_use_home {
            match file::write(&self.home, saved, is_momentous) {
                Ok(()) => return file::remove(&self.fallback_dir, &self.home),
                Err(error) => self.note(Trouble::Unwritable(self.home.clone(), error)),
            }
        }
        if let Err(error) = file::write(&self.fallback_dir, saved, is_momentous) {
            self.note(Trouble::Unsaved(error));
        }
    }
}
