//! Slurm's notation for sets of nodes, such as `gpu[001-016,20],login1`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::str::FromStr;

/// More names than any cluster has, and few enough to hold in memory.
const MOST_NAMES: u64 = 1_000_000;

/// No host name is longer.
const LONGEST_NAME: usize = 255;

#[derive(Clone, Debug, PartialEq)]
pub struct Hostlist(Vec<Vec<Part>>);

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(String),
    Numbers(Vec<Numbers>),
}

#[derive(Clone, Debug, PartialEq)]
struct Numbers {
    range: RangeInclusive<u32>,
    width: usize,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadHostlist {
    #[error("`{0}` is not a hostlist such as gpu[001-016],login1")]
    Syntax(String),
    #[error("`{0}` names more than {MOST_NAMES} nodes")]
    TooLarge(String),
}

impl FromStr for Hostlist {
    type Err = BadHostlist;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut in_brackets = false;
        let is_separator = |character: char| {
            in_brackets = (in_brackets || character == '[') && character != ']';
            !in_brackets && (character == ',' || character.is_whitespace())
        };
        let patterns = text
            .split(is_separator)
            .filter(|pattern| !pattern.is_empty());
        let list = patterns.map(parse_pattern).collect::<Option<_>>().map(Self);
        let list = list.ok_or_else(|| BadHostlist::Syntax(text.to_owned()))?;
        if list.len() > MOST_NAMES {
            return Err(BadHostlist::TooLarge(text.to_owned()));
        }
        Ok(list)
    }
}

fn parse_pattern(mut pattern: &str) -> Option<Vec<Part>> {
    let text = |text: &str| (!text.contains([']', '*', '?', ';'])).then(|| Part::Text(text.into()));
    let mut parts = Vec::new();
    while let Some((before, bracketed)) = pattern.split_once('[') {
        let (ranges, after) = bracketed.split_once(']')?;
        parts.push(text(before)?);
        parts.push(Part::Numbers(
            ranges
                .split(',')
                .map(parse_numbers)
                .collect::<Option<_>>()?,
        ));
        pattern = after;
    }
    parts.push(text(pattern)?);
    let length: usize = parts.iter().map(Part::padded_length).sum();
    (length <= LONGEST_NAME).then_some(parts)
}

impl Part {
    fn padded_length(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Numbers(all) => all.iter().map(|numbers| numbers.width).fold(0, usize::max),
        }
    }
}

fn parse_numbers(text: &str) -> Option<Numbers> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
    (!range.is_empty()).then_some(Numbers {
        range,
        width: first.trim().len(),
    })
}

impl Hostlist {
    fn len(&self) -> u64 {
        let choices = |part: &Part| match part {
            Part::Text(_) => 1,
            Part::Numbers(all) => all
                .iter()
                .map(|numbers| numbers.range.size_hint().0 as u64)
                .sum(),
        };
        let names = |parts: &Vec<Part>| parts.iter().map(choices).fold(1, u64::saturating_mul);
        self.0.iter().map(names).fold(0, u64::saturating_add)
    }

    /// Matches without expanding, since every hook asks.
    pub fn contains(&self, name: &str) -> bool {
        self.0.iter().any(|parts| matches(parts, name))
    }

    /// Every name, in the order written.
    pub fn expand(&self) -> Vec<String> {
        let mut names = Vec::new();
        for parts in &self.0 {
            expand(String::new(), parts, &mut names);
        }
        names
    }
}

fn matches(parts: &[Part], name: &str) -> bool {
    match parts {
        [] => name.is_empty(),
        [Part::Text(text), rest @ ..] => name
            .strip_prefix(text)
            .is_some_and(|name| matches(rest, name)),
        [Part::Numbers(all), rest @ ..] => {
            let digits = name.bytes().take_while(u8::is_ascii_digit).count();
            let mut splits = (1..=digits).map(|length| name.split_at(length));
            splits.any(|(number, name)| {
                all.iter().any(|numbers| numbers.spell(number)) && matches(rest, name)
            })
        }
    }
}

impl Numbers {
    fn padded(&self, number: u32) -> String {
        format!("{number:0width$}", width = self.width)
    }

    fn spell(&self, digits: &str) -> bool {
        digits
            .parse()
            .is_ok_and(|number| self.range.contains(&number) && self.padded(number) == digits)
    }
}

/// Adds every name that `parts` can make of `start`.
fn expand(start: String, parts: &[Part], names: &mut Vec<String>) {
    match parts {
        [] => names.push(start),
        [Part::Text(text), rest @ ..] => expand(start + text, rest, names),
        [Part::Numbers(all), rest @ ..] => {
            for numbers in all {
                for number in numbers.range.clone() {
                    expand([&*start, &numbers.padded(number)].concat(), rest, names);
                }
            }
        }
    }
}

/// Folds names into a short hostlist.
pub fn fold_hostnames<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut families: BTreeMap<(&str, usize), BTreeSet<u32>> = BTreeMap::new();
    for name in names {
        let stem = name.trim_end_matches(|character: char| character.is_ascii_digit());
        let digits = &name[stem.len()..];
        let number = digits.parse::<u32>().ok();
        let family = if number.is_some() {
            (stem, digits.len())
        } else {
            (name, 0)
        };
        families.entry(family).or_default().extend(number);
    }
    let folded = families
        .iter()
        .map(|((stem, width), numbers)| fold_family(stem, *width, numbers));
    folded.collect::<Vec<_>>().join(",")
}

fn fold_family(stem: &str, width: usize, numbers: &BTreeSet<u32>) -> String {
    let numbers: Vec<u32> = numbers.iter().copied().collect();
    let show = |run: &[u32]| match run {
        [first, .., last] => format!("{first:0width$}-{last:0width$}"),
        _ => format!("{:0width$}", run[0]),
    };
    let runs: Vec<String> = numbers.chunk_by(|a, b| a + 1 == *b).map(show).collect();
    if numbers.len() > 1 {
        format!("{stem}[{}]", runs.join(","))
    } else {
        format!("{stem}{}", runs.concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(text: &str) -> Hostlist {
        text.parse().unwrap()
    }

    #[test]
    fn expansion_keeps_order_and_padding() {
        assert_eq!(
            list("g[09-10,2], r[1-2]n[1]").expand(),
            ["g09", "g10", "g2", "r1n1", "r2n1"]
        );
    }

    #[test]
    fn matching_agrees_with_expansion() {
        let hosts = list("gpu[008-011],r[1-2]0,login");
        for name in hosts.expand() {
            assert!(hosts.contains(&name), "{name}");
        }
        for name in ["gpu8", "gpu012", "gpu0080", "r30", "login1", ""] {
            assert!(!hosts.contains(name), "{name}");
        }
    }

    #[test]
    fn folding_is_undone_by_expansion() {
        let names = ["login", "n08", "n09", "n10", "n12", "x7"];
        assert_eq!(fold_hostnames(names), "login,n[08-10,12],x7");
        assert_eq!(list(&fold_hostnames(names)).expand(), names);
    }

    #[test]
    fn malformed_and_huge_lists_are_refused() {
        let overlong = format!("n[{}1]", "0".repeat(70_000));
        for text in ["n[1-", "n[3-1]", "n]1", "n[a]", "gpu*", &overlong] {
            assert_eq!(
                text.parse::<Hostlist>(),
                Err(BadHostlist::Syntax(text.into()))
            );
        }
        assert!(matches!(
            "a[0-999]b[0-999],c".parse::<Hostlist>(),
            Err(BadHostlist::TooLarge(_))
        ));
        assert!(list("a[0-999]b[0-999]").contains("a7b999"));
    }
}
