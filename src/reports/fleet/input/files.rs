//! Opens what the user named: files, compressed or not, directories and standard input.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;
use liblzma::read::XzDecoder;
use memchr::memrchr2;
use niffler::Format;
use walkdir::WalkDir;

use crate::model::printable;
use crate::reports::fleet::LONGEST_LINE;

/// Small enough to stay in the processor's cache between being read and being searched.
const BLOCK: usize = 128 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the compressed data is cut off")]
    CutOff,
    #[error("it is {0}")]
    Packed(&'static str),
    #[error("it is not text")]
    Binary,
    #[error("a line is longer than 1 MB")]
    LongLine,
}

/// What logs and tables are also kept in: where the mark is, the mark, and what to say.
#[rustfmt::skip]
const PACKINGS: [(usize, &[u8], &str); 5] = [
    (0,   b"LPKSHHRH",         "a binary journal; read it with `journalctl -k --file`"),
    (257, b"ustar",            "a tar archive; unpack it first"),
    (0,   b"PK\x03\x04",       "a zip archive or a spreadsheet; unpack it, or save it as CSV"),
    (0,   b"\xd0\xcf\x11\xe0", "a spreadsheet; save it as CSV"),
    (0,   b"\x04\x22\x4d\x18", "compressed with lz4; pipe it in from `lz4cat`"),
];

pub struct Input {
    pub path: PathBuf,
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

pub fn name_of(path: &Path) -> String {
    match &*path.to_string_lossy() {
        "" => ".".into(),
        name => printable(name),
    }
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

    pub fn file_name(&self) -> Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    fn is_standard_input(&self) -> bool {
        self.path == Path::new("-")
    }

    pub fn open(&self, progress: &ProgressBar) -> Result<Blocks, Unreadable> {
        let raw: Box<dyn Read> = if self.is_standard_input() {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(&self.path)?)
        };
        let plain = decompressed(BufReader::new(progress.wrap_read(raw)))?;
        let mut decoder = DecodeReaderBytesBuilder::new();
        let text = decoder.utf8_passthru(true).strip_bom(true).build(plain);
        Ok(Blocks::new(text))
    }
}

/// Reads gzip, xz, zstd, bzip2 and anything that is none of them.
fn decompressed(mut raw: impl BufRead + 'static) -> io::Result<Box<dyn Read>> {
    // niffler refuses anything shorter than this, such as the `79` that `explain` may be sent.
    const SHORTEST: usize = 5;
    if raw.fill_buf()?.len() < SHORTEST {
        return Ok(Box::new(raw));
    }
    Ok(
        match niffler::sniff(Box::new(raw)).map_err(io::Error::other)? {
            // Its own xz reader stops, with no error, after the first of several files that were joined.
            (raw, Format::Xz) => Box::new(XzDecoder::new_multi_decoder(raw)),
            (raw, _) => niffler::get_reader(raw).map_err(io::Error::other)?.0,
        },
    )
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

    /// To be called before the first block is taken.
    pub fn expect_text(&mut self) -> Result<(), Unreadable> {
        self.read_more()?;
        let head = &self.buffer[..self.buffer.len().min(4096)];
        let has_mark = |at: usize, mark| head.get(at..).is_some_and(|rest| rest.starts_with(mark));
        // A text log can hold a run of zeros after a crash, but then no other control codes.
        let has_controls = head.iter().any(|byte| (1..=6).contains(byte));
        match PACKINGS.iter().find(|(at, mark, _)| has_mark(*at, *mark)) {
            _ if !head.contains(&0) => Ok(()),
            Some((.., what)) => Err(Unreadable::Packed(what)),
            None if has_controls || !head.contains(&b'\n') => Err(Unreadable::Binary),
            None => Ok(()),
        }
    }

    /// `None` at the end of the file.
    pub fn next(&mut self) -> Result<Option<&[u8]>, Unreadable> {
        self.buffer.drain(..self.given);
        self.given = loop {
            let has_ended = self.read_more()? == 0;
            let first_end = memchr::memchr2(b'\n', b'\r', &self.buffer);
            if first_end.unwrap_or(self.buffer.len()) > LONGEST_LINE {
                return Err(Unreadable::LongLine);
            }
            match memrchr2(b'\n', b'\r', &self.buffer) {
                _ if has_ended => break self.buffer.len(),
                Some(last_end) => break last_end + 1,
                None => {}
            }
        };
        Ok(Some(&self.buffer[..self.given]).filter(|block| !block.is_empty()))
    }

    fn read_more(&mut self) -> Result<usize, Unreadable> {
        let mut block = self.source.by_ref().take(BLOCK as u64);
        block
            .read_to_end(&mut self.buffer)
            .map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => Unreadable::CutOff,
                _ => error.into(),
            })
    }
}
