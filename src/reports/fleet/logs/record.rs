//! Messages that are saved as named fields: by the journal as JSON, and by log collectors as JSON,
//! CSV or `key=value` pairs.

use std::sync::LazyLock;

use csv::ReaderBuilder;
use itertools::Itertools;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::prefix::{Prefix, is_a_host};
use super::stamp::Stamp;
use crate::reports::fleet::pattern;

// What each field can be called, the most telling name first.
const MESSAGE: &str = "message msg short_message _raw log line body content text";
const HOST: &str = "_hostname syslog.hostname hostname host.name host nodename node_name node \
                    computer source";
const TIME: &str = "__realtime_timestamp @timestamp timestamp timereported timegenerated \
                    talos-time _time time datetime ts date";
const PROGRAM: &str = "_transport syslog_identifier ident appname app_name program programname \
                       syslogtag process.name facility";

/// Names are in lower case, and a nested field's has its parents' before it, as in `host.name`.
pub struct Record(Vec<(String, String)>);

impl Record {
    fn new(fields: impl IntoIterator<Item = (String, String)>) -> Option<Self> {
        let filled = fields
            .into_iter()
            .filter(|(_, value)| !value.trim().is_empty());
        let named = filled.map(|(name, value)| (name.trim().to_lowercase(), value.trim().into()));
        Some(Self(named.collect())).filter(|record| !record.message().is_empty())
    }

    fn values(&self, names: &'static str) -> impl Iterator<Item = &str> {
        names.split(' ').filter_map(|wanted| {
            let is_it = |name: &str| {
                let parents = name.strip_suffix(wanted);
                parents.is_some_and(|parents| parents.is_empty() || parents.ends_with('.'))
            };
            let (_, value) = self.0.iter().find(|(name, _)| is_it(name))?;
            Some(value.as_str())
        })
    }

    pub fn message(&self) -> &str {
        self.values(MESSAGE).next().unwrap_or_default()
    }

    /// A record need not say where it came from. The kernel's facility has the number 0.
    pub fn may_be_the_kernels(&self) -> bool {
        let is_the_kernel = |name: &str| name.to_lowercase().starts_with("kern") || name == "0";
        self.values(PROGRAM).next().is_none() || self.values(PROGRAM).any(is_the_kernel)
    }

    pub fn is_gpuvets(&self) -> bool {
        self.values(PROGRAM).contains("gpuvet")
    }

    pub fn prefix(&self) -> Prefix {
        let time = self.values(TIME).next();
        Prefix {
            stamp: time.map(Stamp::of_a_field),
            host: self.values(HOST).find(is_a_host).map(str::to_owned),
            ..Prefix::default()
        }
    }
}

/// How the lines of one file divide into fields.
#[derive(Default)]
pub struct Records {
    /// The separator and the columns, if the file is a table.
    header: Option<(u8, Vec<String>)>,
}

impl Records {
    pub fn of(first_block: &[u8]) -> Self {
        const MOST_TITLE_LINES: usize = 5;
        let as_header = |(line, separator): (&[u8], u8)| {
            let columns = cells(line, separator)?;
            let names = Record::new(columns.iter().cloned().zip(columns.clone()))?;
            names.values(HOST).chain(names.values(TIME)).next()?;
            Some((separator, columns))
        };
        let lines = first_block.split(|byte| *byte == b'\n');
        let mut tries = lines.take(MOST_TITLE_LINES).cartesian_product(*b",;\t|");
        Self {
            header: tries.find_map(as_header),
        }
    }

    pub fn is_a_table(&self) -> bool {
        self.header.is_some()
    }

    /// Empty for a line of ordinary text.
    pub fn parse(&self, line: &str) -> Vec<Record> {
        match (&self.header, json(line)) {
            (_, Some(value)) => within(&value),
            (Some((separator, columns)), _) => {
                let row = cells(line.as_bytes(), *separator);
                let row = row.filter(|row| row.len() == columns.len());
                Vec::from_iter(row.and_then(|row| Record::new(columns.iter().cloned().zip(row))))
            }
            _ => Vec::from_iter(pairs(line)),
        }
    }
}

fn cells(line: &[u8], separator: u8) -> Option<Vec<String>> {
    let mut format = ReaderBuilder::new();
    let mut row = format.delimiter(separator).from_reader(line);
    Some(row.headers().ok()?.iter().map(str::to_owned).collect())
}

/// `time=2025-03-14T10:20:30Z host=n1 msg="NVRM: …"`
fn pairs(line: &str) -> Option<Record> {
    static PAIR: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"([!-<>-~]+)=(?:"((?:[^"\\]|\\.)*)"|([^ ]*))"#));
    let (first_word, _) = line.split_once(' ')?;
    if !first_word.contains('=') || !line.contains("=\"") {
        return None;
    }
    let pairs = PAIR.captures_iter(line).map(|pair| pair.extract());
    Record::new(pairs.map(|(_, [name, value])| (name.into(), value.into())))
}

/// `-o json-seq` and `-o json-sse` put a mark before each entry, and a list has a comma after it.
fn json(line: &str) -> Option<Value> {
    let json = line.trim_start_matches('\x1e').trim_start_matches("data: ");
    let is_json = json.starts_with('{') || json.starts_with("[{");
    is_json.then(|| serde_json::from_str(json.trim_end_matches(',')).ok())?
}

/// A search's answer has its records in a list somewhere inside it.
fn within(value: &Value) -> Vec<Record> {
    match value {
        Value::Array(items) => items.iter().flat_map(within).collect(),
        Value::Object(members) => match Record::new(flattened("", value)) {
            Some(record) => vec![record],
            None => members.values().flat_map(within).collect(),
        },
        _ => Vec::new(),
    }
}

fn flattened(path: &str, value: &Value) -> Vec<(String, String)> {
    let text = match value {
        Value::Object(members) => {
            let inner = |(name, value)| flattened(&format!("{path}.{name}"), value);
            return members.iter().flat_map(inner).collect();
        }
        // The journal gives text that is not printable as a list of bytes.
        Value::Array(_) => {
            let bytes = Vec::<u8>::deserialize(value).unwrap_or_default();
            String::from_utf8_lossy(&bytes).into_owned()
        }
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        Value::Null | Value::Bool(_) => String::new(),
    };
    vec![(path.to_owned(), text)]
}
