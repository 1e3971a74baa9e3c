//! Between a saved state and its bytes.
//!
//! A hook reads both copies before each decision, and they are nearly always the same bytes as the last
//! time. Parsing them each time would cost more than all the rest of a prolog.

use std::cell::RefCell;
use std::rc::Rc;

use super::copies::Saved;
use super::later::Document;

type Bytes = Rc<[u8]>;

#[derive(Default)]
pub struct Codec {
    last: RefCell<Option<(Bytes, Rc<Saved>)>>,
}

impl Codec {
    pub fn decode(&self, bytes: &[u8]) -> Option<Rc<Saved>> {
        if let Some((known, saved)) = &*self.last.borrow()
            && **known == *bytes
        {
            return Some(Rc::clone(saved));
        }
        let partly = || Some(Document::parse(bytes)?.understood);
        let saved = Rc::new(serde_json::from_slice(bytes).ok().or_else(partly)?);
        self.last.replace(Some((bytes.into(), Rc::clone(&saved))));
        Some(saved)
    }

    /// Keeps whatever another release has put in the `present` bytes.
    pub fn encode(
        &self,
        saved: &Rc<Saved>,
        present: impl FnOnce() -> Option<Vec<u8>>,
    ) -> serde_json::Result<Bytes> {
        if let Some((bytes, known)) = &*self.last.borrow()
            && Rc::ptr_eq(known, saved)
        {
            return Ok(Rc::clone(bytes));
        }
        let foreign = present().filter(|present| !self.is_as_we_would_write_it(present));
        let bytes: Bytes = match foreign.and_then(|present| Document::parse(&present)) {
            Some(document) => serde_json::to_vec(&document.updated(saved))?.into(),
            None => serde_json::to_vec(&**saved)?.into(),
        };
        self.last
            .replace(Some((Rc::clone(&bytes), Rc::clone(saved))));
        Ok(bytes)
    }

    fn is_as_we_would_write_it(&self, bytes: &[u8]) -> bool {
        let ours = self.decode(bytes).map(|saved| serde_json::to_vec(&*saved));
        matches!(ours, Some(Ok(ours)) if ours == bytes)
    }
}
