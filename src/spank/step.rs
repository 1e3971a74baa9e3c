//! When to call `gpuvet-step`, with which arguments, and what its answer means.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

/// `EX_TEMPFAIL`: how the helper asks for a refusal, and how a refused task exits.
pub const REFUSED_STATUS: i32 = 75;

/// The user's choice of `--gpuvet=`.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    Quiet,
    Report,
    Strict,
}

/// The user's choice of `--gpuvet-on-fault=`.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum OnFault {
    Warn,
    Stop,
}

/// A `SLURM_STEP_GPUS` that is safe on root's command line, although a user can set it.
pub struct GpuList(String);

impl GpuList {
    pub fn new(text: String) -> Option<Self> {
        let plain = text.chars().all(|c| c.is_ascii_digit() || c == ',');
        (plain && !text.is_empty()).then_some(Self(text))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Start,
    End {
        last: bool,
        failed: bool,
    },
    /// In the srun of a failed step.
    LastLine,
}

impl Call {
    pub fn time_limit(self) -> Duration {
        match self {
            Self::Start => Duration::from_secs(2),
            // Long enough to drain the node as well.
            Self::End { .. } | Self::LastLine => Duration::from_secs(5),
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Admission {
    Admitted,
    Refused,
}

#[derive(Default)]
pub struct Step {
    pub job_id: u32,
    /// `None` for a batch script and for salloc's shell.
    pub id: Option<u32>,
    pub is_batch: bool,
    pub spans_nodes: bool,
    pub mode: Option<Mode>,
    pub on_fault: Option<OnFault>,
    pub gpus: Option<GpuList>,
}

impl Step {
    pub fn arguments(&self, call: Call, config: Option<&Path>) -> Vec<OsString> {
        let (verb, last, failed) = match call {
            Call::Start => ("start", false, false),
            Call::End { last, failed } => ("end", last, failed),
            Call::LastLine => ("last-line", false, false),
        };
        let (job_id, id) = (self.job_id.to_string(), self.id.map(|id| id.to_string()));
        let values = [
            ("--step", id.as_deref()),
            ("--mode", self.mode.map(Into::into)),
            ("--on-fault", self.on_fault.map(Into::into)),
            ("--gpus", self.gpus.as_ref().map(|GpuList(gpus)| &**gpus)),
        ];
        let flags = [
            ("--batch", self.is_batch),
            ("--spans-nodes", self.spans_nodes),
            ("--last", last),
            ("--failed", failed),
        ];

        let mut words = vec!["step", verb, "--job", &job_id];
        for (option, value) in values {
            words.extend(value.into_iter().flat_map(|value| [option, value]));
        }
        words.extend(
            flags
                .iter()
                .filter(|(_, is_set)| *is_set)
                .map(|(flag, _)| flag),
        );

        let mut arguments: Vec<_> = words.into_iter().map(OsString::from).collect();
        if let Some(config) = config {
            arguments.extend(["--config".into(), config.into()]);
        }
        arguments
    }

    /// Only a user who asked for it has a step refused.
    pub fn admission(&self, helper_exit_code: Option<i32>) -> Admission {
        match (self.mode, helper_exit_code) {
            (Some(Mode::Strict), Some(REFUSED_STATUS)) => Admission::Refused,
            _ => Admission::Admitted,
        }
    }
}

/// Counts a step's tasks on this node as they exit.
pub struct Tasks {
    running: u32,
    any_failed: bool,
}

impl Tasks {
    pub fn new(count: u32) -> Self {
        Self {
            running: count,
            any_failed: false,
        }
    }

    /// The first failure calls the helper, since the other tasks may hang on it for hours. So does
    /// the last exit. The rest do not, because slurmstepd handles exits one at a time.
    pub fn record_exit(&mut self, succeeded: bool) -> Option<Call> {
        self.running = self.running.checked_sub(1)?;
        let last = self.running == 0;
        let first_failure = !succeeded && !self.any_failed;
        self.any_failed |= !succeeded;
        let failed = self.any_failed;
        (last || first_failure).then_some(Call::End { last, failed })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: Step = Step {
        job_id: 7,
        id: None,
        is_batch: false,
        spans_nodes: false,
        mode: None,
        on_fault: None,
        gpus: None,
    };
    const EARLY: Call = Call::End {
        last: false,
        failed: true,
    };
    const LAST: Call = Call::End {
        last: true,
        failed: false,
    };
    const FAILED: Call = Call::End {
        last: true,
        failed: true,
    };

    fn command(step: &Step, call: Call, config: Option<&str>) -> OsString {
        step.arguments(call, config.map(Path::new))
            .join(" ".as_ref())
    }

    fn calls(successes: &[bool]) -> Vec<Option<Call>> {
        let mut tasks = Tasks::new(successes.len() as u32);
        successes.iter().map(|&ok| tasks.record_exit(ok)).collect()
    }

    #[test]
    fn the_helper_is_told_all_that_is_known() {
        let step = Step {
            is_batch: true,
            mode: Some(Mode::Report),
            on_fault: Some(OnFault::Stop),
            gpus: GpuList::new("0,3".into()),
            ..PLAIN
        };
        assert_eq!(
            command(&step, Call::Start, Some("/c")),
            "step start --job 7 --mode report --on-fault stop --gpus 0,3 --batch --config /c"
        );
        assert_eq!(
            command(&step, LAST, None),
            "step end --job 7 --mode report --on-fault stop --gpus 0,3 --batch --last"
        );
        assert_eq!(command(&PLAIN, EARLY, None), "step end --job 7 --failed");
    }

    #[test]
    fn a_gpu_list_is_digits_and_commas_only() {
        for text in ["", "0 1", "0-3", "--config=/x", "GPU-12", "٣", "1\n"] {
            assert!(GpuList::new(text.into()).is_none(), "{text:?}");
        }
    }

    #[test]
    fn a_refusal_takes_both_strict_mode_and_status_75() {
        let admission = |mode, code| Step { mode, ..PLAIN }.admission(code);
        assert_eq!(admission(Some(Mode::Strict), Some(75)), Admission::Refused);
        for mode in [None, Some(Mode::Quiet), Some(Mode::Report)] {
            assert_eq!(admission(mode, Some(75)), Admission::Admitted);
        }
        for code in [None, Some(0), Some(2)] {
            assert_eq!(admission(Some(Mode::Strict), code), Admission::Admitted);
        }
    }

    #[test]
    fn the_first_failure_and_the_last_exit_call_the_helper() {
        assert_eq!(calls(&[true, true, true]), [None, None, Some(LAST)]);
        assert_eq!(
            calls(&[true, false, false, true]),
            [None, Some(EARLY), None, Some(FAILED)]
        );
        assert_eq!(calls(&[false]), [Some(FAILED)]);
    }

    #[test]
    fn an_exit_after_the_last_calls_nothing() {
        let mut tasks = Tasks::new(1);
        tasks.record_exit(true);
        assert_eq!(tasks.record_exit(false), None);
    }
}
