//! Keeps the node's notice in Slurm up to date. A node that has none, and had none, makes no call.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Stage;
use crate::model::{Mode, NodeField, Publication, State};
use crate::policy::notice::{self, Notice};
use crate::policy::task::{Flow, ask};
use crate::policy::{Decision, Facts, Order};

/// slurmctld saves its state within seconds. Killed sooner, it comes back with a notice that had gone.
const CHECK_WITHDRAWAL_AFTER: Duration = Duration::from_secs(120);
const DOING: &str = "publish the node's notice";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occasion {
    HealthCheck,
    /// Only if the controller has just answered about the node.
    InPassing,
}

pub fn begin(occasion: Occasion, decision: &mut Decision, facts: &Facts) -> Flow {
    let (state, mode) = (&decision.state, decision.mode(facts));
    let should_have_answered =
        occasion == Occasion::InPassing || (mode == Mode::Enforce && !state.holds.is_empty());
    if facts.config_is_broken || (should_have_answered && decision.task.owner.is_none()) {
        return Ok(());
    }
    let (chosen, has_a_notice) = (chosen_field(state, facts), notice(state, facts).is_some());
    // A pause publishes nothing of the planned work, and leaves what was said before it.
    if has_a_notice && chosen != facts.config.cluster.publish.field(facts.config.mode) {
        return Ok(());
    }

    let used = state.published.fields.iter();
    let fields: BTreeSet<NodeField> = used
        .filter_map(|(field, publication)| is_due(publication, state).then_some(*field))
        .chain(chosen.filter(|_| has_a_notice))
        .collect();
    decision.begin_errand(facts);
    decision.then(fields.into_iter().map(Stage::PublishIn))
}

fn is_due(publication: &Publication, state: &State) -> bool {
    match *publication {
        Publication::Standing => true,
        Publication::Withdrawn(at) => state.running_time().since(at) >= CHECK_WITHDRAWAL_AFTER,
    }
}

fn chosen_field(state: &State, facts: &Facts) -> Option<NodeField> {
    let config = facts.config;
    config.cluster.publish.field(state.mode(&config.policy()))
}

fn notice(state: &State, facts: &Facts) -> Option<Notice> {
    Notice::of(state, state.mode(&facts.config.policy()))
}

/// The field is read each time, since the site may have replaced it.
pub fn compare(field: NodeField, decision: &mut Decision, facts: &Facts) -> Flow {
    let reply = ask!(decision, NodeText(field))?;
    let state = &decision.state;
    let notice = notice(state, facts).filter(|_| chosen_field(state, facts) == Some(field));
    let Some(present) = decision.or_complain(DOING, reply).flatten() else {
        return Ok(());
    };
    if notice.is_some() && field == NodeField::Extra && present.trim_start().starts_with('{') {
        decision
            .complain("the node's Extra is JSON, which a notice would spoil; see cluster.publish");
        return Ok(());
    }

    let text = notice::replaced(&present, notice.as_ref());
    let now = decision.state.running_time();
    // Another hook may only just have withdrawn it.
    let known = decision.state.published.fields.get(&field);
    let is_due = known.is_some_and(|it| is_due(it, &decision.state));
    let fields = &mut decision.state.published.fields;
    if notice.is_some() || text != present {
        fields.insert(field, Publication::Standing);
    } else if is_due && fields.remove(&field) == Some(Publication::Standing) {
        fields.insert(field, Publication::Withdrawn(now));
    }
    decision.then((text != present).then_some(Stage::WriteNotice(field, text)))
}

pub fn write(field: NodeField, text: String, decision: &mut Decision) -> Flow {
    let is_a_withdrawal = Notice::find(&text).is_none();
    let reply = decision.order(Order::Publish(field, text))?;
    if decision.or_complain(DOING, reply).is_some() && is_a_withdrawal {
        let withdrawn = Publication::Withdrawn(decision.state.running_time());
        decision.state.published.fields.insert(field, withdrawn);
    }
    Ok(())
}
