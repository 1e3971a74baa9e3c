//! Finds the errors in whatever somebody typed or pasted.
//!
//! Unlike the gate, this searches anywhere in a line: nothing is drained on what it finds.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use itertools::Itertools;
use memchr::memmem;
use regex::Regex;

use super::topic::{TOPICS, Topic, is_in_catalog};
use crate::checks::xid::{continues_an_sxid, parse_message};
use crate::model::{EventKind, EventName, Message};
use crate::reports::fleet::pattern;

#[derive(Debug)]
pub enum Mention {
    /// A line of the driver's or, with no text, just its number.
    Logged(Message),
    Printed(&'static Topic),
}

/// More words than this are no longer a list of numbers that somebody typed.
const LONGEST_QUESTION: usize = 32;

/// In letters and digits: what a phrase's `...` can stand for, and how far apart one error's phrases lie.
const LONGEST_GAP: usize = 50;
const ONE_MESSAGE: usize = 80;

pub fn mentions(text: &str) -> Vec<Mention> {
    if let Some(asked) = asked_by_number(text) {
        return asked;
    }
    let (mut found, mut prose) = (Vec::new(), String::new());
    for line in text.split(['\n', '\r']) {
        let message = driver_line(line);
        let rest = match &message {
            // It can end in "caused by previous Xid 149".
            Some(teardown) if teardown.name.xid() == Some(45) => &teardown.text,
            // The rest of a driver's line holds a name that a user chose.
            Some(_) => "",
            // Our own verdict lists errors that the job may never have printed.
            None => line.split(". That explains \"").next().unwrap_or(line),
        };
        // Jobs print their settings, and NCCL_TIMEOUT is not a timeout.
        let said = rest
            .split_whitespace()
            .filter(|word| !word.contains("NCCL_"));
        prose.extend(
            said.flat_map(words)
                .chain(["\n"])
                .flat_map(|word| [word, " "]),
        );
        found.extend(message);
    }
    prose.make_ascii_lowercase();

    // A whole line says more than its `Data` lines do, or than its number alone.
    let whole = found.iter().filter(|message| !continues_an_sxid(message));
    let whole: HashSet<EventName> = whole.map(|message| message.name).collect();
    found.retain(|message| !continues_an_sxid(message) || !whole.contains(&message.name));
    let in_passing = numbers_in_prose(&prose).filter(|name| !whole.contains(name));

    let logged = found.into_iter().chain(in_passing.map(bare));
    let printed = cuda_errors_in_prose(&prose).chain(phrases_in_prose(&prose));
    let logged = logged.map(Mention::Logged);
    logged.chain(printed.map(Mention::Printed)).collect()
}

/// Runs of letters and runs of digits, so that `Xid79`, `xid=79` and `XID: 79` read alike.
fn words(text: &str) -> impl Iterator<Item = &str> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("[a-zA-Z]+|[0-9]+"));
    WORD.find_iter(text).map(|word| word.as_str())
}

/// `79`, `Xid 48, 63 and 94`, `sxid 20034` or `error 802`, and nothing else.
fn asked_by_number(text: &str) -> Option<Vec<Mention>> {
    let mut kind = None;
    let mut asked = Vec::new();
    for (place, word) in words(text).enumerate() {
        match word.to_ascii_lowercase().as_str() {
            _ if place >= LONGEST_QUESTION => return None,
            "xid" | "xids" => kind = Some(EventKind::Xid),
            "sxid" | "sxids" => kind = Some(EventKind::Sxid),
            "and" | "or" | "error" | "errors" | "code" => {}
            number => asked.push(numbered(number.parse().ok()?, kind)),
        }
    }
    Some(asked)
}

/// A number with no label is an Xid or SXid if there is one, and else CUDA's.
fn numbered(code: u32, kind: Option<EventKind>) -> Mention {
    let name = name_of(code, kind.unwrap_or(EventKind::Xid));
    match Topic::of_cuda_error(code) {
        Some(topic) if kind.is_none() && !is_in_catalog(name) => Mention::Printed(topic),
        _ => Mention::Logged(bare(name)),
    }
}

