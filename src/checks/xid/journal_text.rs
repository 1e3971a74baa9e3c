//! A message as `journalctl -o json` prints it.

use serde::Deserialize;

/// Text that is not printable UTF-8 comes as an array of bytes.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum JournalText {
    Printable(String),
    Bytes(Vec<u8>),
}

impl JournalText {
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Printable(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }
}
