//! The configuration file, and who could change it.

use std::path::{Path, PathBuf};

use super::test::{Fix, Test, Topic, quoted};
use crate::model::config::ConfigError;

pub enum ConfigFile<'a> {
    Absent,
    Refused(&'a ConfigError),
    /// Another user can write this, which is the file or its directory.
    Exposed(PathBuf),
    Sound,
}

pub fn judge(file: &Path, found: ConfigFile) -> Test {
    let name = file.display();
    match found {
        ConfigFile::Absent => Test::ok(Topic::Config, format!("no {name}, so the defaults apply")),
        ConfigFile::Sound => Test::ok(Topic::Config, format!("{name} is valid")),
        ConfigFile::Exposed(path) => Test::fail(
            Topic::Config,
            format!(
                "another user can write {}, and so make root run anything",
                path.display()
            ),
            Fix::lock_down(&path),
        ),
        ConfigFile::Refused(error) => {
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
