//! The cluster as Slurm's records show it: what each node has to say, and which say the same.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::fleet::accounting::DrainEvent;
use super::fleet::{NodeName, risk};
use crate::model::{ListedNode, Outage, PciAddress, Remedy};
use crate::policy::advice;
use crate::policy::notice::{Notice, Standing};
use crate::policy::reason::{self, PREFIX, Reason};

/// How far back `recent_drains` counts.
pub const RECENT: SignedDuration = SignedDuration::from_hours(30 * 24);

/// The most urgent first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    strum::Display,
    clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum NodeState {
    /// Out under gpuvet's reason
    Drained,
    /// Has a hold, behind somebody else's reason
    Held,
    /// Takes jobs despite a fault: in dry-run mode, a pause or a storm
    WouldDrain,
    /// Has a finding that does not drain
    Warning,
    /// Out under somebody else's reason, with nothing from gpuvet
    Out,
    /// In service, with nothing from gpuvet
    Ok,
}

impl From<Standing> for NodeState {
    fn from(standing: Standing) -> Self {
        match standing {
            Standing::Drained => Self::Drained,
            Standing::Held => Self::Held,
            Standing::WouldDrain => Self::WouldDrain,
            Standing::Warning => Self::Warning,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct NodeLine {
    pub name: String,
    pub state: NodeState,
    pub reason: Option<String>,
    pub since: Option<Timestamp>,
    pub remedy: Option<Remedy>,
    /// To be run on the node.
    pub command: Option<&'static str>,
    pub rma: bool,
    /// What a drained node has published besides its reason.
    pub also: Option<String>,
    /// Why Slurm has the node out, whoever wrote it.
    pub slurm_reason: Option<String>,
    pub partitions: Vec<String>,
    pub recent_drains: Option<usize>,
    pub risk: Option<f64>,
}

impl NodeLine {
    pub fn of(node: ListedNode) -> Self {
        let outage = node.outage.as_ref();
        // This notice only adds to a drain of ours, and stays until the health check after the resume.
        let is_current = |notice: &Notice| notice.standing != Standing::Drained || outage.is_some();
        let notice = node.texts.iter().find_map(|text| Notice::find(text));
        let notice = notice.filter(is_current);
        let (state, reason, since) = leading(outage, notice.as_ref());

        let ours = reason.as_deref().filter(|_| state < NodeState::Warning);
        let parsed = ours.and_then(Reason::parse);
        let names_grounds = |it: Reason| reason::is_for_the_vendor(it.fault, it.remedy);
        let command = match state {
            NodeState::Drained | NodeState::Held => advice::command_from_afar(parsed),
            NodeState::WouldDrain => Some("gpuvet status"),
            NodeState::Warning if reason.as_ref().is_some_and(|it| it.starts_with("test ")) => {
                Some("gpuvet test")
            }
            NodeState::Warning => Some("gpuvet check"),
            NodeState::Out | NodeState::Ok => None,
        };
        Self {
            state,
            since,
            remedy: parsed.map(|parsed| parsed.remedy),
            command,
            rma: parsed.is_some_and(names_grounds) || notice.as_ref().is_some_and(|it| it.rma),
            also: notice
                .map(|notice| notice.text)
                .filter(|text| !reason.as_ref().is_some_and(|it| it.starts_with(text))),
            // As Slurm, `check` and `status` give it.
            reason: ours.map(|ours| format!("{PREFIX}{ours}")).or(reason),
            slurm_reason: node.outage.map(|outage| outage.reason),
            name: node.name,
            partitions: node.partitions,
            recent_drains: None,
            risk: None,
        }
    }

    pub fn has_something_to_say(&self) -> bool {
        self.state <= NodeState::Warning
    }

    /// The least is the most urgent.
    pub fn urgency(&self) -> impl Ord + use<> {
        (self.state, !self.rma, Reverse(self.remedy), self.since)
    }

    /// Somebody else's reason, where the line is about something more.
    pub fn behind(&self) -> Option<&str> {
        let is_shown = matches!(self.state, NodeState::Drained | NodeState::Out);
        self.slurm_reason.as_deref().filter(|_| !is_shown)
    }
}

/// A node's state, with why and since when.
fn leading(
    outage: Option<&Outage>,
    notice: Option<&Notice>,
) -> (NodeState, Option<String>, Option<Timestamp>) {
    let ours = outage.and_then(|outage| outage.reason.strip_prefix(PREFIX));
    let out_since = outage.and_then(|outage| outage.since);
    match (ours, notice) {
        // A person has added to our words, and so made the drain theirs.
        (Some(ours), Some(notice))
            if notice.standing == Standing::Held && Reason::parse(ours).is_none() =>
        {
            (
                NodeState::Held,
                Some(notice.text.clone()),
                Some(notice.since),
            )
        }
        (Some(ours), _) => (NodeState::Drained, Some(ours.to_owned()), out_since),
        (None, Some(notice)) => {
            let state = match notice.standing {
                // Somebody has replaced our reason since.
                Standing::Drained => NodeState::Held,
                standing => standing.into(),
            };
            (state, Some(notice.text.clone()), Some(notice.since))
        }
        (None, None) => match outage {
            Some(outage) => (NodeState::Out, Some(outage.reason.clone()), out_since),
            None => (NodeState::Ok, None, None),
        },
    }
}

/// "Xid 79 GPU3 fell off the bus (0000:4c:00), needs reboot" without "GPU3" and "(0000:4c:00)".
pub fn without_gpus(text: &str) -> String {
    let is_an_index = |word: &str| {
        word.strip_prefix("GPU")
            .is_some_and(|index| index.parse::<u32>().is_ok())
    };
    let is_an_address = |word: &str| {
        word.starts_with('(') && word.trim_matches(['(', ')']).parse::<PciAddress>().is_ok()
    };
    let clause = |clause: &str| {
        let mut words = clause
            .split(' ')
            .filter(|word| !is_an_index(word) && !is_an_address(word));
        words.join(" ")
    };
    text.split(", ").map(clause).join(", ")
}

/// Fills in `recent_drains` and `risk`.
pub fn count_drains(lines: &mut [NodeLine], events: Vec<DrainEvent>, now: Timestamp) {
    let faults = events.iter().filter(|event| event.is_for_a_fault());
    let faults = starts(faults.cloned().collect(), now);
    let drains = starts(events, now);
    for line in lines {
        let name = NodeName::of(&line.name);
        let [drains, faults] = [&drains, &faults].map(|all| all.get(&name).into_iter().flatten());
        let recent = drains.filter(|start| now.duration_since(**start) <= RECENT);
        line.recent_drains = Some(recent.count());
        line.risk = Some(risk::score(faults.copied(), now));
    }
}

fn starts(mut events: Vec<DrainEvent>, now: Timestamp) -> HashMap<NodeName, Vec<Timestamp>> {
    // Slurm begins a new event for each change of state or reason, so those that touch are one drain.
    events.sort_by(|a, b| (&a.node, a.start).cmp(&(&b.node, b.start)));
    events.dedup_by(|next, kept| {
        let touches = next.node == kept.node && kept.end.is_none_or(|end| next.start <= end);
        if touches {
            kept.end = kept.end.zip(next.end).map(|(one, other)| one.max(other));
        }
        touches
    });
    // The controller's clock may be ahead of this machine's.
    let start = |event: DrainEvent| (event.node, now.min(event.start));
    events.into_iter().map(start).into_group_map()
}

/// Sets of nodes with one cause, in order of first appearance.
pub fn with_one_cause(lines: &[NodeLine]) -> Vec<Vec<&NodeLine>> {
    let mut sets: Vec<Vec<&NodeLine>> = Vec::new();
    let mut places = HashMap::new();
    for line in lines {
        let words = [&line.reason, &line.also].map(|text| text.as_deref().map(without_gpus));
        let cause = (line.state, line.rma, words, line.behind());
        let place = *places.entry(cause).or_insert_with(|| {
            sets.push(Vec::new());
            sets.len() - 1
        });
        sets[place].push(line);
    }
    sets
}
