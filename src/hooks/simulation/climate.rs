//! What tends to happen in one life.
//!
//! A life that is plagued by a few troubles, and spared the rest, reaches races that an even
//! mixture hardly ever does.

use fastrand::Rng;
use strum::VariantArray;

use super::events::Event::{self, *};
use super::machine::Kind;

const ROUTINE: [(Event, usize); 14] = [
    (JobIsAllocated, 24),
    (JobMovesOn, 24),
    (TimePasses, 16),
    (HealthCheck, 12),
    (ControllerRecovers, 12),
    (GpuFails, 5),
    (WatcherWakes, 16),
    (StepStarts, 4),
    (StepEnds, 4),
    (RebootMovesOn, 4),
    (FabricJoins, 4),
    (SightReturns, 4),
    (DiskRecovers, 4),
    (GpuIsReplaced, 1),
];

/// Most faults come before any step has begun, unless the dice are loaded like this.
pub const STEPS_DIE: [Event; 6] = [
    StepStarts,
    StepStarts,
    GpuDiesUnderAStep,
    GpuDiesUnderAStep,
    WatcherWakes,
    JobMovesOn,
];

#[derive(Clone, Debug)]
pub struct Climate {
    /// Each as often as it is likely.
    events: Vec<Event>,
    pub faults: Vec<Kind>,
    /// Whether `test.when` names every moment.
    pub tests_gpus: bool,
}

impl Climate {
    /// The routine, and a good deal of these troubles.
    pub fn of(faults: &[Kind], troubles: &[Event]) -> Self {
        let troubles = troubles.iter().map(|trouble| (*trouble, 10));
        let weighted = ROUTINE.into_iter().chain(troubles);
        Self {
            events: weighted
                .flat_map(|(event, weight)| std::iter::repeat_n(event, weight))
                .collect(),
            faults: faults.to_vec(),
            tests_gpus: false,
        }
    }

    pub fn random(seed: u64) -> Self {
        let mut dice = Rng::with_seed(!seed);
        let (kinds, troubles) = (dice.usize(1..=5), dice.usize(1..=6));
        let mut faults = dice.choose_multiple(Kind::VARIANTS.iter().copied(), kinds);
        faults.extend(dice.choice([Kind::Xid119, Kind::DeadLink]));
        let mut troubles = dice.choose_multiple(Event::VARIANTS.iter().copied(), troubles);
        troubles.extend(dice.bool().then_some(AdministratorResumes));

        if dice.u8(..3) == 0 {
            troubles.truncate(2);
            troubles.extend(STEPS_DIE);
            faults = vec![Kind::FabricJoining];
        }

        let mut climate = Self::of(&faults, &troubles);
        let now_and_then = Event::VARIANTS.iter().filter(|_| dice.bool());
        climate.events.extend(now_and_then);
        climate.tests_gpus = seed % 4 == 3;
        climate
    }

    pub fn next_event(&self, dice: &mut Rng) -> Event {
        self.events[dice.usize(..self.events.len())]
    }
}
