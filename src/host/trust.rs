//! Decides whether a program is safe to run: nobody else may be able to change what its path leads to.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const WRITABLE_BY_OTHERS: u32 = 0o022;
const STICKY: u32 = 0o1000;

/// Looks at the file and every folder above it, and at the same for each symbolic link on the way.
pub fn vet_program(path: &Path) -> Result<(), String> {
    let unreadable = |error| format!("could not start: {}: {error}", path.display());
    // This also rules out a loop of links.
    fs::metadata(path).map_err(unreadable)?;

    let us = rustix::process::geteuid().as_raw();
    let mut reached = PathBuf::new();
    for part in path.components() {
        let folder = reached.clone();
        reached.push(part);
        let file = fs::symlink_metadata(&reached).map_err(unreadable)?;
        // In a sticky folder, only its owner can replace a file.
        let is_open = file.mode() & WRITABLE_BY_OTHERS != 0
            && !file.is_symlink()
            && !(file.is_dir() && file.mode() & STICKY != 0);
        if is_open || ![0, us].contains(&file.uid()) {
            return Err(format!(
                "was refused: another user can write {} (chown root, chmod go-w)",
                reached.display()
            ));
        }
        if file.is_symlink() {
            vet_program(&folder.join(fs::read_link(&reached).map_err(unreadable)?))?;
            reached = fs::canonicalize(&reached).map_err(unreadable)?;
        }
    }
    Ok(())
}
