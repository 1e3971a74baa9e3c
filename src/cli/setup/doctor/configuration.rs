//! The configuration file, and who could change it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::test::{Fix, Test, Topic, quoted};
use crate::model::config::{Config, ConfigError};

pub enum Finding<'a> {
    Absent,
    Refused(&'a ConfigError),
    /// Another user can write this, which is the file or its directory.
    Exposed(PathBuf),
    Sound,
}

pub fn observe<'a>(file: &Path, loaded: &'a Result<Config, ConfigError>) -> Finding<'a> {
    match loaded {
        Err(error) => Finding::Refused(error),
        Ok(_) if !file.exists() => Finding::Absent,
        Ok(_) => exposure(file).map_or(Finding::Sound, |path| Finding::Exposed(path.to_owned())),
    }
}

/// The file or its directory, if others can write either.
pub fn exposure(file: &Path) -> Option<&Path> {
    file.ancestors().take(2).find(|path| others_can_write(path))
}

/// Others are all but root and ourselves. In a sticky directory they cannot replace our files.
pub fn others_can_write(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| {
        let is_ours = [0, rustix::process::geteuid().as_raw()].contains(&metadata.uid());
        let is_sticky = metadata.is_dir() && metadata.mode() & libc::S_ISVTX != 0;
        !is_ours || (metadata.mode() & 0o022 != 0 && !is_sticky)
    })
}

pub fn judge(file: &Path, finding: Finding) -> Test {
    let name = file.display();
    match finding {
        Finding::Absent => Test::ok(Topic::Config, format!("no {name}, so the defaults apply")),
        Finding::Sound => Test::ok(Topic::Config, format!("{name} is valid")),
        Finding::Exposed(path) => Test::fail(
            Topic::Config,
            format!(
                "another user can write {}, and so make root run anything",
                path.display()
            ),
            Fix::lock_down(&path),
        ),
        Finding::Refused(error) => {
            let fix = match error {
                ConfigError::Untrusted(_) => Fix::lock_down(file),
                ConfigError::Invalid { line, .. } => {
                    Fix::run(format!("${{EDITOR:-vi}} +{line} {}", quoted(file)))
                }
                _ => Fix::run(format!("ls -lL {}", quoted(file))),
            };
            let message = format!("{error}; until that is fixed, no GPU is checked");
            Test::fail(Topic::Config, message, fix)
        }
    }
}
