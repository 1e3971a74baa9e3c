//! A seeded model of one node and its controller, which drives the real loop, checks and decisions.
//!
//! `docs/model.md` says what it covers and what it assumes.

mod climate;
mod controller;
mod disk;
mod events;
mod executor;
mod flaws;
mod gpu_test;
mod life;
mod machine;
mod referee;
mod steps;
mod watcher;
mod world;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use strum::VariantArray;

use crate::model::config::Budget;
use climate::Climate;
use life::Life;
use world::Visit;

/// Since the life began. Each step has its own.
type Time = Duration;

const NODE: &str = "n1";
const SITES_COMMENT: &str = "rack 7";
const BUDGET: Budget = Budget::Nodes(2);
const USUAL_STEPS: u64 = 100_000;
const LINES_OF_STORY: u64 = 300;

fn wall(time: Time) -> Timestamp {
    Timestamp::UNIX_EPOCH + time
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
}

/// The end of a life that went wrong.
fn story(seed: u64) -> String {
    let mut life = Life::live(seed, &Climate::random(seed), None, true);
    let story = life.world.story.take().unwrap_or_default();
    story[story
        .len()
        .saturating_sub(setting("MODEL_LINES", LINES_OF_STORY) as usize)..]
        .join("\n")
}

#[test]
fn the_promises_hold() {
    let first_seed = setting("MODEL_SEED", 0);
    let wanted = setting("MODEL_STEPS", USUAL_STEPS);
    let (mut seed, mut steps) = (first_seed, 0);
    let mut visits = BTreeMap::<Visit, u64>::new();
    while steps < wanted {
        let life = Life::live(seed, &Climate::random(seed), None, false);
        let world = &life.world;
        if let Some((promise, how)) = &world.referee.broken {
            let story = story(seed);
            panic!("{story}\nMODEL_SEED={seed} breaks {promise:?}: {how}");
        }
        for (visit, count) in &world.visits {
            *visits.entry(*visit).or_default() += count;
        }
        (seed, steps) = (seed + 1, steps + life.steps);
    }

    println!("{steps} steps in {} lives: {visits:#?}", seed - first_seed);
    for visit in Visit::VARIANTS {
        let count = visits.get(visit).copied().unwrap_or_default();
        assert!(count > 0, "the run never reached {visit:?}");
    }
}
