//! A directory of saved files to run gpuvet in, and builders for what the files hold.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use niffler::{Format, Level};
use rig::{Answer, Outcome};
use serde_json::Value;
use tempfile::TempDir;

pub const JOB_HEADER: &str = "JobID|User|State|Start|End|NodeList|AllocTRES";
pub const DRAIN_HEADER: &str = "NodeName|TimeStart|TimeEnd|Reason";
pub const MARCH: &str = "--since 2025-03-01 --until 2025-04-01";

pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        let desk = Self(TempDir::new().unwrap());
        desk.write("gpuvet.toml", "");
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        rig::write_file(self.path(name), contents);
    }

    pub fn write_lines(&self, name: &str, lines: &[impl AsRef<str>]) {
        self.write(name, text(lines));
    }

    /// `arguments` are separated by spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = rig::gpuvet(&arguments.split_whitespace().collect::<Vec<_>>());
        command
            .current_dir(self.0.path())
            .env("TZ", "UTC")
            .env("GPUVET_CONFIG", "gpuvet.toml");
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        rig::run(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn ask(&self, arguments: &str) -> Answer {
        self.run(&format!("{arguments} --json")).answer()
    }

    /// Asserts exit status 2, and a message with each of `words` in it.
    #[track_caller]
    pub fn assert_refuses(&self, arguments: &str, words: &[&str]) {
        let outcome = self.run(arguments);
        assert_eq!(outcome.code, 2, "{outcome}");
        assert_mentions(&outcome.stderr, words);
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "no `{word}` in:\n{text}");
    }
}

pub fn text(lines: &[impl AsRef<str>]) -> String {
    lines
        .iter()
        .flat_map(|line| [line.as_ref(), "\n"])
        .collect()
}

pub const COMPRESSIONS: [Format; 4] = [Format::Gzip, Format::Xz, Format::Zstd, Format::Bzip];

pub fn packed(text: &str, format: Format) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut writer = niffler::get_writer(Box::new(&mut packed), format, Level::One).unwrap();
    writer.write_all(text.as_bytes()).unwrap();
    drop(writer);
    packed
}

/// The host and the number, or else the kind, of each incident's root.
pub fn roots(scan: &Answer) -> Vec<String> {
    let root = |incident: &Value| {
        let root = &incident["root"];
        let what = Some(&root["code"]).filter(|code| !code.is_null());
        let words = format!("{} {}", root["host"], what.unwrap_or(&root["kind"]));
        words.replace('"', "")
    };
    scan.list("/incidents").iter().map(root).collect()
}

#[track_caller]
pub fn scan(lines: &[impl AsRef<str>]) -> Answer {
    let desk = Desk::new();
    desk.write_lines("kern.log", lines);
    desk.ask("scan kern.log")
}

/// The driver's words for an Xid on the GPU at PCI bus `bus`.
pub fn xid(bus: u8, code: u32) -> String {
    format!("NVRM: Xid (PCI:0000:{bus:02x}:00): {code}, pid=7, name=train, details")
}

/// A line of syslog. `time` is a day in March 2025 and a time, as `14T10:00:00`.
pub fn logged(time: &str, host: &str, message: &str) -> String {
    format!("2025-03-{time}+00:00 {host} kernel: {message}")
}

/// A row under [`JOB_HEADER`], for a job with four GPUs. Times are as for [`logged`].
pub fn job(id: u32, user: &str, state: &str, start: &str, end: &str, nodes: &str) -> String {
    format!("{id}|{user}|{state}|2025-03-{start}|2025-03-{end}|{nodes}|cpu=8,gres/gpu=4")
}

/// These fields of each item of a list, to compare with a `json!` table.
pub fn fields(items: &[Value], names: &[&str]) -> Value {
    let row = |item: &Value| {
        names
            .iter()
            .map(|name| item[name].clone())
            .collect::<Value>()
    };
    items.iter().map(row).collect()
}
