//! Decides which runs an error touched, and keeps it in their records.

use crate::checks::xid::{Assessed, INCIDENT_WINDOW, Novelty};
use crate::checks::{NodeFacts, logged_symptom};
use crate::model::{
    Allocation, Blame, Certainty, Class, Evidence, GpuId, Hold, JobError, Moment, Rank, Run, Share,
    Signal,
};

/// Enough for any cascade, and it bounds the state whatever a job logs.
const MOST_ERRORS: usize = 16;

/// An error on the node, before it is known whose it is.
#[derive(Clone, Debug)]
pub struct GpuError {
    pub error: JobError,
    mig_instance: Option<u32>,
}

impl GpuError {
    /// `None` for a line that cannot have ended a job.
    pub fn logged(line: &Assessed, facts: NodeFacts) -> Option<Self> {
        let is_its_own = !line.is_echo && line.novelty != Novelty::Known;
        let blame = line.assessment.blame.filter(|_| is_its_own)?;
        let message = line.message();
        let symptom = logged_symptom(line, line.last_at, facts);
        let error = JobError {
            kind: message.name.kind.to_string(),
            code: message.name.code,
            description: symptom.headline(),
            gpu: symptom.gpu,
            blame,
            rank: line.assessment.rank,
            at: facts.now.wall_at(line.first.at),
            first_seen: line.first.at,
            last_seen: line.last_at,
            lasting: line.assessment.class >= Class::Reset,
            uncontained: matches!(message.name.xid(), Some(95 | 140)),
            told: false,
            inferred: line.assessment.certainty == Certainty::Inferred,
        };
        Some(Self {
            error,
            mig_instance: message.mig_instance,
        })
    }

    /// A fault that a probe found, such as a link that died with no Xid.
    pub fn probed(hold: &Hold, all: &[Hold], now: &Moment) -> Option<Self> {
        // One dead GPU can make the whole driver refuse a probe, and that says nothing of the others.
        let names_a_dead_gpu = |other: &Hold| other.drain.kills_jobs && other.symptom.gpu.is_some();
        let is_explained =
            hold.symptom.signal == Signal::Driver && all.iter().any(names_a_dead_gpu);
        let inferred = hold.drain.certainty == Certainty::Inferred;
        let error = JobError {
            kind: hold.symptom.signal.check().to_string(),
            code: None,
            gpu: hold.symptom.gpu.clone(),
            description: hold.symptom.headline(),
            blame: if is_explained || inferred {
                Blame::Ambiguous
            } else {
                Blame::Hardware
            },
            rank: Rank::Reading,
            at: now.wall,
            first_seen: now.uptime,
            last_seen: now.uptime,
            lasting: true,
            uncontained: false,
            told: false,
            inferred,
        };
        (hold.drain.kills_jobs && hold.symptom.logged.is_none()).then_some(Self {
            error,
            mig_instance: None,
        })
    }

    fn may_touch(&self, run: &Run) -> bool {
        let is_on = |share: &Share| {
            // A fault that outlasts the program takes down the whole GPU, whichever instance met it.
            let is_in_another_instance = share
                .mig_instance
                .zip(self.mig_instance)
                .is_some_and(|(ours, theirs)| ours != theirs);
            let on_this_gpu = self.error.gpu.as_ref().is_none_or(|gpu| gpu.is(&share.gpu));
            on_this_gpu && (self.error.lasting || !is_in_another_instance)
        };
        run.rejection.is_none()
            && match &run.allocation {
                Allocation::Gpus(shares) => shares.iter().any(is_on),
                Allocation::WholeNode | Allocation::Unmapped => true,
            }
    }

    /// `is_shared` says that another run could be the one that it touched.
    fn blame_for(&self, run: &Run, is_shared: bool) -> Blame {
        let surely_on_its_gpus = match run.allocation {
            _ if self.error.gpu.is_none() => true,
            Allocation::Gpus(_) => true,
            Allocation::WholeNode => !is_shared,
            Allocation::Unmapped => false,
        };
        match self.error.blame {
            Blame::Hardware if surely_on_its_gpus => Blame::Hardware,
            Blame::Application if surely_on_its_gpus && !is_shared => Blame::Application,
            Blame::Echo => Blame::Echo,
            _ => Blame::Ambiguous,
        }
    }
}

