//! `recovery`: the repair that the driver itself asks for. It can be the only sign of a fault.

use super::{Node, Outcome, Problem, Rule, RuleResult};
use crate::checks::xid::recovery_class;
use crate::model::{Drain, Gpu, Remedy, Signal};

pub const RULES: &[Rule] = &[(Signal::RecoveryAction, recovery_action)];

const NONE: u64 = 0;
const STOP_PEER_TRAFFIC: u64 = 3;
const DRAIN_AND_RESET: u64 = 4;

fn recovery_action(gpu: &Gpu, _: &Node) -> RuleResult {
    let action = *gpu.condition.recovery_action.or_why_not()?;
    let request = match action {
        NONE => return Ok(Outcome::Good),
        1 => "a reset".into(),
        2 | 7 => "a reboot".into(),
        STOP_PEER_TRAFFIC => "peer traffic to stop".into(),
        DRAIN_AND_RESET => "a reset once idle".into(),
        5 => "IMEX domain recovery".into(),
        6 => "a bus reset".into(),
        newer => format!("recovery action {newer}"),
    };
    let problem = Problem::new(format!("asks for {request}"));
    match (action, recovery_class(action).remedy()) {
        (STOP_PEER_TRAFFIC, _) => problem.drain(Drain::live(Remedy::Wait)),
        (DRAIN_AND_RESET, Some(remedy)) => problem.drain(Drain::live(remedy)),
        (_, Some(remedy)) => problem.drain(Drain::live(remedy).killing_jobs()),
        (_, None) => problem.warn(),
    }
}
