//! How single values are spelled in the configuration.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::{DeserializeOwned, Error, IntoDeserializer};
use serde::{Deserialize, Deserializer};

use crate::model::{Class, Hostlist, Watts, parse_duration};

/// One of an enum's names, in any letter case. As a type of its own, it has its own line in an error.
#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
struct Word<T>(#[serde(deserialize_with = "word")] T);

pub fn word<'de, D: Deserializer<'de>, T: DeserializeOwned>(input: D) -> Result<T, D::Error> {
    let text = String::deserialize(input)?
        .trim()
        .to_lowercase()
        .replace('_', "-");
    T::deserialize(text.into_deserializer())
}

pub fn some_word<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    input: D,
) -> Result<Option<T>, D::Error> {
    word(input).map(Some)
}

pub fn words<'de, D: Deserializer<'de>, T: DeserializeOwned>(input: D) -> Result<Vec<T>, D::Error> {
    Ok(Vec::<Word<T>>::deserialize(input)?
        .into_iter()
        .map(|word| word.0)
        .collect())
}

/// A key of `xid.class`. TOML's keys are always text.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct Code(u32);

impl TryFrom<String> for Code {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let not_a_code = |_| format!("`{text}` is not an Xid or SXid number");
        text.parse().map(Self).map_err(not_a_code)
    }
}

pub fn classes<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<u32, Class>, D::Error> {
    Ok(BTreeMap::<Code, Word<Class>>::deserialize(input)?
        .into_iter()
        .map(|(code, class)| (code.0, class.0))
        .collect())
}

/// A whole number, in quotes or not: templates quote everything.
pub fn count<'de, D: Deserializer<'de>, T: From<u16>>(input: D) -> Result<T, D::Error> {
    let count: Option<u16> = match toml::Value::deserialize(input)? {
        toml::Value::Integer(number) => number.try_into().ok(),
        toml::Value::String(text) => text.trim().parse().ok(),
        _ => None,
    };
    count
        .map(T::from)
        .ok_or_else(|| Error::custom("a whole number from 0 to 65535 is needed"))
}

pub fn some_count<'de, D: Deserializer<'de>>(input: D) -> Result<Option<usize>, D::Error> {
    count(input).map(Some)
}

/// A limit that no GPU can have would drain every node.
pub fn watts<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Watts>, D::Error> {
    match count(input) {
        Ok(watts @ 1..) => Ok(Some(Watts(watts))),
        _ => Err(Error::custom(
            "a whole number of watts is needed, such as 700",
        )),
    }
}

/// Unquoted, 580.10 would be the number 580.1.
pub fn version<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let text = match toml::Value::deserialize(input)? {
        toml::Value::Integer(branch) => branch.to_string(),
        toml::Value::String(text) => text.trim().to_owned(),
        _ => String::new(),
    };
    match text.split('.').all(|part| part.parse::<u32>().is_ok()) {
        true => Ok(Some(text)),
        false => Err(Error::custom(
            "a version in quotes is needed, such as \"580\" or \"580.105.08\"",
        )),
    }
}

/// A relative path would mean one file to a hook and another to an administrator's shell.
pub fn absolute<'de, D: Deserializer<'de>, T: From<PathBuf>>(input: D) -> Result<T, D::Error> {
    let path = PathBuf::deserialize(input)?;
    if !path.is_absolute() {
        return Err(Error::custom("an absolute path is needed"));
    }
    Ok(path.into())
}

pub fn library<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
    let path = PathBuf::deserialize(input)?;
    let is_a_bare_name = path.file_name() == Some(path.as_os_str());
    if !is_a_bare_name && !path.is_absolute() {
        return Err(Error::custom(
            "a bare file name or an absolute path is needed",
        ));
    }
    Ok(path)
}

pub fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    match toml::Value::deserialize(input)? {
        toml::Value::String(text) => parse_duration(&text).map_err(Error::custom),
        _ => Err(Error::custom(
            "a duration needs quotes and a unit, such as \"30s\"",
        )),
    }
}

/// A deadline of zero would call every driver hung, and drain the cluster.
pub fn deadline<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let sensible = Duration::from_millis(100)..=Duration::from_secs(60 * 60);
    let limit = duration(input)?;
    if !sensible.contains(&limit) {
        return Err(Error::custom("a timeout must be between 100ms and 1h"));
    }
    Ok(limit)
}

pub fn hostlist<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Hostlist>, D::Error> {
    String::deserialize(input)?
        .parse()
        .map(Some)
        .map_err(Error::custom)
}

/// How many nodes may be drained on inference alone in one hour.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum Budget {
    Nodes(usize),
    Percent(f64),
}

impl Default for Budget {
    fn default() -> Self {
        Self::Percent(10.0)
    }
}

impl Budget {
    /// A share is never less than this, or a small cluster could not drain a second node.
    const SMALLEST_SHARE: usize = 2;

    pub fn nodes(self, gpu_nodes: usize) -> usize {
        match self {
            Self::Nodes(count) => count,
            Self::Percent(percent) => {
                Self::SMALLEST_SHARE.max((gpu_nodes as f64 * percent / 100.0) as usize)
            }
        }
    }
}

impl TryFrom<toml::Value> for Budget {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let percent = |text: &str| {
            text.trim()
                .parse()
                .ok()
                .filter(|share| (0.0..=100.0).contains(share))
        };
        let budget = match value {
            toml::Value::Integer(count) => count.try_into().ok().map(Self::Nodes),
            toml::Value::String(text) => match text.trim().strip_suffix('%') {
                Some(share) => percent(share).map(Self::Percent),
                None => text.trim().parse().ok().map(Self::Nodes),
            },
            _ => None,
        };
        budget.ok_or("a budget is a number of nodes, or a share such as \"10%\"")
    }
}

/// A program and its arguments. No shell is involved.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct CommandLine {
    pub program: PathBuf,
    pub arguments: Vec<String>,
}

impl TryFrom<Vec<String>> for CommandLine {
    type Error = &'static str;

    fn try_from(words: Vec<String>) -> Result<Self, Self::Error> {
        match words.split_first() {
            Some((program, arguments)) if program.starts_with('/') => Ok(Self {
                program: program.into(),
                arguments: arguments.to_vec(),
            }),
            _ => {
                Err("a command starts with an absolute path, since Slurm gives its scripts no PATH")
            }
        }
    }
}

impl std::fmt::Display for CommandLine {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", self.program.display())?;
        self.arguments
            .iter()
            .try_for_each(|argument| write!(f, " {argument}"))
    }
}
