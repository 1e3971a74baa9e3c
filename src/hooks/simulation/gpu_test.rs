//! The GPU test in the model. Work fails on a GPU whose firmware has hung, and now and then once by chance.

use super::executor::Simulated;
use super::life::Program;
use super::machine::Kind;
use super::world::Visit;
use crate::model::{
    Attempt, Coverage, CudaCode, Exercise, Passed, StepResult, TestFailure, TestStep, Trial,
};
use crate::policy::Answer;

impl Simulated<'_> {
    pub(super) fn test_gpus(&mut self, trials: &[Trial]) -> Answer {
        let is_a_repair = matches!(self.program, Program::Repair(_));
        self.world.visit_if(is_a_repair, Visit::RepairWasTested);
        let mut attempts = Vec::new();
        for trial in trials {
            for &step in &trial.steps {
                let result = self.take(step);
                let has_failed = result.is_err();
                attempts.push(Attempt { step, result });
                if has_failed {
                    break;
                }
            }
        }
        self.shadow.has_failed_a_test |= attempts.iter().any(|attempt| attempt.result.is_err());
        Answer::Attempts(attempts)
    }

    fn take(&mut self, step: TestStep) -> StepResult {
        let TestStep::Alone(gpu, Exercise::Memory) = step else {
            return Ok(Passed::Plainly);
        };
        let (world, is_a_repeat) = (&mut *self.world, self.shadow.has_failed_a_test);
        let is_faulty = world.machine.has(Kind::Xid119, gpu as usize);
        let is_unlucky = !is_faulty && !is_a_repeat && world.one_in(8);
        world.visit_if(is_unlucky, Visit::TestFailedOnce);
        world.visit_if(is_faulty && is_a_repeat, Visit::TestFailedAgain);
        // Each resume without a reset lets the test find the same fault again.
        if is_faulty && is_a_repeat {
            world.referee.fault_shows(Kind::Xid119, gpu as usize);
        }
        match is_faulty || is_unlucky {
            true => Err(TestFailure::Cuda {
                call: "cuCtxSynchronize".into(),
                code: CudaCode(214),
            }),
            false => Ok(Passed::Covering(Coverage {
                tested: 1,
                total: 1,
            })),
        }
    }
}
