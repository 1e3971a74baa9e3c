//! Reads tables of jobs and of drains, whether saved or fresh from Slurm.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;

use super::files::{self, Blocks};
use crate::model::counted;
use crate::reports::fleet::Span;
use crate::reports::fleet::accounting::{
    BadRow, Cells, Column, DRAIN_COLUMNS, Dates, DrainEvent, JOB_COLUMNS, Jobs, TableReader,
};

/// `None` until a table of that kind has been read.
#[derive(Default)]
pub struct Accounting {
    pub jobs: Option<Jobs>,
    pub drains: Option<Vec<DrainEvent>>,
    pub is_from_slurm: bool,
    pub notes: Vec<String>,
}

impl Accounting {
    pub fn read(jobs: &[PathBuf], drains: &[PathBuf]) -> Result<Self> {
        let mut accounting = Self::default();
        each_file(jobs, |name, text| accounting.add_jobs(name, text))?;
        each_file(drains, |name, text| accounting.add_drains(name, text))?;
        Ok(accounting)
    }

    pub fn add_jobs(&mut self, name: &str, text: Blocks) -> Result<()> {
        let jobs = self.jobs.get_or_insert_default();
        let (mut rows, steps_before) = (0, jobs.steps);
        let skipped = read_table(text, &JOB_COLUMNS, |cells, dates| {
            jobs.add(cells, dates).inspect(|()| rows += 1)
        });
        ensure!(
            skipped.is_err() || rows == 0 || jobs.steps - steps_before < rows,
            "{name}: every JobID has a point or a comma in it, as only a step's should; \
             if a spreadsheet rewrote the ids, format that column as text"
        );
        self.note(name, skipped)
    }

    pub fn add_drains(&mut self, name: &str, text: Blocks) -> Result<()> {
        let drains = self.drains.get_or_insert_default();
        let skipped = read_table(text, &DRAIN_COLUMNS, |cells, dates| {
            DrainEvent::parse(cells, dates).map(|drain| drains.extend(drain))
        });
        self.note(name, skipped)
    }

    /// The time that the tables cover.
    pub fn span(&self) -> Span {
        let jobs = self
            .jobs
            .iter()
            .flat_map(|jobs| &jobs.runs)
            .map(|job| (job.start, job.end));
        let drains = self
            .drains
            .iter()
            .flatten()
            .map(|drain| (drain.start, drain.end));
        let mut span = Span::default();
        for (start, end) in jobs.chain(drains) {
            span.cover(start);
            span.cover(end.unwrap_or(start));
        }
        span
    }

    fn note(&mut self, name: &str, skipped: Result<u64>) -> Result<()> {
        let skipped = skipped.with_context(|| name.to_owned())?;
        if skipped > 0 {
            let rows = counted(skipped, "row");
            self.notes
                .push(format!("{name}: {rows} skipped, with too few fields"));
        }
        Ok(())
    }
}

fn each_file(paths: &[PathBuf], mut read: impl FnMut(&str, Blocks) -> Result<()>) -> Result<()> {
    let inputs = files::list(paths)?;
    let progress = files::progress_bar(&inputs);
    inputs.iter().try_for_each(|input| {
        let text = input.open(&progress).with_context(|| input.name.clone())?;
        read(&input.name, text)
    })
}

/// Returns how many rows were too short to read.
fn read_table<const N: usize>(
    mut text: Blocks,
    columns: &'static [Column; N],
    take: impl FnMut(&Cells<N>, &mut Dates) -> Result<(), BadRow>,
) -> Result<u64> {
    text.expect_text()?;
    let mut table = TableReader::new(columns, Dates::new(TimeZone::system()), take);
    while let Some(block) = text.next()? {
        table.feed(block)?;
    }
    Ok(table.finish()?)
}
