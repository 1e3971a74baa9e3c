//! The state has two copies, and this decides which is read and which is written. The model runs it too.
//!
//! The one in the state directory outlives a boot. The fallback, under `/run`, serves when that directory
//! cannot be written. It mirrors every save, so that a mount that fails or returns can hide nothing.

use std::rc::Rc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Trouble;
use crate::model::State;

/// Raised only for a change that an older release would misread. Added fields need no new version.
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Saved {
    pub version: u32,
    /// Rises with each save.
    pub generation: u64,
    /// When this state was begun from nothing. Generations say nothing between copies that differ here.
    #[serde(default)]
    pub begun: Option<Timestamp>,
    pub state: State,
}

/// What one place has.
#[derive(Default)]
pub struct Found {
    pub saved: Option<Rc<Saved>>,
    pub trouble: Option<Trouble>,
}

/// A place for one copy.
pub trait Place {
    fn read(&self) -> Found;
    /// With `must_last`, not even a power cut may undo it.
    fn write(&mut self, saved: &Rc<Saved>, must_last: bool) -> Result<(), Trouble>;
    fn discard(&mut self);
}

#[derive(Default)]
pub struct Copies<P> {
    pub home: P,
    pub fallback: P,
}

/// The outcome of one reading of both places.
#[derive(Clone, Debug, Default)]
pub struct Latest {
    pub saved: Option<Rc<Saved>>,
    home_is_off_limits: bool,
}

pub struct Written {
    pub is_home: bool,
    /// The new copy, if neither place took it.
    pub unsaved: Option<Rc<Saved>>,
}

impl<P: Place> Copies<P> {
    /// `unsaved` is what this process has decided but could not save, which it must still honour.
    pub fn read(&self, unsaved: Option<Rc<Saved>>, troubles: &mut Vec<Trouble>) -> Latest {
        let (home, fallback) = (self.home.read(), self.fallback.read());
        let latest = Latest {
            home_is_off_limits: matches!(
                home.trouble,
                Some(Trouble::TooNew(..) | Trouble::Unreadable(..))
            ),
            saved: [home.saved, fallback.saved, unsaved]
                .into_iter()
                .flatten()
                .reduce(combine),
        };
        troubles.extend([home.trouble, fallback.trouble].into_iter().flatten());
        latest
    }

    /// The caller holds the lock, and has read `before` under it.
    pub fn write(
        &mut self,
        state: State,
        before: &Latest,
        now: Timestamp,
        troubles: &mut Vec<Trouble>,
    ) -> Written {
        let saved = before.followed_by(state, now);
        let old = before.saved.as_ref().map(|old| &old.state);
        let must_last = old
            .is_none_or(|old| (&old.holds, old.pause) != (&saved.state.holds, saved.state.pause));
        let mut write = |place: &mut P| {
            place
                .write(&saved, must_last)
                .map_err(|trouble| troubles.push(trouble))
                .is_ok()
        };

        let is_home = !before.home_is_off_limits && write(&mut self.home);
        // If the next write failed, an old mirror would later be built upon, and lose to the home copy.
        if is_home {
            self.fallback.discard();
        }
        let is_in_the_fallback = write(&mut self.fallback);
        Written {
            is_home,
            unsaved: (!is_home && !is_in_the_fallback).then_some(saved),
        }
    }
}

impl Latest {
    pub fn followed_by(&self, state: State, now: Timestamp) -> Rc<Saved> {
        let before = self.saved.as_ref();
        Rc::new(Saved {
            version: VERSION,
            generation: before.map_or(0, |saved| saved.generation) + 1,
            begun: before.map_or(Some(now), |saved| saved.begun),
            state,
        })
    }
}

fn combine(home: Rc<Saved>, fallback: Rc<Saved>) -> Rc<Saved> {
    if home.begun == fallback.begun {
        return if fallback.generation > home.generation {
            fallback
        } else {
            home
        };
    }
    Rc::new(Saved {
        generation: home.generation.max(fallback.generation),
        state: merge(home.state.clone(), fallback.state.clone()),
        ..*home
    })
}

/// One copy was begun while the other was out of reach, so each knows something. The fallback is the later.
fn merge(earlier: State, mut state: State) -> State {
    let boot = |state: &State| state.last_inspection.as_ref().map(|last| last.boot.clone());
    let is_the_same_boot = boot(&earlier) == boot(&state);
    let has_rebooted = earlier.last_inspection.is_some() && !is_the_same_boot;
    let time_before = match has_rebooted {
        true => earlier.running_time(),
        false => earlier.time_in_earlier_boots,
    };
    state.time_in_earlier_boots = state.time_in_earlier_boots.max(time_before);

    for hold in earlier.holds {
        let mut ours = state.holds.iter_mut();
        match ours.find(|ours| ours.symptom.is_the_same_fault(&hold.symptom)) {
            Some(ours) if hold.drain.remedy > ours.drain.remedy => *ours = hold,
            Some(_) => {}
            None => state.holds.push(hold),
        }
    }
    state.last_serial = state.last_serial.max(earlier.last_serial);
    state.repair = state.repair.or(earlier.repair);
    state.pause = state.pause.or(earlier.pause);
    state.slurm_conf = state.slurm_conf.or(earlier.slurm_conf);
    for (field, publication) in earlier.published.fields {
        state.published.fields.entry(field).or_insert(publication);
    }
    add_missing(&mut state.past_holds, earlier.past_holds, PartialEq::eq);
    add_missing(&mut state.unread_gaps, earlier.unread_gaps, PartialEq::eq);
    add_missing(&mut state.comments_due, earlier.comments_due, PartialEq::eq);
    add_missing(
        &mut state.our_drain.reasons,
        earlier.our_drain.reasons,
        PartialEq::eq,
    );
    add_missing(
        &mut state.our_drain.failed_hooks,
        earlier.our_drain.failed_hooks,
        PartialEq::eq,
    );
    // A GPU or a link that went missing meanwhile must still be missed.
    for gpu in &mut state.gpus {
        let before = earlier.gpus.iter().filter(|before| before.id.is(&gpu.id));
        gpu.links
            .extend(before.flat_map(|before| before.links.clone()));
    }
    add_missing(&mut state.gpus, earlier.gpus, |ours, theirs| {
        ours.id.pci == theirs.id.pci
    });
    if is_the_same_boot {
        let has_ended = |job| state.ended_jobs.iter().any(|(ended, _)| *ended == job);
        let running = earlier
            .runs
            .into_iter()
            .filter(|run| !has_ended(run.job))
            .collect();
        add_missing(&mut state.runs, running, |ours, theirs| {
            ours.job == theirs.job
        });
    }
    state.totals.add(&earlier.totals);
    state
}

fn add_missing<T>(ours: &mut Vec<T>, theirs: Vec<T>, is_the_same: fn(&T, &T) -> bool) {
    for item in theirs {
        if !ours.iter().any(|other| is_the_same(other, &item)) {
            ours.push(item);
        }
    }
}
