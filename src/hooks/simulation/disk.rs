//! The two places where the state is kept, under the real rules for choosing between them.

use std::io;
use std::rc::Rc;

use super::{Time, wall};
use crate::host::store::Trouble;
use crate::host::store::copies::{Copies, Found, Place, Saved};
use crate::model::State;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mount {
    #[default]
    Sound,
    ReadOnly,
    Away,
}

#[derive(Default)]
pub struct Directory {
    pub saved: Option<Rc<Saved>>,
    pub mount: Mount,
}

impl Place for Directory {
    fn read(&self) -> Found {
        let is_away = self.mount == Mount::Away;
        Found {
            saved: self.saved.clone().filter(|_| !is_away),
            trouble: is_away.then(|| Trouble::Unreadable("".into(), io::Error::other("away"))),
        }
    }

    fn write(&mut self, saved: &Rc<Saved>, _must_last: bool) -> Result<(), Trouble> {
        if self.mount != Mount::Sound {
            return Err(Trouble::Unwritable(
                "".into(),
                io::Error::other("read-only"),
            ));
        }
        self.saved = Some(saved.clone());
        Ok(())
    }

    fn discard(&mut self) {
        self.saved = None;
    }
}

pub type Disk = Copies<Directory>;

impl Disk {
    pub fn state(&self) -> State {
        let saved = self.read(None, &mut Vec::new()).saved;
        saved.unwrap_or_default().state.clone()
    }

    pub fn save(&mut self, state: State, now: Time) {
        let before = self.read(None, &mut Vec::new());
        self.write(state, &before, wall(now), &mut Vec::new());
    }

    /// Whether the state directory alone knows of a hold, as it does until the first save of a boot.
    pub fn has_no_mirror(&self) -> bool {
        self.fallback.saved.is_none() && !self.state().holds.is_empty()
    }

    /// What is only under `/run` is lost at a boot, which is a stated limit. So an outage ends first.
    pub fn boot(&mut self, now: Time) {
        self.home.mount = Mount::Sound;
        self.save(self.state(), now);
        self.fallback.saved = None;
    }
}
