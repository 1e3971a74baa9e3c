//! `settings`: a GPU is set up otherwise than the site expects, or than it normally is.

use std::fmt::Display;

use super::{CheckResults, Node, Outcome, Problem, Rule, RuleResult};
use crate::model::{
    Drain, Gpu, GpuId, Hold, Mig, Normal, Reading, Remedy, Setting, Signal, counted, printable,
};

pub const RULES: &[Rule] = &[
    (Signal::Mig, mig),
    (Signal::MigMode, mig_mode),
    (Signal::EccMode, ecc),
    (Signal::ComputeMode, compute_mode),
    (Signal::PowerLimit, power_limit),
];

const LOST_ITS_MIG: &str = "lost its MIG set-up in a repair";

pub(super) fn judge_node(node: &Node, results: &mut CheckResults) {
    if !node.gpus().is_empty() {
        results.add(Signal::DriverVersion, None, driver_version(node));
    }
}

fn driver_version(node: &Node) -> RuleResult {
    let Some(expected) = &node.policy.settings.driver else {
        return unless_held(Signal::DriverVersion, None, node);
    };
    let read = node.hardware.probe.driver_version.as_ref();
    let read = read.or(node.hardware.host.module_version.as_ref());
    let parts = |version: &str| -> Option<Vec<u32>> {
        version.split('.').map(|part| part.parse().ok()).collect()
    };
    let read = read.ok_or("the driver's version could not be read")?;
    match parts(read).zip(parts(expected)) {
        None => Err(format!("`{}` is not a version", printable(read))),
        Some((read, expected)) if read.starts_with(&expected) => Ok(Outcome::Good),
        Some(_) => Problem::new(format!("driver is {read}, not {expected}"))
            .drain(Drain::live(Remedy::Service).inferred()),
    }
}

fn mig_mode(gpu: &Gpu, node: &Node) -> RuleResult {
    let Some(expected) = node.policy.settings.mig else {
        return unless_held(Signal::MigMode, Some(&gpu.id), node);
    };
    let is_on = match gpu.board.mig {
        Reading::Unsupported if !expected => false,
        reading => *reading.or_why_not()?,
    };
    let word = |is_on| if is_on { "on" } else { "off" };
    insist("MIG", word(is_on), word(expected), node)
}

fn ecc(gpu: &Gpu, node: &Node) -> RuleResult {
    let normal = node.known(gpu).and_then(|known| known.settings.ecc);
    let expected = node.policy.settings.ecc;
    judge(Signal::EccMode, "ECC", expected, normal, gpu, node)
}

fn compute_mode(gpu: &Gpu, node: &Node) -> RuleResult {
    let known = node.known(gpu).filter(|_| !gpu.has_mig());
    let normal = known.and_then(|known| known.settings.compute_mode);
    let expected = node.policy.settings.compute_mode;
    let name = "compute mode";
    judge(Signal::ComputeMode, name, expected, normal, gpu, node)
}

fn power_limit(gpu: &Gpu, node: &Node) -> RuleResult {
    let normal = node.known(gpu).and_then(|known| known.settings.power_limit);
    let expected = node.policy.settings.power_limit;
    let name = "power limit";
    judge(Signal::PowerLimit, name, expected, normal, gpu, node)
}

fn judge<T: Setting + Display>(
    signal: Signal,
    name: &str,
    expected: Option<T>,
    normal: Option<Normal<T>>,
    gpu: &Gpu,
    node: &Node,
) -> RuleResult {
    let describe = |read, normal| format!("has {name} {read}, though it was {normal}");
    match (expected, T::read(gpu)) {
        (Some(expected), read) => insist(name, *read.or_why_not()?, expected, node),
        (None, Reading::Unsupported | Reading::Unread) if normal.is_none() => {
            unless_held(signal, Some(&gpu.id), node)
        }
        (None, _) => compare(gpu, node, normal, describe),
    }
}

