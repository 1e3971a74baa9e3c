//! `state.json`: one versioned document, replaced atomically, so that readers need no lock.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::Deserialize;

use super::copies::{Found, Place, Saved, VERSION};
use super::later::Document;
use super::{Trouble, history, is_absent};
use crate::host::open_private;

const CURRENT: &str = "state.json";
const PREVIOUS: &str = "state.json.spare";
const DRAFT: &str = "state.json.new";

pub struct Directory {
    pub path: PathBuf,
    /// Otherwise nothing there is worth syncing.
    pub outlasts_a_boot: bool,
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
        let saved = parse(&bytes);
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
            None => found(Some(self.salvage()), Some(Trouble::Damaged(dir.clone()))),
        }
    }

    fn write(&mut self, saved: &Saved, must_last: bool) -> Result<(), Trouble> {
        let written = self.replace(saved, must_last);
        written.map_err(|error| Trouble::Unwritable(self.path.clone(), error))
    }

    fn discard(&mut self) {
        let _ = fs::remove_file(self.path.join(CURRENT));
    }
}

fn parse(bytes: &[u8]) -> Option<Saved> {
    let partly = || Some(Document::parse(bytes)?.understood);
    serde_json::from_slice(bytes).ok().or_else(partly)
}

impl Directory {
    /// The save before the damaged one, with its holds brought up to date from the history.
    fn salvage(&self) -> Saved {
        let previous = fs::read(self.path.join(PREVIOUS))
            .ok()
            .and_then(|bytes| parse(&bytes));
        let mut saved = previous.unwrap_or_default();
        saved.state = history::salvage(&self.path, saved.state);
        saved
    }

    fn replace(&self, saved: &Saved, must_last: bool) -> io::Result<()> {
        let [current, previous, draft] =
            [CURRENT, PREVIOUS, DRAFT].map(|name| self.path.join(name));
        let bytes = match self.written_by_another_release() {
            Some(document) => serde_json::to_vec(&document.updated(saved))?,
            None => serde_json::to_vec(saved)?,
        };
        let mut file = open_private(&draft)?;
        file.set_len(0)?;
        file.write_all(&bytes)?;
        if self.outlasts_a_boot {
            file.sync_data()?;
        }

        let _ = fs::remove_file(&previous);
        let _ = fs::hard_link(&current, &previous);
        fs::rename(&draft, &current)?;
        if must_last && self.outlasts_a_boot {
            File::open(&self.path)?.sync_all()?;
        }
        Ok(())
    }

    /// The present document, unless it is exactly what we would have written.
    fn written_by_another_release(&self) -> Option<Document> {
        let bytes = fs::read(self.path.join(CURRENT)).ok()?;
        let ours =
            serde_json::from_slice::<Saved>(&bytes).and_then(|saved| serde_json::to_vec(&saved));
        let is_ours = ours.is_ok_and(|ours| ours == bytes);
        (!is_ours).then(|| Document::parse(&bytes))?
    }
}
