//! Explains errors, from their numbers or from pasted text.

mod context;
mod recognise;
mod topic;

use std::cmp::Reverse;
use std::collections::HashSet;

use itertools::Itertools;
use serde::Serialize;

use crate::checks::xid::{GpuTraits, assess, catalog};
use crate::model::{Class, ClassOverrides, EventKind, EventName, Message, Rank};
use context::Context;
use recognise::Mention;
pub use topic::Fault;
use topic::{Role, TOPICS, Topic};

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub title: String,
    /// These three are for an error that the driver logs.
    pub kind: Option<EventKind>,
    pub code: Option<u32>,
    pub class: Option<Class>,
    pub meaning: String,
    pub fault: Fault,
    pub whose: String,
    pub gpuvet: String,
    /// All of the advice: first what anybody can do, and then `for_administrator`.
    #[serde(rename = "try")]
    remedies: Vec<&'static str>,
    #[serde(skip)]
    pub for_anybody: &'static [String],
    pub for_administrator: &'static [String],
    pub does_not_help: &'static [String],
    /// For an error that a program prints: what the kernel log shows with it.
    pub look_for: Vec<RelatedXid>,
    #[serde(skip)]
    rank: Rank,
    #[serde(skip)]
    role: Role,
    #[serde(skip)]
    can_be_excused: bool,
}

#[derive(Debug, Serialize)]
pub struct RelatedXid {
    pub code: u32,
    pub summary: &'static str,
}

/// Each error in the text once, with the likeliest cause of the others first.
pub fn explain(text: &str, overrides: &ClassOverrides) -> Vec<Explanation> {
    let context = Context::of(text);
    let mut mentions = recognise::mentions(text);
    mentions.extend(context.faults_with_no_number().map(Mention::Logged));
    let is_a_wrapper = |mention: &Mention| matches!(mention, Mention::Printed(topic) if topic.role == Role::Wrapper);
    if !mentions.iter().all(is_a_wrapper) {
        mentions.retain(|mention| !is_a_wrapper(mention));
    }
    let explanations = mentions.iter().map(|mention| match mention {
        Mention::Logged(message) => Explanation::of_logged(message, overrides),
        Mention::Printed(topic) => Explanation::of_printed(topic),
    });
    let mut explained = HashSet::new();
    explanations
        .unique_by(|each| {
            (
                each.kind,
                each.code,
                each.meaning.clone(),
                each.gpuvet.clone(),
            )
        })
        .map(|each| each.in_context(&context))
        .sorted_by_key(|each| Reverse(each.precedence()))
        // Words without a number add nothing to the Xid that they go with.
        .filter(|each| explained.insert(each.meaning.clone()) || each.code.is_some())
        .collect()
}

impl Explanation {
    fn precedence(&self) -> impl Ord + use<> {
        let is_a_fault = self.fault != Fault::Nobody;
        (is_a_fault, self.role, self.fault, self.rank, self.class)
    }

    fn in_context(self, context: &Context) -> Self {
        let Some(name) = self.kind.map(|kind| EventName {
            kind,
            code: self.code,
        }) else {
            return self.printed_in_context(context);
        };
        if self.can_be_excused && context.excuses(name) {
            return Self {
                kind: self.kind,
                code: self.code,
                class: self.class,
                rank: self.rank,
                ..Self::of_printed(&TOPICS["contained-peer-access"])
            };
        }
        let role = if context.shows_an_echo(name) {
            Role::Echo
        } else {
            self.role
        };
        Self { role, ..self }
    }

    /// CUDA reports any contained error as bad memory, even one that the log shows to be none.
    fn printed_in_context(self, context: &Context) -> Self {
        let contained = EventName {
            kind: EventKind::Xid,
            code: Some(94),
        };
        let mut related = self.look_for.iter().map(|xid| Some(xid.code));
        if related.contains(&contained.code) && context.excuses(contained) {
            let role = self.role.min(Role::Echo);
            return Self { role, ..self };
        }
        self
    }

