//! `state.json`: one versioned document, replaced atomically.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::model::State;
use crate::system::open_private;

/// Raised only for a change that an older release would misread. Added fields need no new version.
const VERSION: u32 = 1;
const NAME: &str = "state.json";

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

    let bytes = match fs::read(dir.join(NAME)) {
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

/// The caller holds the lock. The file is always whole after a power cut; with `must_last`, it is also this one.
pub fn write(dir: &Path, saved: &Saved, must_last: bool) -> io::Result<()> {
    let draft = dir.join("state.json.new");
    let mut file = open_private(&draft)?;
    if file.metadata()?.len() > 0 {
        file.set_len(0)?;
    }
    file.write_all(&serde_json::to_vec(saved)?)?;
    file.sync_data()?;
    fs::rename(draft, dir.join(NAME))?;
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
