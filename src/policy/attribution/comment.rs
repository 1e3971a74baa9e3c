//! The text that gpuvet keeps in a job's comment, with the controller and in accounting.
//!
//! A fault is told in words for people and then in fields for programs, as `[kind=xid code=79 …]`.
//! Slurm 22.05 stores comments in lower case, so they are always read without regard to case.

use itertools::Itertools;
use jiff::Timestamp;

use super::{cause, has_suspect_results};
use crate::model::{Cause, GpuId, GpuUuid, JobError, QueuedJob, Run, StepId, printable};

const SEPARATOR: &str = "; ";
const HARDWARE: &str = "gpuvet: hardware on ";
pub const APPLICATION: &str = "gpuvet: application on ";
const REJECTED: &str = "gpuvet: rejected by ";
const REQUEUED: &str = "gpuvet: requeued after a fault on ";
const FIELDS: &str = " [kind=";
const SUSPECT: &str = ", results suspect";

/// One node's word on a job.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Hardware(Fault),
    /// The job failed, and met only errors that programs cause. Only accounting has these.
    Application(Fault),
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
    /// As in [`JobError`].
    pub kind: String,
    pub code: Option<u32>,
    pub gpu: Option<GpuId>,
    pub suspect_results: bool,
    /// Which run it hit. The controller hands a comment on to the job's later runs.
    pub restarts: Option<u32>,
    /// The latest steps that it hit, as far as the node knows.
    pub steps: Vec<StepId>,
}

impl Fault {
    /// Whether both tell of one fault, as two copies of a comment do.
    pub fn is(&self, other: &Self) -> bool {
        self.at.is_some()
            && (self.at, self.restarts) == (other.at, other.restarts)
            && self.node.eq_ignore_ascii_case(&other.node)
    }
}

pub fn faults(comment: &str) -> Vec<Fault> {
    let fault = |entry| match entry {
        Entry::Hardware(fault) => Some(fault),
        _ => None,
    };
    let entries = parse(&printable(comment));
    entries.into_iter().filter_map(fault).collect()
}

/// The faults of the run that the controller has now, the earliest first.
pub fn live_faults(job: &QueuedJob) -> Vec<Fault> {
    faults(&job.comments)
        .into_iter()
        .filter(|fault| fault.restarts == Some(job.restarts))
        .sorted_by_key(|fault| fault.at.unwrap_or(Timestamp::MAX))
        .collect()
}

/// What the job's comment should say about a run, if anything.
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
        "{HARDWARE}{node} at {:.3}: {}{}{warning}",
        root.at,
        root.description,
        fields(run, root)
    ))
}

/// What accounting should say about a run that failed by its own doing, if this is one.
pub fn application_entry(run: &Run, node: &str) -> Option<String> {
    let root = run
        .root()
        .filter(|_| run.has_failed && cause(run) == Cause::Application)?;
    Some(format!(
        "{APPLICATION}{node} at {:.3}: {}{}",
        root.at,
        root.description,
        fields(run, root)
    ))
}