    fn of_printed(topic: &'static Topic) -> Self {
        let one_line = |text: &str| text.replace('\n', " ");
        let related = |&code: &u32| RelatedXid {
            code,
            summary: catalog::XIDS[&code].summary,
        };
        let remedies = topic.remedies.iter().chain(&topic.administrator);
        Self {
            title: topic.title.clone(),
            kind: None,
            code: None,
            class: None,
            meaning: one_line(&topic.meaning),
            fault: topic.fault,
            whose: one_line(&topic.whose),
            gpuvet: one_line(&topic.gpuvet),
            remedies: remedies.map(String::as_str).collect(),
            for_anybody: &topic.remedies,
            for_administrator: &topic.administrator,
            does_not_help: &topic.futile,
            look_for: topic.look_for.iter().map(related).collect(),
            rank: Rank::Reading,
            role: topic.role,
            can_be_excused: false,
        }
    }

    fn of_logged(message: &Message, overrides: &ClassOverrides) -> Self {
        let name = message.name;
        let usual = assess(message, GpuTraits::default(), &ClassOverrides::new());
        let chosen = name.code.and_then(|code| overrides.get(&code).copied());
        let topic = Self::of_printed(Topic::of_logged(name, &usual));
        let (title, gpuvet) = match (name.code, chosen, exception(name, usual.class)) {
            (None, ..) => (topic.title, topic.gpuvet),
            (_, Some(class), _) => (
                title(name, &usual.summary),
                format!("{} This site's xid.class says so.", action(class)),
            ),
            (_, None, exception) => (
                title(name, &usual.summary),
                [action(usual.class)].into_iter().chain(exception).join(" "),
            ),
        };
        Self {
            title,
            kind: Some(name.kind),
            code: name.code,
            class: Some(chosen.unwrap_or(usual.class)),
            gpuvet,
            look_for: Vec::new(),
            rank: usual.rank,
            can_be_excused: usual.excused_by.is_some(),
            ..topic
        }
    }
}

/// A switch's errors have only the driver's names, which open with the unit that failed.
fn title(name: EventName, summary: &str) -> String {
    let listed = catalog::entry(name).summary;
    let unit = match listed.split('_').next() {
        Some("HOST") => "the switch itself",
        Some("NPORT") => "a port's routing",
        Some("NXBAR") => "the crossbar",
        Some("NVLTLC") => "a link's transaction layer",
        Some("DLPL") => "a link's data or physical layer",
        Some("NVLIPT" | "MINION") => "a link's controller",
        Some("SOE") => "the management processor",
        Some("CCI" | "OSFP") => "a cable module",
        _ => return format!("{name}: {summary}"),
    };
    format!("{name}: {listed}, in {unit}")
}

fn action(class: Class) -> &'static str {
    match class {
        Class::Info => "It neither drains nor warns.",
        Class::App => {
            "It never drains, since any user can cause this. The job is told to look for a bug."
        }
        Class::Watch => "It warns, and leaves the node in service.",
        Class::Reset => "It drains the node until the GPUs have been reset.",
        Class::Reboot => "It drains the node until it has been rebooted.",
        Class::Service => "It drains the node until a person has dealt with it.",
    }
}

/// Where more than the number decides what gpuvet does.
fn exception(name: EventName, class: Class) -> Option<&'static str> {
    Some(match name.xid() {
        Some(63) => "Where the GPU has a flag for the pending remap, that flag decides.",
        Some(64) => {
            "A row that was only waiting for its remap needs a reset, and any other needs service."
        }
        Some(74) => "On Hopper the line's status bits decide, and some are harmless.",
        Some(94) => {
            "The job is told that hardware killed it, unless an Xid 137 came first. \
             A line with \"RST: Yes\" needs a reset."
        }
        Some(95) => "The job is told that its results are suspect.",
        Some(109) => "If the driver then asks for a reset, it drains.",
        Some(144..=150) => {
            "A line that says Fatal needs a reset, and one that says Nonfatal does not."
        }
        Some(154) => "The action that the line names decides: none, a reset or a reboot.",
        None if name.kind == EventKind::Sxid && class < Class::Reset => {
            "A line that says Fatal needs at least a reset."
        }
        _ => return None,
    })
}
