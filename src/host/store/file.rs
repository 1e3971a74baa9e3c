//! `state.json`: one versioned document, replaced atomically, so that readers need no lock.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::rc::Rc;
use std::thread;

use serde::Deserialize;

use super::codec::Codec;
use super::copies::{Found, Place, Saved, VERSION};
use super::{Trouble, history, is_absent};
use crate::host::open_private;

const CURRENT: &str = "state.json";
const PREVIOUS: &str = "state.json.spare";
const DRAFT: &str = "state.json.new";

pub struct Directory {
    pub path: PathBuf,
    /// Otherwise it is not worth syncing, and no crash can leave it half written.
    pub outlasts_a_boot: bool,
    pub codec: Rc<Codec>,
}

impl Place for Directory {
    fn read(&self) -> Found {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }

        let dir = &self.path;
        let found = |saved, trouble| Found { saved, trouble };
        let bytes = match fs::read(dir.join(CURRENT)) {
            Ok(bytes) => bytes,
            Err(error) if is_absent(&error) => return Found::default(),
            Err(error) => return found(None, Some(Trouble::Unreadable(dir.clone(), error))),
        };
        let saved = self.codec.decode(&bytes);
        let version = match &saved {
            Some(saved) => Some(saved.version),
            None => serde_json::from_slice(&bytes)
                .ok()
                .map(|Header { version }| version),
        };
        if let Some(version) = version.filter(|version| *version > VERSION) {
            return found(saved, Some(Trouble::TooNew(dir.clone(), version)));
        }
        match saved {
            Some(saved) => found(Some(saved), None),
            None => found(
                Some(Rc::new(self.salvage())),
                Some(Trouble::Damaged(dir.clone())),
            ),
        }
    }

    fn write(&mut self, saved: &Rc<Saved>, must_last: bool) -> Result<(), Trouble> {
        let written = self.replace(saved, must_last);
        written.map_err(|error| Trouble::Unwritable(self.path.clone(), error))
    }

    fn discard(&mut self) {
        let _ = fs::remove_file(self.path.join(CURRENT));
    }
}

impl Directory {
    /// The save before the damaged one, with its holds brought up to date from the history.
    fn salvage(&self) -> Saved {
        let previous = fs::read(self.path.join(PREVIOUS))
            .ok()
            .and_then(|bytes| self.codec.decode(&bytes));
        let mut saved = Rc::unwrap_or_clone(previous.unwrap_or_default());
        saved.state = history::salvage(&self.path, saved.state);
        saved
    }

    fn replace(&self, saved: &Rc<Saved>, must_last: bool) -> io::Result<()> {
        let [current, previous, draft] =
            [CURRENT, PREVIOUS, DRAFT].map(|name| self.path.join(name));
        let bytes = self.codec.encode(saved, || fs::read(&current).ok())?;
        // A killed process may have left one. ext4 would flush a file that was cut to nothing.
        let _ = fs::remove_file(&draft);
        let mut file = open_private(&draft)?;
        file.write_all(&bytes)?;
        if self.outlasts_a_boot {
            // Each of these waits for the disk.
            thread::scope(|scope| {
                let _ = thread::Builder::new().spawn_scoped(scope, || fs::remove_file(&previous));
                file.sync_data()
            })?;
            let _ = fs::hard_link(&current, &previous);
        }
        fs::rename(&draft, &current)?;
        if must_last && self.outlasts_a_boot {
            File::open(&self.path)?.sync_all()?;
        }
        Ok(())
    }
}
