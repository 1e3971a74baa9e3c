//! Puts each record of `journalctl -o json-pretty`, or of jq's output, back on one line.

use crate::reports::fleet::LONGEST_LINE;

#[derive(Default)]
pub struct PrettyJson {
    unfinished: Vec<u8>,
    /// How many objects are open.
    depth: usize,
}

impl PrettyJson {
    pub fn if_it_opens(file: &[u8]) -> Option<Self> {
        let first = lines(file).next()?;
        matches!(first, b"{" | b"[").then(Self::default)
    }

    /// Returns the records that `block` completes.
    pub fn compact(&mut self, block: &[u8]) -> Vec<u8> {
        let mut records = Vec::new();
        for line in lines(block) {
            self.unfinished.extend(line);
            self.depth += usize::from(line.ends_with(b"{"));
            self.depth = self.depth.saturating_sub(line.starts_with(b"}").into());
            if self.depth == 0 || self.unfinished.len() > LONGEST_LINE {
                records.append(&mut self.unfinished);
                records.push(b'\n');
            }
        }
        records
    }

    pub fn leftover(self) -> Vec<u8> {
        self.unfinished
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
    lines.filter(|line| !line.is_empty())
}