/// Just after a boot, the service that sets GPUs up may not have run yet.
fn insist<T: PartialEq + Display>(name: &str, read: T, expected: T, node: &Node) -> RuleResult {
    if read == expected {
        return Ok(Outcome::Good);
    }
    Problem::new(format!("has {name} {read}, not {expected}"))
        .drain(node.live_fault(Remedy::Service).inferred())
}

/// There is nothing to check, but a hold from when the site expected something must end.
fn unless_held(signal: Signal, gpu: Option<&GpuId>, node: &Node) -> RuleResult {
    let mut holds = node.state.all_holds();
    match holds.any(|hold| hold.symptom.is_about(signal, gpu)) {
        true => Ok(Outcome::Good),
        false => Ok(Outcome::NotApplicable),
    }
}

/// `checks.drain-on` can hold a node for a mere change of MIG, under the same signal.
pub fn is_for_a_lost_mig(Hold { symptom, .. }: &Hold, gpu: &GpuId) -> bool {
    symptom.is_about(Signal::Mig, Some(gpu)) && symptom.summary.starts_with(LOST_ITS_MIG)
}

fn mig(gpu: &Gpu, node: &Node) -> RuleResult {
    let expected = node.policy.settings.mig;
    let normal = node.known(gpu).and_then(|known| known.settings.mig);
    if let Some(before @ Mig::On { .. }) = normal.map(Normal::last_shown)
        && expected != Some(false)
        && must_come_back(gpu, node)
    {
        let read = *Mig::read(gpu).or_why_not()?;
        if read.departs_from(before) {
            // A service may set MIG up at boot, but none does after a reset.
            let is_early = node.now.uptime.since_boot() < node.policy.boot_grace;
            let remedy = if is_early {
                Remedy::Wait
            } else {
                Remedy::Service
            };
            return Problem::new(LOST_ITS_MIG)
                .detail(format!("it {}", describe_mig(read, before)))
                .drain(Drain::live(remedy).inferred());
        }
    }
    // Where the site expects a mode, `mig-mode` judges that, and only the instances are left to compare.
    let is_comparable = |normal: &Normal<Mig>| {
        expected.is_none_or(|is_on| is_on && gpu.has_mig() && normal.value != Mig::Off)
    };
    compare(gpu, node, normal.filter(is_comparable), describe_mig)
}

/// A reset or a reboot destroys MIG instances, and Slurm would go on handing them out.
fn must_come_back(gpu: &Gpu, node: &Node) -> bool {
    let may_have_been_repaired = match &node.state.repair {
        Some(ours) => ours.has_reached_the_gpus(node.now),
        None => node.state.is_out_for_repair(),
    };
    let mut holds = node.state.holds.iter();
    may_have_been_repaired || holds.any(|hold| is_for_a_lost_mig(hold, &gpu.id))
}

fn describe_mig(read: Mig, normal: Mig) -> String {
    match (read, normal) {
        (Mig::Off, _) => "has MIG off, though it was on".into(),
        (Mig::On { .. }, Mig::Off) => "has MIG on, though it was off".into(),
        (Mig::On { instances }, Mig::On { instances: before }) => {
            format!(
                "has {}, down from {before}",
                counted(instances, "MIG instance")
            )
        }
    }
}

/// `describe` is given the reading, and then the normal value.
fn compare<T: Setting>(
    gpu: &Gpu,
    node: &Node,
    normal: Option<Normal<T>>,
    describe: impl Fn(T, T) -> String,
) -> RuleResult {
    let read = match T::read(gpu) {
        Reading::Unsupported if normal.is_none() => return Ok(Outcome::NotApplicable),
        reading => *reading.or_why_not()?,
    };
    match normal.map(|normal| normal.after(read, node.state.running_time()).value) {
        Some(normal) if normal != read => Problem::new(describe(read, normal)).warn(),
        _ => Ok(Outcome::Good),
    }
}
