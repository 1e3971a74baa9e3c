//! `state.json`: one versioned document, replaced atomically.
//!
//! Each save overwrites a spare file, syncs it, and swaps the two names. Reusing a file's blocks takes half
//! the time of making a new file and freeing the old.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use rustix::fs::{CWD, OFlags, RenameFlags, fcntl_setfl, renameat_with};
use serde::{Deserialize, Serialize};

use crate::host::open_private;
use crate::model::State;

/// Raised only for a change that an older release would misread. Added fields need no new version.
const VERSION: u32 = 1;
const NAME: &str = "state.json";
const SPARE: &str = "state.json.spare";

#[derive(Debug, Serialize, Deserialize)]
pub struct Saved {
    version: u32,
    pub generation: u64,
    pub state: State,
}

impl Default for Saved {
    fn default() -> Self {
        Self {
            version: VERSION,
            generation: 0,
            state: State::default(),
        }
    }
}

impl Saved {
    pub fn first(state: State) -> Self {
        Self {
            version: VERSION,
            generation: 1,
            state,
        }
    }
}

pub enum Found {
    /// No file, or the very one that was read last time.
    NothingNew,
    Current(Saved),
    /// After a rollback. Its holds are honoured as far as they can be read.
    Newer {
        version: u32,
        understood: Option<Saved>,
    },
    Damaged,
    Unreadable(io::Error),
}

/// Every hook reads twice, and usually finds the same bytes, which `last_read` saves it from parsing again.
pub fn read(dir: &Path, last_read: &mut Vec<u8>) -> Found {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }

    let bytes = match read_settled(&dir.join(NAME)) {
        Ok(bytes) if !bytes.is_empty() && bytes == *last_read => return Found::NothingNew,
        Ok(bytes) => bytes,
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            return Found::NothingNew;
        }
        Err(error) => return Found::Unreadable(error),
    };
    let understood = match serde_json::from_slice::<Saved>(&bytes) {
        Ok(saved) if saved.version <= VERSION => {
            *last_read = bytes;
            return Found::Current(saved);
        }
        other => other.ok().map(|saved| Saved {
            version: VERSION,
            ..saved
        }),
    };
    match serde_json::from_slice(&bytes) {
        Ok(Header { version }) if version > VERSION => Found::Newer {
            version,
            understood,
        },
        _ => Found::Damaged,
    }
}

/// Readers take no lock, so the file that a slow one has opened may have become the spare.
fn read_settled(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = fs::read(path)?;
    loop {
        let again = fs::read(path)?;
        if again == bytes {
            return Ok(bytes);
        }
        bytes = again;
    }
}

/// The state from one save earlier or, if a power cut has undone the last swap, the latest.
pub fn read_spare(dir: &Path) -> Option<State> {
    let saved: Saved = serde_json::from_slice(&fs::read(dir.join(SPARE)).ok()?).ok()?;
    Some(saved.state)
}

/// The caller holds the lock. After a power cut one of the two files is whole; with `must_last`, it is this one.
pub fn write(dir: &Path, saved: &Saved, must_last: bool) -> io::Result<()> {
    let (spare, current) = (dir.join(SPARE), dir.join(NAME));
    let bytes = serde_json::to_vec(saved)?;
    let mut file = open_private(&spare)?;
    // It is opened for appending.
    fcntl_setfl(&file, OFlags::empty())?;
    file.write_all(&bytes)?;
    file.set_len(bytes.len() as u64)?;
    file.sync_data()?;
    // There is nothing to swap with at first, and NFS cannot swap.
    renameat_with(CWD, &spare, CWD, &current, RenameFlags::EXCHANGE)
        .or_else(|_| fs::rename(&spare, &current))?;
    if must_last {
        File::open(dir)?.sync_all()?;
    }
    Ok(())
}

/// Drops a copy that the one in `successor` has replaced.
pub fn remove(dir: &Path, successor: &Path) {
    if dir != successor {
        let _ = fs::remove_file(dir.join(NAME));
    }
}
