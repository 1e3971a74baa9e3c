//! Ties GPU errors to the job that held the GPU, and says whose fault they were. Pure.
//!
//! A run is bounded by its place in the kernel log and by its GPUs. Clocks drift, and the pid in an
//! Xid line is often a bystander's, so neither is used.

mod allocation;
pub mod comment;
mod gpu_error;
pub mod health;
pub mod reruns;
pub mod wording;

use jiff::Timestamp;

use crate::model::{Allocation, Blame, Cause, Doubt, JobError, Run};

pub use allocation::allocate;
pub use gpu_error::{GpuError, attribute_to_runs, inherit, take_news, withdraw_echo};

pub fn cause(run: &Run) -> Cause {
    match (run.root().map(|root| root.blame), run.doubt) {
        (_, Some(Doubt::NoStart)) => Cause::Unknown,
        (Some(Blame::Hardware), _) => Cause::Hardware,
        // A burst of a program's own errors can push their real cause out of the log.
        (_, Some(_)) | (Some(Blame::Ambiguous | Blame::Echo), _) => Cause::Unknown,
        (Some(Blame::Application), None) => Cause::Application,
        (None, None) => Cause::None,
    }
}

/// Whether bad data may have reached the run's output, however well it ended.
pub fn has_suspect_results(run: &Run) -> bool {
    run.errors.iter().any(|error| error.uncontained)
}

/// What a checkpoint must be older than: the fault, or an uncontained error that came before it.
pub fn last_trusted(run: &Run, fault: &JobError) -> Timestamp {
    let uncontained = run.errors.iter().filter(|error| error.uncontained);
    uncontained.map(|error| error.at).fold(fault.at, Ord::min)
}

/// A fault that makes a step's GPUs unfit. `positions` names them; with none, the step has all the run's.
pub fn standing_fault<'a>(run: &'a Run, positions: &[u32]) -> Option<&'a JobError> {
    let is_in_the_step = |error: &&JobError| match (&run.allocation, &error.gpu) {
        (Allocation::Gpus(shares), Some(gpu)) if !positions.is_empty() => {
            let mut on_it = shares.iter().filter(|share| share.gpu.is(gpu));
            on_it.any(|share| {
                share
                    .position
                    .is_none_or(|position| positions.contains(&position))
            })
        }
        _ => true,
    };
    let lasting = run
        .errors
        .iter()
        .filter(|error| error.lasting && error.blame == Blame::Hardware);
    lasting
        .filter(is_in_the_step)
        .max_by_key(|error| error.precedence())
}
