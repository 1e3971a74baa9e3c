//! Picks the user's lines out of the helper's output as it arrives.

use std::ffi::CString;
use std::mem;

const PREFIX: &[u8] = b"gpuvet:";

pub struct Lines<F> {
    unfinished: Vec<u8>,
    on_line: F,
}

impl<F: FnMut(CString)> Lines<F> {
    pub fn new(on_line: F) -> Self {
        Self {
            unfinished: Vec::new(),
            on_line,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match byte {
                b'\n' => self.end_line(),
                _ => self.unfinished.push(byte),
            }
        }
    }

    /// Also called when the output ends, in case it lacks a final newline.
    pub fn end_line(&mut self) {
        let line = mem::take(&mut self.unfinished);
        if line.starts_with(PREFIX)
            && let Ok(line) = CString::new(line)
        {
            (self.on_line)(line);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixed_lines_come_out_whole_however_the_bytes_arrive() {
        let output = b"gpuvet: 100%s\nnoise gpuvet: no\n\ngpuvet: a\0b\ngpuvet: unfinished";
        for chunk_size in 1..=output.len() {
            let mut seen = Vec::new();
            let mut lines = Lines::new(|line| seen.push(line));
            output
                .chunks(chunk_size)
                .for_each(|chunk| lines.push(chunk));
            lines.end_line();
            assert_eq!(
                seen,
                [c"gpuvet: 100%s", c"gpuvet: unfinished"].map(CString::from)
            );
        }
    }
}
