//! Finds the configuration file, and decides whether to trust it.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytes;

use crate::model::config::{Config, ConfigError, DEFAULT_PATH};

const MOST_BYTES: u64 = 1 << 20;

/// Reads `chosen`, else the default file, which alone may be absent.
pub fn load(chosen: Option<&Path>, node: &str) -> Result<Config, ConfigError> {
    let path = chosen.unwrap_or(Path::new(DEFAULT_PATH));
    if chosen.is_none() && matches!(path.try_exists(), Ok(false)) {
        return Ok(Config::default());
    }
    Config::from_text(&read_trusted(path)?, path, node)
}

/// As much of a faulty file as can be used. One that root must not trust gives the defaults.
pub fn salvage(chosen: Option<&Path>, node: &str) -> Config {
    let text = read_trusted(chosen.unwrap_or(Path::new(DEFAULT_PATH)));
    Config::despite_mistakes(&text.unwrap_or_default(), node)
}

fn read_trusted(path: &Path) -> Result<String, ConfigError> {
    let unreadable = |cause| ConfigError::Unreadable {
        path: path.to_owned(),
        cause,
    };
    let file = File::open(path).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;

    // The file names a library and commands, so whoever can write it can become root.
    let others_can_write = metadata.uid() != 0 || metadata.mode() & 0o022 != 0;
    if rustix::process::geteuid().is_root() && metadata.is_file() && others_can_write {
        return Err(ConfigError::Untrusted(path.to_owned()));
    }

    let mut bytes = Vec::new();
    DecodeReaderBytes::new(file)
        .take(MOST_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(ConfigError::TooLarge(path.to_owned()));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
