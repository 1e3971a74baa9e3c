//! Decodes the seven status words of an Xid 74 on Hopper.

use crate::model::Class;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decoded {
    pub class: Class,
    /// Every bit that matters can be set by a fault at the link's other end.
    pub may_be_an_echo: bool,
}

/// `NVLink: fatal error detected on link 5(0x0, 0x0, 0x10000, 0x0, 0x0, 0x0, 0x0)`
pub fn decode(text: &str) -> Option<Decoded> {
    let (_, list) = text.strip_suffix(')')?.rsplit_once('(')?;
    let word = |word: &str| u32::from_str_radix(word.trim().strip_prefix("0x")?, 16).ok();
    let words: [u32; 7] = list
        .split(',')
        .map(word)
        .collect::<Option<Vec<_>>>()?
        .try_into()
        .ok()?;

    let mut meanings = Vec::new();
    for (number, word) in (1..).zip(words) {
        let set_bits = (0..u32::BITS).filter(|bit| word >> bit & 1 == 1);
        meanings.extend(set_bits.map(|bit| meaning(number, bit)));
    }
    // A fault of this GPU's own decides; the bits that only follow other errors decide when alone.
    let is_own_fault = |bit: &Decoded| bit.class >= Class::Reset && !bit.may_be_an_echo;
    meanings
        .into_iter()
        .max_by_key(|bit| (is_own_fault(bit), bit.class))
}

fn meaning(word: u8, bit: u32) -> Decoded {
    let (class, may_be_an_echo) = match (word, bit) {
        (1, 0 | 23 | 30) | (5, 20 | 23 | 26 | 29) => (Class::Info, false),
        (1, 27 | 29) | (3, 16..=19) => (Class::Watch, false),
        (1, 1 | 20) | (4, 16 | 17) => (Class::Reset, true),
        // A marginal signal.
        (1, 21 | 22) => (Class::Service, true),
        (3, 13) => (Class::Service, false),
        _ => (Class::Reset, false),
    };
    Decoded {
        class,
        may_be_an_echo,
    }
}
