//! The srun options that say where a step runs. The rest are passed on unread.

use itertools::Itertools;

use super::BadRequest;
use crate::model::Hostlist;

/// srun's short options that take no value, and so may come before another in one word.
const FLAGS: &str = "EHOQXZlsuv";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SrunOptions {
    pub spares: usize,
    /// The least and the most.
    pub nodes: Option<(usize, usize)>,
    pub tasks: Option<usize>,
    pub tasks_per_node: Option<usize>,
    /// For the whole step.
    pub gpus: Option<String>,
    pub preferred: Vec<String>,
    pub excluded: Vec<String>,
    pub export: Option<String>,
    pub is_exclusive: bool,
    pub others: Vec<String>,
}

impl SrunOptions {
    /// `--spares` may stand among the words too.
    pub fn parse(spares: usize, words: &[String]) -> Result<Self, BadRequest> {
        let mut options = Self {
            spares,
            ..Self::default()
        };
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let (flags, name, attached) = split(word);
            let mut value = || {
                let value = attached.or_else(|| words.next().map(String::as_str));
                value.ok_or_else(|| BadRequest::NoValue(name.clone()))
            };
            match name.as_str() {
                "--spares" => options.spares = number(&name, value()?)?,
                "-N" | "--nodes" => options.nodes = Some(range(&name, value()?)?),
                "-n" | "--ntasks" => options.tasks = Some(count(&name, value()?)?),
                "--ntasks-per-node" | "--tasks-per-node" => {
                    options.tasks_per_node = Some(count(&name, value()?)?);
                }
                "-G" | "--gpus" => options.gpus = Some(value()?.to_owned()),
                "-w" | "--nodelist" => options.preferred = nodes(&name, value()?)?,
                "-x" | "--exclude" => options.excluded = nodes(&name, value()?)?,
                "--export" => options.export = Some(value()?.to_owned()),
                "--exclusive" => options.is_exclusive = true,
                ":" => return Err(BadRequest::Heterogeneous),
                _ => {
                    options.others.push(word.clone());
                    continue;
                }
            }
            options
                .others
                .extend((!flags.is_empty()).then(|| format!("-{flags}")));
        }
        Ok(options)
    }

    /// Whether one of these is among the options that are passed on.
    pub fn has(&self, names: &[&str]) -> bool {
        let mut given = self.others.iter().map(|word| split(word).1);
        given.any(|name| names.contains(&name.as_str()))
    }
}

/// `-lN2` is the flag `l`, the option `-N` and the value `2`.
fn split(word: &str) -> (&str, String, Option<&str>) {
    if word.starts_with("--") {
        return match word.split_once('=') {
            Some((name, value)) => ("", name.to_owned(), Some(value)),
            None => ("", word.to_owned(), None),
        };
    }
    let letters = word.strip_prefix('-').unwrap_or_default();
    let mut places = letters.char_indices();
    let Some((place, letter)) = places.find(|(_, letter)| !FLAGS.contains(*letter)) else {
        return ("", word.to_owned(), None);
    };
    let value = Some(places.as_str()).filter(|value| !value.is_empty());
    (&letters[..place], format!("-{letter}"), value)
}

fn bad_value(name: &str, value: &str, expected: &'static str) -> BadRequest {
    BadRequest::Value(name.to_owned(), value.to_owned(), expected)
}

fn number(name: &str, value: &str) -> Result<usize, BadRequest> {
    let number = value.parse::<u32>().map(|number| number as usize);
    number.map_err(|_| bad_value(name, value, "a whole number"))
}

fn count(name: &str, value: &str) -> Result<usize, BadRequest> {
    match number(name, value)? {
        0 => Err(bad_value(name, value, "at least 1")),
        count => Ok(count),
    }
}

fn range(name: &str, value: &str) -> Result<(usize, usize), BadRequest> {
    let (least, most) = value.split_once('-').unwrap_or((value, value));
    Ok((count(name, least)?, count(name, most)?))
}

/// To srun, a slash makes it the name of a file.
fn nodes(name: &str, value: &str) -> Result<Vec<String>, BadRequest> {
    match value.parse::<Hostlist>() {
        Ok(list) if !value.contains('/') => Ok(list.expand().into_iter().unique().collect()),
        _ => Err(bad_value(name, value, "names such as gpu[01-04]")),
    }
}
