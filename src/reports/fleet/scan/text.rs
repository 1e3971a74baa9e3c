//! A scan as people read it.

use std::fmt;

use super::rows::TITLES;
use super::{Scan, Verdict};
use crate::reports::fleet::show::write_columns;
use crate::reports::style::{BAD, FAINT, GOOD, WARNING};

impl fmt::Display for Scan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.0.incidents.is_empty() {
            write_columns(f, &TITLES.map(Into::into), self.rows())?;
            writeln!(f)?;
        }
        for note in &self.0.notes {
            writeln!(f, "{FAINT}{note}{FAINT:#}")?;
        }
        let style = match self.verdict() {
            Verdict::Healthy => GOOD,
            Verdict::Unknown | Verdict::Warning => WARNING,
            Verdict::Drain => BAD,
        };
        writeln!(f, "{style}{}{style:#}", self.conclusion())
    }
}