/// People say "Xid" for both kinds, and the numbers do not overlap.
fn name_of(code: u32, kind: EventKind) -> EventName {
    let named = |kind| EventName {
        kind,
        code: Some(code),
    };
    let switch_error = named(EventKind::Sxid);
    if is_in_catalog(switch_error) {
        switch_error
    } else {
        named(kind)
    }
}

fn bare(name: EventName) -> Message {
    Message {
        name,
        pci: None,
        mig_instance: None,
        text: String::new(),
    }
}

/// The driver's message after any prefix, even if the paste has lost the message's own first word.
fn driver_line(line: &str) -> Option<Message> {
    let openings = [
        ("SXid (", "nvidia-nvswitch0: "),
        ("Xid (", "NVRM: "),
        ("NVRM: ", ""),
    ];
    let found = openings.map(|(opening, before)| Some((line.find(opening)?, before)));
    let (start, before) = found.into_iter().flatten().min()?;
    parse_message(&format!("{before}{}", line[start..].trim_end()))
}

/// Other devices and databases print an "XID" too, so only numbers of the catalog count.
fn numbers_in_prose(prose: &str) -> impl Iterator<Item = EventName> {
    static XID: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?-u:\b)s?xid (?:errors? |code |event )*([0-9]+)"));
    let names = numbers(&XID, prose).map(|code| name_of(code, EventKind::Xid));
    names.filter(|name| is_in_catalog(*name))
}

fn cuda_errors_in_prose(prose: &str) -> impl Iterator<Item = &'static Topic> {
    static CUDA_ERROR: LazyLock<Regex> = LazyLock::new(|| {
        // "cuda" alone will not do, since "cuda:2" is a device.
        let label = "cuda ?(?:runtime |driver )?(?:error|failure|status)|curesult|cuinit(?: 0)?";
        let filler = "t|failed|returned|with|error|code";
        pattern(&format!("(?:{label}) (?:(?:{filler}) )*([0-9]+)"))
    });
    numbers(&CUDA_ERROR, prose).filter_map(Topic::of_cuda_error)
}

fn numbers(pattern: &Regex, prose: &str) -> impl Iterator<Item = u32> {
    let found = pattern.captures_iter(prose);
    found.filter_map(|found| found[1].parse().ok())
}

/// Compares letters and digits only. That undoes wrapped lines, and makes the runtime's
/// `cudaErrorNoDevice` equal to the driver's `CUDA_ERROR_NO_DEVICE`.
fn phrases_in_prose(prose: &str) -> impl Iterator<Item = &'static Topic> {
    let prose = squeezed(prose);
    let places_of = |topic: &Topic| {
        let phrases = topic.phrases.iter().chain(topic.cuda.keys());
        let places = phrases.flat_map(|phrase| places(&prose, phrase));
        places.collect::<BTreeSet<usize>>()
    };
    let seen = TOPICS.iter().map(|(key, it)| (key, it, places_of(it)));
    let seen = seen.collect_vec();

    let first_seen = seen.iter().filter_map(|(key, topic, own)| {
        let narrower = seen.iter().filter(|(_, it, _)| it.narrows.contains(key));
        let stands_alone = |place: &&usize| {
            let nearby = place.saturating_sub(ONE_MESSAGE)..*place + ONE_MESSAGE;
            narrower
                .clone()
                .all(|(.., theirs)| theirs.range(nearby.clone()).next().is_none())
        };
        Some((*own.iter().find(stands_alone)?, *topic))
    });
    let in_order = first_seen.sorted_by_key(|(place, _)| *place);
    in_order.map(|(_, topic)| topic)
}

fn squeezed(text: &str) -> String {
    let kept = text.chars().filter(char::is_ascii_alphanumeric);
    kept.collect::<String>().to_ascii_lowercase()
}

/// Where `phrase` starts in squeezed prose.
fn places(prose: &str, phrase: &str) -> Vec<usize> {
    let (start, end) = phrase.split_once("...").unwrap_or((phrase, ""));
    let (start, end) = (squeezed(start), squeezed(end));
    let is_completed = |place: &usize| {
        let rest = &prose[place + start.len()..];
        rest[..rest.len().min(LONGEST_GAP + end.len())].contains(&end)
    };
    let starts = memmem::find_iter(prose.as_bytes(), &start);
    starts.filter(is_completed).collect()
}
