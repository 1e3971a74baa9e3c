//! Known data for the copy engines to carry, which needs no kernel.
//!
//! Each chunk is a window on one table, and starts a word later than the chunk before. So data that lands
//! at another address shows, and yet the host only ever copies and compares.

use super::driver::{Answer, Driver, Pinned, Region, WORD};
use crate::model::TestFailure;

const CHUNK_WORDS: usize = (1 << 20) / WORD;
const MOST_CHUNKS: usize = 8192;
pub const MOST_BYTES: usize = MOST_CHUNKS * CHUNK_WORDS * WORD;

/// Between them, the two give each bit both values.
#[derive(Clone, Copy)]
pub enum Polarity {
    Plain,
    Inverse,
}

impl Polarity {
    pub const BOTH: [Self; 2] = [Self::Plain, Self::Inverse];

    pub fn mask(self) -> u64 {
        match self {
            Self::Plain => 0,
            Self::Inverse => u64::MAX,
        }
    }
}

/// `PATTERN` in kernels.c.
fn word(index: usize, polarity: Polarity) -> u64 {
    (index as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ polarity.mask()
}

pub struct Pattern {
    driver: Driver,
    tables: [Pinned; 2],
    returned: Pinned,
}

impl Pattern {
    pub fn new(driver: Driver) -> Answer<Self> {
        let table = |polarity| {
            let table = driver.allocate_pinned(CHUNK_WORDS + MOST_CHUNKS)?;
            for (index, place) in table.0.iter_mut().enumerate() {
                *place = word(index, polarity);
            }
            Ok(table)
        };
        Ok(Self {
            driver,
            tables: [table(Polarity::Plain)?, table(Polarity::Inverse)?],
            returned: driver.allocate_pinned(CHUNK_WORDS)?,
        })
    }

    fn window(&self, polarity: Polarity, chunk: usize, words: usize) -> &[u64] {
        &self.tables[polarity as usize].0[chunk..][..words]
    }

    pub fn write(&self, region: Region, polarity: Polarity) -> Answer {
        for (chunk, part) in region.chunks(CHUNK_WORDS).enumerate() {
            let data = self.window(polarity, chunk, part.words);
            self.driver.write(data, part)?;
        }
        self.driver.synchronize()
    }

    pub fn verify(&mut self, region: Region, polarity: Polarity) -> Answer {
        for (chunk, part) in region.chunks(CHUNK_WORDS).enumerate() {
            self.driver.read(part, self.returned.0)?;
            self.compare(&self.returned.0[..part.words], polarity, chunk)?;
        }
        Ok(())
    }

    pub fn write_on_host(&self, words: &mut [u64], polarity: Polarity) {
        for (chunk, part) in words.chunks_mut(CHUNK_WORDS).enumerate() {
            part.copy_from_slice(self.window(polarity, chunk, part.len()));
        }
    }

    pub fn verify_on_host(&self, words: &[u64], polarity: Polarity) -> Answer {
        let mut chunks = words.chunks(CHUNK_WORDS).enumerate();
        chunks.try_for_each(|(chunk, part)| self.compare(part, polarity, chunk))
    }

    fn compare(&self, found: &[u64], polarity: Polarity, chunk: usize) -> Answer {
        let expected = self.window(polarity, chunk, found.len());
        if found == expected {
            return Ok(());
        }
        let alike = found.iter().zip(expected).take_while(|(a, b)| a == b);
        let place = alike.count();
        Err(TestFailure::WrongData(format!(
            "the word at byte {} of the buffer has bits {:#x} wrong",
            (chunk * CHUNK_WORDS + place) * WORD,
            found[place] ^ expected[place]
        )))
    }
}
