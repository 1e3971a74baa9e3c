//! The text that gpuvet keeps in a job's comment in accounting.
//!
//! Slurm 22.05 stores comments in lower case, so they are always read without regard to case.

use jiff::Timestamp;

use super::{cause, has_suspect_results};
use crate::model::{Cause, GpuId, Run};

const SEPARATOR: &str = "; ";
const HARDWARE: &str = "gpuvet: hardware on ";
const REJECTED: &str = "gpuvet: rejected by ";
const REQUEUED: &str = "gpuvet: requeued after a fault on ";
const SUSPECT: &str = ", results suspect";

/// One node's word on a job.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Hardware(Fault),
    /// The prolog turned the job away, and Slurm would not requeue it.
    Rejected {
        node: String,
        text: String,
    },
    /// Left for the job's next run, which is not itself at fault.
    Requeued {
        text: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub node: String,
    pub at: Option<Timestamp>,
    /// "Xid 79 GPU3 fell off the bus (0000:4c:00)".
    pub description: String,
    /// The first word of the description in lower case, such as `xid` or `nvlink`.
    pub kind: String,
    pub code: Option<u32>,
    pub gpu: Option<GpuId>,
    pub suspect_results: bool,
}

/// What accounting should say about a run that has ended, if anything.
pub fn entry_for(run: &Run, node: &str) -> Option<String> {
    if let Some(rejection) = run
        .rejection
        .as_ref()
        .filter(|rejection| rejection.stranded)
    {
        return Some(format!(
            "{REJECTED}{node}: {}, and the job could not be requeued",
            rejection.fault
        ));
    }
    let root = run.root().filter(|_| cause(run) == Cause::Hardware)?;
    let warning = if has_suspect_results(run) {
        SUSPECT
    } else {
        ""
    };
    Some(format!(
        "{HARDWARE}{node} at {:.0}: {}{warning}",
        root.at, root.description
    ))
}

pub fn requeue_note(run: &Run, node: &str) -> Option<String> {
    Some(format!("{REQUEUED}{node}: {}", run.root()?.description))
}

#[derive(Debug, PartialEq)]
pub enum Addition {
    AlreadyThere,
    /// Slurm cannot append, so the whole comment is written again.
    Write(String),
    /// Slurm would mangle the quotes in the site's text, which may be JSON.
    LeaveAlone,
}

pub fn add(comment: &str, entry: &str) -> Addition {
    if comment
        .to_ascii_lowercase()
        .contains(&entry.to_ascii_lowercase())
    {
        return Addition::AlreadyThere;
    }
    if comment.contains(['"', '\'']) {
        return Addition::LeaveAlone;
    }
    // Only the latest requeue is of interest, and so the comment cannot grow with each.
    let is_outdated = |part: &&str| entry.starts_with(REQUEUED) && part.starts_with(REQUEUED);
    let kept = comment
        .split(SEPARATOR)
        .filter(|part| !part.is_empty() && !is_outdated(part));
    Addition::Write(kept.chain([entry]).collect::<Vec<_>>().join(SEPARATOR))
}

pub fn parse(comment: &str) -> Vec<Entry> {
    let lower = comment.to_ascii_lowercase();
    let entry_at = |(start, _)| parse_entry(comment[start..].split([';', '|']).next()?.trim());
    lower
        .match_indices("gpuvet: ")
        .filter_map(entry_at)
        .collect()
}

fn parse_entry(text: &str) -> Option<Entry> {
    let after = |opening: &str| {
        let (head, rest) = text.split_at_checked(opening.len())?;
        head.eq_ignore_ascii_case(opening).then_some(rest)
    };
    if let Some(rest) = after(REQUEUED) {
        return Some(Entry::Requeued {
            text: rest.to_owned(),
        });
    }
    if let Some(rest) = after(REJECTED) {
        let (node, text) = rest.split_once(": ")?;
        return Some(Entry::Rejected {
            node: node.to_owned(),
            text: text.to_owned(),
        });
    }
    let (place, description) = after(HARDWARE)?.split_once(": ")?;
    let (node, at) = place.split_once(" at ").unwrap_or((place, ""));
    let suspect_results = description.ends_with(SUSPECT);
    let description = description.trim_end_matches(SUSPECT);
    let lower = description.to_ascii_lowercase();
    let words: Vec<&str> = lower.split(' ').collect();
    let index = words
        .iter()
        .find_map(|word| word.strip_prefix("gpu")?.parse().ok());
    let pci = words
        .iter()
        .find_map(|word| word.trim_matches(['(', ')']).parse().ok());
    let is_about_a_gpu =
        words.iter().any(|word| word.starts_with("gpu")) && (index.is_some() || pci.is_some());
    Some(Entry::Hardware(Fault {
        node: node.to_owned(),
        at: at.parse().ok(),
        description: description.to_owned(),
        kind: words[0].to_owned(),
        code: words.get(1).and_then(|word| word.parse().ok()),
        gpu: is_about_a_gpu.then_some(GpuId {
            index,
            uuid: None,
            pci,
        }),
        suspect_results,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENTRY: &str =
        "gpuvet: hardware on n1 at 2026-03-01T03:12:07Z: Xid 79 GPU3 fell off the bus (0000:4c:00)";

    #[test]
    fn an_entry_is_read_back_after_a_sites_text_and_in_lower_case() {
        let Addition::Write(comment) = add("ticket 7", ENTRY) else {
            panic!("nothing to write")
        };
        assert!(comment.starts_with("ticket 7; "));
        assert_eq!(add(&comment.to_lowercase(), ENTRY), Addition::AlreadyThere);

        let [Entry::Hardware(fault)] = &parse(&comment.to_lowercase())[..] else {
            panic!("{comment}")
        };
        assert_eq!(
            (&*fault.node, &*fault.kind, fault.code),
            ("n1", "xid", Some(79))
        );
        assert_eq!(
            fault.gpu.as_ref().unwrap().with_address(),
            "GPU3 (0000:4c:00)"
        );
        assert_eq!(fault.at, "2026-03-01T03:12:07Z".parse().ok());
    }

    #[test]
    fn suspect_results_are_read_apart_from_the_fault() {
        let faults = parse(&format!("{ENTRY}{SUSPECT}; {ENTRY}"));
        let [Entry::Hardware(suspect), Entry::Hardware(plain)] = &faults[..] else {
            panic!("{faults:?}")
        };
        assert!(suspect.suspect_results && !plain.suspect_results);
        assert_eq!(suspect.description, plain.description);
    }

    #[test]
    fn a_sites_json_is_left_alone() {
        assert_eq!(add(r#"{"gpu": 1}"#, ENTRY), Addition::LeaveAlone);
    }
}