fn fields(run: &Run, root: &JobError) -> String {
    let steps = &run.rescue.hit_steps;
    let gpu = root.gpu.clone().unwrap_or_default();
    let optional = [
        root.code.map(|code| format!(" code={code}")),
        gpu.index.map(|index| format!(" gpu={index}")),
        gpu.pci.map(|pci| format!(" pci={pci}")),
        gpu.uuid.map(|uuid| format!(" uuid={}", uuid.0)),
        Some(format!(" restarts={}", run.restarts)),
        (!steps.is_empty()).then(|| format!(" steps={}", steps.iter().join(","))),
    ];
    format!(
        "{FIELDS}{}{}]",
        root.kind,
        optional.iter().flatten().join("")
    )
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

pub fn can_be_extended(comment: &str) -> bool {
    !comment.contains(['"', '\''])
}

pub fn add(comment: &str, entry: &str) -> Addition {
    if comment
        .to_ascii_lowercase()
        .contains(&entry.to_ascii_lowercase())
        || adds_nothing(entry, comment)
    {
        return Addition::AlreadyThere;
    }
    if !can_be_extended(comment) {
        return Addition::LeaveAlone;
    }
    let kept = comment
        .split(SEPARATOR)
        .filter(|part| !part.is_empty() && !replaces(entry, part));
    Addition::Write(kept.chain([entry]).join(SEPARATOR))
}

/// Takes a node's verdict out again.
pub fn withdraw(comment: &str, node: &str) -> Addition {
    let is_the_nodes =
        |part: &&str| matches!(parse_entry(part), Some(Entry::Hardware(it)) if it.node == node);
    let rest = comment
        .split(SEPARATOR)
        .filter(|part| !is_the_nodes(part))
        .join(SEPARATOR);
    match rest == comment {
        true => Addition::AlreadyThere,
        false => Addition::Write(rest),
    }
}

/// However many nodes a run has, one word on its program is enough, and a hardware fault outranks it.
fn adds_nothing(entry: &str, comment: &str) -> bool {
    let Some(Entry::Application(new)) = parse_entry(entry) else {
        return false;
    };
    parse(comment).iter().any(|old| match old {
        Entry::Hardware(old) | Entry::Application(old) => {
            old.restarts.is_none() || old.restarts >= new.restarts
        }
        Entry::Rejected { .. } | Entry::Requeued { .. } => false,
    })
}

/// A node has one word on a job, and a requeue clears the slate for the next run.
fn replaces(new: &str, old: &str) -> bool {
    match (parse_entry(new), parse_entry(old)) {
        (Some(Entry::Requeued { .. }), Some(Entry::Requeued { .. } | Entry::Hardware(_))) => true,
        (Some(Entry::Hardware(_)), Some(Entry::Application(_))) => true,
        (Some(Entry::Application(_)), Some(Entry::Hardware(_) | Entry::Application(_))) => true,
        (Some(Entry::Hardware(new)), Some(Entry::Hardware(old))) => {
            let is_of_an_earlier_run = old.restarts.is_some() && old.restarts < new.restarts;
            is_of_an_earlier_run || new.node.eq_ignore_ascii_case(&old.node)
        }
        _ => false,
    }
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
    match after(APPLICATION) {
        Some(rest) => parse_fault(rest).map(Entry::Application),
        None => parse_fault(after(HARDWARE)?).map(Entry::Hardware),
    }
}

fn parse_fault(text: &str) -> Option<Fault> {
    let (place, description) = text.split_once(": ")?;
    let (node, at) = place.split_once(" at ").unwrap_or((place, ""));
    let suspect_results = description.ends_with(SUSPECT);
    let description = description.trim_end_matches(SUSPECT);
    let (description, fields) = description.rsplit_once(FIELDS).unwrap_or((description, ""));
    // `xid code=79 gpu=3`. Fields that a later release has added are passed over.
    let fields: Vec<&str> = fields.trim_end_matches(']').split(' ').collect();
    let field = |name| fields.iter().find_map(|word| word.strip_prefix(name));
    let (kind, code, gpu) = if fields == [""] {
        guess_from_words(&description.to_ascii_lowercase())
    } else {
        let gpu = GpuId {
            index: field("gpu=").and_then(|index| index.parse().ok()),
            uuid: field("uuid=").map(|uuid| GpuUuid(uuid.replacen("gpu-", "GPU-", 1))),
            pci: field("pci=").and_then(|pci| pci.parse().ok()),
        };
        let code = field("code=").and_then(|code| code.parse().ok());
        (fields[0].to_owned(), code, gpu)
    };
    let steps = field("steps=").unwrap_or_default().split(',');
    Some(Fault {
        node: node.to_owned(),
        at: at.parse().ok(),
        description: description.to_owned(),
        kind,
        code,
        gpu: Some(gpu).filter(|gpu| *gpu != GpuId::default()),
        suspect_results,
        restarts: field("restarts=").and_then(|count| count.parse().ok()),
        steps: steps.filter_map(|step| step.parse().ok()).collect(),
    })
}

/// The first release wrote no fields.
fn guess_from_words(description: &str) -> (String, Option<u32>, GpuId) {
    let words: Vec<&str> = description.split(' ').collect();
    let from_the_gpu = || words.iter().skip_while(|word| !word.starts_with("gpu"));
    let gpu = GpuId {
        index: from_the_gpu().find_map(|word| word.strip_prefix("gpu")?.parse().ok()),
        uuid: None,
        pci: from_the_gpu().find_map(|word| word.trim_matches(['(', ')']).parse().ok()),
    };
    (
        words[0].to_owned(),
        words.get(1).and_then(|word| word.parse().ok()),
        gpu,
    )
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
    fn fields_outrank_the_words_even_in_lower_case() {
        let entry = format!("{ENTRY} [kind=gpus gpu=2 pci=0000:02:00 uuid=GPU-2 later=x]{SUSPECT}");
        let [Entry::Hardware(fault)] = &parse(&entry.to_lowercase())[..] else {
            panic!("{entry}")
        };
        assert_eq!((&*fault.kind, fault.code), ("gpus", None));
        assert_eq!(fault.gpu, Some(crate::testing::gpu_id(2)));
        assert!(fault.suspect_results && fault.description.ends_with("(0000:4c:00)"));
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
    fn a_run_has_one_application_entry_and_a_hardware_fault_replaces_it() {
        let on = |node: &str, restarts: u32| {
            format!(
                "{APPLICATION}{node}: Xid 31 GPU1 MMU fault [kind=xid code=31 restarts={restarts}]"
            )
        };
        let comment = format!("ticket 7; {}", on("n2", 0)).to_lowercase();
        assert_eq!(add(&comment, &on("n3", 0)), Addition::AlreadyThere);
        assert_eq!(add(ENTRY, &on("n3", 0)), Addition::AlreadyThere);
        for later in [ENTRY, &on("n3", 1)] {
            let replaced = Addition::Write(format!("ticket 7; {later}"));
            assert_eq!(add(&comment, later), replaced);
        }
    }

    #[test]
    fn a_sites_json_is_left_alone() {
        assert_eq!(add(r#"{"gpu": 1}"#, ENTRY), Addition::LeaveAlone);
    }
}
