//! Opens what the user named: files, gzipped or not, directories and standard input.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;
use memchr::memrchr2;
use walkdir::WalkDir;

use crate::model::printable;
use crate::reports::fleet::LONGEST_LINE;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Small enough to stay in the processor's cache between being read and being searched.
const BLOCK: usize = 128 << 10;

pub struct Input {
    path: PathBuf,
    pub name: String,
    /// Found in a directory, rather than asked for by name.
    pub is_incidental: bool,
    pub modified: Timestamp,
    size: u64,
}

/// Directories are searched to any depth, in order of name.
pub fn list(paths: &[PathBuf]) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for path in paths {
        if !path.is_dir() {
            inputs.push(Input::new(path, false)?);
            continue;
        }
        let before = inputs.len();
        for entry in WalkDir::new(path).sort_by_file_name() {
            let entry = entry?;
            if entry.path().is_file() {
                inputs.push(Input::new(entry.path(), true)?);
            }
        }
        ensure!(
            inputs.len() > before,
            "{}: no files in this directory",
            name_of(path)
        );
    }
    Ok(inputs)
}

fn name_of(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// Drawn on standard error if that is a terminal, and erased when dropped.
pub fn progress_bar(inputs: &[Input]) -> ProgressBar {
    let size: u64 = inputs.iter().map(|input| input.size).sum();
    let template = match size {
        0 => "{spinner} {bytes} read",
        _ => "{bar:40} {bytes} of {total_bytes}, {eta} left",
    };
    ProgressBar::new(size)
        .with_style(ProgressStyle::with_template(template).expect("a valid template"))
        .with_finish(ProgressFinish::AndClear)
}

impl Input {
    fn new(path: &Path, is_incidental: bool) -> Result<Self> {
        let mut input = Self {
            path: path.to_owned(),
            name: name_of(path),
            is_incidental,
            modified: Timestamp::now(),
            size: 0,
        };
        if input.is_standard_input() {
            input.name = "standard input".into();
        } else {
            let metadata = path.metadata().with_context(|| input.name.clone())?;
            input.modified = metadata.modified()?.try_into()?;
            input.size = metadata.len();
        }
        Ok(input)
    }

    fn is_standard_input(&self) -> bool {
        self.path == Path::new("-")
    }

    pub fn open(&self, progress: &ProgressBar) -> io::Result<Blocks> {
        let raw: Box<dyn Read> = if self.is_standard_input() {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(&self.path)?)
        };
        let mut raw = BufReader::new(progress.wrap_read(raw));
        let plain: Box<dyn Read> = if raw.fill_buf()?.starts_with(&GZIP_MAGIC) {
            Box::new(MultiGzDecoder::new(raw))
        } else {
            Box::new(raw)
        };
        let mut decoder = DecodeReaderBytesBuilder::new();
        let text = decoder.utf8_passthru(true).strip_bom(true).build(plain);
        Ok(Blocks::new(text))
    }
}

/// A file as blocks of whole lines, in constant memory.
pub struct Blocks {
    source: Box<dyn Read>,
    buffer: Vec<u8>,
    /// How much of the buffer was handed out last time.
    given: usize,
}

impl Blocks {
    pub fn new(source: impl Read + 'static) -> Self {
        Self {
            source: Box::new(source),
            buffer: Vec::new(),
            given: 0,
        }
    }

    pub fn looks_binary(&mut self) -> io::Result<bool> {
        self.read_more()?;
        let head = &self.buffer[..self.buffer.len().min(4096)];
        // A text log can hold a run of zeros after a crash, but then no other control codes.
        let has_controls = head.iter().any(|byte| (1..=6).contains(byte));
        Ok(head.contains(&0) && (has_controls || !head.contains(&b'\n')))
    }

    /// `None` at the end of the file.
    pub fn next(&mut self) -> io::Result<Option<&[u8]>> {
        self.buffer.drain(..self.given);
        self.given = loop {
            let has_ended = self.read_more()? == 0;
            let first_end = memchr::memchr2(b'\n', b'\r', &self.buffer);
            if first_end.unwrap_or(self.buffer.len()) > LONGEST_LINE {
                return Err(io::Error::other("a line is longer than 1 MB"));
            }
            match memrchr2(b'\n', b'\r', &self.buffer) {
                _ if has_ended => break self.buffer.len(),
                Some(last_end) => break last_end + 1,
                None => {}
            }
        };
        Ok(Some(&self.buffer[..self.given]).filter(|block| !block.is_empty()))
    }

    fn read_more(&mut self) -> io::Result<usize> {
        let mut block = self.source.by_ref().take(BLOCK as u64);
        block
            .read_to_end(&mut self.buffer)
            .map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => io::Error::other("the compressed data is cut off"),
                _ => error,
            })
    }
}