/// A line can turn out to be an echo only when its cause is logged, after it has been blamed.
pub fn withdraw_echo(runs: &mut [Run], line: &Assessed) {
    let is_that_line = |error: &JobError| {
        let gpu = error.gpu.as_ref().and_then(|gpu| gpu.pci);
        (error.code, gpu) == (line.message().name.code, line.message().gpu())
            && line.last_at.since(error.first_seen) <= INCIDENT_WINDOW
    };
    if line.is_echo && line.novelty == Novelty::Revised {
        for run in runs.iter_mut().filter(|run| run.ended.is_none()) {
            run.errors.retain(|error| !is_that_line(error));
        }
    }
}

/// For a run that starts despite these holds, as in dry-run mode. A fault that was there before it
/// may or may not harm it, so it is neither blamed nor ruled out.
pub fn inherit(run: &mut Run, holds: &[Hold]) {
    let still_read = holds
        .iter()
        .filter(|hold| hold.drain.evidence == Evidence::Live);
    for hold in still_read {
        if let Some(fault) =
            GpuError::probed(hold, holds, &run.began).filter(|fault| fault.may_touch(run))
        {
            note(
                run,
                JobError {
                    blame: Blame::Ambiguous,
                    told: true,
                    ..fault.error
                },
            );
        }
    }
}

/// Adds the error to the open runs that it touched, and to those that it missed by a moment.
pub fn attribute_to_runs(runs: &mut [Run], error: &GpuError) {
    let is_shared = runs
        .iter()
        .filter(|run| run.ended.is_none() && error.may_touch(run))
        .count()
        > 1;
    for run in runs.iter_mut().filter(|run| error.may_touch(run)) {
        let blame = error.blame_for(run, is_shared);
        // The driver can take seconds to log the fault that killed a job. A reading, though, was still
        // good when the job's epilog took it.
        let came_just_after = |end: &Moment| {
            let JobError {
                rank, first_seen, ..
            } = error.error;
            rank != Rank::Reading && first_seen.since(end.uptime) <= INCIDENT_WINDOW
        };
        if run
            .ended
            .as_ref()
            .is_none_or(|end| blame == Blame::Hardware && came_just_after(end))
        {
            note(
                run,
                JobError {
                    blame,
                    ..error.error.clone()
                },
            );
        }
    }
}

fn note(run: &mut Run, new: JobError) {
    let is_a_repeat = |old: &&mut JobError| {
        let is_the_same_error = (&old.kind, old.code, &old.gpu) == (&new.kind, new.code, &new.gpu);
        // One code can mean either: an Xid 94 may or may not leave the GPU usable.
        is_the_same_error && (old.blame, old.lasting) == (new.blame, new.lasting)
    };
    if let Some(old) = run.errors.iter_mut().find(is_a_repeat) {
        // After a pause it is another incident, and news again, unless the GPU was already beyond use.
        old.told &= old.lasting || new.first_seen.since(old.last_seen) <= INCIDENT_WINDOW;
        old.last_seen = new.last_seen;
        return;
    }
    run.errors.push(new);
    if run.errors.len() > MOST_ERRORS {
        run.errors
            .sort_by_key(|error| std::cmp::Reverse(error.precedence()));
        run.errors.pop();
    }
}

/// The error that the job's user has yet to hear about. Each incident is told once.
pub fn take_news(run: &mut Run) -> Option<JobError> {
    // Whatever else has been said, the user must hear that the results are suspect.
    let was_warned = run.errors.iter().any(|old| old.told && old.uncontained);
    let is_covered_by = |new: &JobError, told: &JobError| {
        let same_incident = new.last_seen.since(told.last_seen) <= INCIDENT_WINDOW;
        let same_dead_gpu =
            told.lasting && GpuId::same_subject(told.gpu.as_ref(), new.gpu.as_ref());
        // The job's other ranks fault on the dead GPU's memory, often minutes later.
        let is_a_sequel = told.lasting && told.blame == Blame::Hardware && new.blame < told.blame;
        let is_worse = new.blame > told.blame || (new.uncontained && !was_warned);
        told.told && !is_worse && (same_incident || same_dead_gpu || is_a_sequel)
    };
    // In a job of many nodes, only the one with the fault speaks.
    let untold = run
        .errors
        .iter()
        .filter(|new| !new.told && new.blame != Blame::Echo);
    let news = untold.filter(|new| !run.errors.iter().any(|told| is_covered_by(new, told)));
    let news = news.max_by_key(|error| error.precedence()).cloned();
    run.errors.iter_mut().for_each(|error| error.told = true);
    news
}
