//! Slurm's notation for sets of nodes, such as `gpu[001-016,20],login1`.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;
use std::ops::RangeInclusive;
use std::str::FromStr;

use compact_str::{CompactString, ToCompactString};

/// More names than any cluster has, and few enough to hold in memory.
const MOST_NAMES: u64 = 1_000_000;

/// No host name is longer.
const LONGEST_NAME: usize = 255;

/// Checked, but kept as written, since a report holds one for each of millions of jobs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Hostlist(CompactString);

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
        let names = patterns(text).try_fold(0, |names: u64, pattern| {
            Some(names.saturating_add(count_names(pattern)?))
        });
        match names {
            None => Err(BadHostlist::Syntax(text.to_owned())),
            Some(..=MOST_NAMES) => Ok(Self(text.into())),
            Some(_) => Err(BadHostlist::TooLarge(text.to_owned())),
        }
    }
}

impl Hostlist {
    /// Matches without expanding, since every hook asks.
    pub fn contains(&self, name: &str) -> bool {
        patterns(&self.0).any(|pattern| matches(pattern, name))
    }

    /// Every name, in the order written.
    pub fn expand(&self) -> Vec<String> {
        let mut names = Vec::new();
        self.for_each_name(|name| names.push(name.to_owned()));
        names
    }

    pub fn for_each_name(&self, mut visit: impl FnMut(&str)) {
        let mut name = CompactString::default();
        for pattern in patterns(&self.0) {
            name.clear();
            complete(&mut name, pattern, &mut visit);
        }
    }

    /// Visits the first and the last name of each range, whose names are equally long and differ only
    /// in their last number. That takes no longer for a range of thousands than for one of two.
    pub fn for_each_range(&self, mut visit: impl FnMut(&str, &str)) {
        let mut name = CompactString::default();
        for pattern in patterns(&self.0) {
            name.clear();
            let Some((stems, inside, ending)) = cut_at_last_number(pattern) else {
                complete(&mut name, pattern, &mut |name| visit(name, name));
                continue;
            };
            complete(&mut name, stems, &mut |stem| {
                for numbers in Numbers::all(inside) {
                    let spelt =
                        |number| CompactString::new(stem) + &numbers.padded(number) + ending;
                    for range in numbers.of_each_length() {
                        visit(&spelt(*range.start()), &spelt(*range.end()));
                    }
                }
            });
        }
    }

    /// How many names it has.
    pub fn count(&self) -> u64 {
        patterns(&self.0).filter_map(count_names).sum()
    }
}

/// `gpu[1,3]` and `login1` in `gpu[1,3],login1`.
fn patterns(list: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    let is_separator = move |character: char| {
        in_brackets = (in_brackets || character == '[') && character != ']';
        !in_brackets && (character == ',' || character.is_whitespace())
    };
    list.split(is_separator)
        .filter(|pattern| !pattern.is_empty())
}

/// What stands before, in and after a pattern's first brackets.
fn cut_at_brackets(pattern: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = pattern.split_once('[')?;
    let (inside, after) = rest.split_once(']')?;
    Some((before, inside, after))
}

/// What stands before, in and after a pattern's last brackets, if no digit follows them.
fn cut_at_last_number(pattern: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = pattern.rsplit_once('[')?;
    let (inside, after) = rest.split_once(']')?;
    let is_last = !after.contains(|character: char| character.is_ascii_digit());
    is_last.then_some((before, inside, after))
}

/// `None` if the pattern is malformed.
fn count_names(mut pattern: &str) -> Option<u64> {
    let length_of = |text: &str| (!text.contains(['[', ']', '*', '?', ';'])).then_some(text.len());
    let (mut names, mut length) = (1_u64, 0);
    while let Some((before, inside, after)) = cut_at_brackets(pattern) {
        let (mut choices, mut width) = (0, 0);
        for item in inside.split(',') {
            let numbers = Numbers::parse(item)?;
            choices += numbers.count();
            width = numbers.width.max(width);
        }
        names = names.saturating_mul(choices);
        length += length_of(before)? + width;
        pattern = after;
    }
    (length + length_of(pattern)? <= LONGEST_NAME).then_some(names)
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((before, inside, after)) = cut_at_brackets(pattern) else {
        return name == pattern;
    };
    let Some(name) = name.strip_prefix(before) else {
        return false;
    };
    let digits = name.bytes().take_while(u8::is_ascii_digit).count();
    let mut splits = (1..=digits).map(|length| name.split_at(length));
    splits.any(|(number, rest)| {
        Numbers::all(inside).any(|numbers| numbers.spell(number)) && matches(after, rest)
    })
}

/// Visits every name that `pattern` can make by carrying on from `name`.
fn complete(name: &mut CompactString, pattern: &str, visit: &mut impl FnMut(&str)) {
    let Some((before, inside, after)) = cut_at_brackets(pattern) else {
        name.push_str(pattern);
        return visit(name);
    };
    name.push_str(before);
    let stem = name.len();
    for numbers in Numbers::all(inside) {
        for number in numbers.range.clone() {
            name.truncate(stem);
            name.push_str(&numbers.padded(number));
            complete(name, after, visit);
        }
    }
}

/// One item between brackets, such as `001-016`.
struct Numbers {
    range: RangeInclusive<u32>,
    width: usize,
}

impl Numbers {
    fn all(inside_brackets: &str) -> impl Iterator<Item = Self> {
        inside_brackets.split(',').filter_map(Self::parse)
    }

    fn parse(item: &str) -> Option<Self> {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
        let width = first.trim().len();
        // An item is read again for each name, so its length bounds the time that expansion takes.
        (!range.is_empty() && item.len() <= LONGEST_NAME).then_some(Self { range, width })
    }

    fn count(&self) -> u64 {
        u64::from(self.range.end() - self.range.start()) + 1
    }

    /// `8-120` is `8-9`, `10-99` and `100-120`.
    fn of_each_length(&self) -> impl Iterator<Item = RangeInclusive<u32>> {
        let from = |first: u32| {
            let digits = (first.max(1).ilog10() + 1).max(self.width as u32);
            let largest = 10_u32.checked_pow(digits).map_or(u32::MAX, |it| it - 1);
            Some(first..=largest.min(*self.range.end())).filter(|range| !range.is_empty())
        };
        iter::successors(from(*self.range.start()), move |range| {
            from(range.end().checked_add(1)?)
        })
    }

    fn padded(&self, number: u32) -> CompactString {
        let digits = number.to_compact_string();
        let zeros = iter::repeat_n('0', self.width.saturating_sub(digits.len()));
        zeros.chain(digits.chars()).collect()
    }

    fn spell(&self, digits: &str) -> bool {
        digits
            .parse()
            .is_ok_and(|number| self.range.contains(&number) && self.padded(number) == digits)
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
    fn a_range_is_cut_where_its_names_grow_longer() {
        let (hosts, mut ranges) = (list("n[8-120],r[1-2]g[001-016]-ib,m[1-2]x7,a"), Vec::new());
        hosts.for_each_range(|first, last| ranges.push(format!("{first}..{last}")));
        assert_eq!(
            ranges.join(" "),
            "n8..n9 n10..n99 n100..n120 r1g001-ib..r1g016-ib r2g001-ib..r2g016-ib \
             m1x7..m1x7 m2x7..m2x7 a..a"
        );
        assert_eq!(hosts.count(), 148);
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
        let padded = format!("n[1-{}2]", "0".repeat(70_000));
        for text in ["n[1-", "n[3-1]", "n]1", "n[a]", "gpu*", &overlong, &padded] {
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
