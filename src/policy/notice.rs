//! A notice: what a node publishes in its record in Slurm, because its drain reason cannot show it.
//!
//! `gpuvet: warning: thermal GPU1 is slowed (0000:3b:00) [since=2026-03-01T03:12:07Z]`

use std::fmt;
use std::ops::Range;

use itertools::Itertools;
use jiff::Timestamp;

use super::reason::{self, PREFIX};
use crate::model::{DrainStatus, Hold, Mode, State, printable};

const SEPARATOR: &str = "; ";
const FIELDS: &str = " [since=";
/// Every query about all nodes carries the text.
const MOST_WARNINGS: usize = 3;
const LONGEST_TEXT: usize = 300;

/// Why a node has something to say.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Standing {
    Drained,
    /// Behind somebody else's reason.
    Held,
    /// It takes jobs despite a fault: in dry-run mode, in a pause or in a storm.
    WouldDrain,
    Warning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub standing: Standing,
    /// A drain reason less its prefix, or the warnings.
    pub text: String,
    pub since: Timestamp,
    /// Whether the vendor should replace a GPU.
    pub rma: bool,
}

impl Notice {
    /// `None` for a healthy node, and for one whose drain reason says it all.
    pub fn of(state: &State, mode: Mode) -> Option<Self> {
        Self::of_holds(state, mode).or_else(|| Self::of_warnings(state))
    }

    fn of_holds(state: &State, mode: Mode) -> Option<Self> {
        let mut holds = state.holds_in(mode);
        let since = holds.iter().map(|hold| hold.raised.wall).min()?;
        let is_for_the_vendor =
            |hold: &Hold| reason::is_for_the_vendor(&hold.symptom.headline(), hold.drain.remedy);
        let rma = holds.iter().any(is_for_the_vendor);
        if rma {
            holds.retain(is_for_the_vendor);
        }
        let standing = if mode == Mode::DryRun || state.is_in_a_storm() {
            Standing::WouldDrain
        } else if state.has_a_drain(&DrainStatus::BehindForeign) {
            Standing::Held
        } else {
            rma.then_some(Standing::Drained)?
        };
        Some(Self {
            standing,
            text: tidy(reason::reason(&holds)?.strip_prefix(PREFIX)?),
            since,
            rma,
        })
    }

    fn of_warnings(state: &State) -> Option<Self> {
        let since = state.warnings.first()?.since;
        let all = state.warnings.iter().map(|it| it.symptom.headline());
        let all: Vec<String> = all.unique().collect();
        let mut text = all.iter().take(MOST_WARNINGS).join(" + ");
        if all.len() > MOST_WARNINGS {
            text += &format!(" + {} more", all.len() - MOST_WARNINGS);
        }
        Some(Self {
            standing: Standing::Warning,
            text: tidy(&text),
            since,
            rma: false,
        })
    }

    /// The notice in a field, wherever the site's own text has left it.
    pub fn find(field: &str) -> Option<Self> {
        locate(field).map(|(_, notice)| notice)
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            standing,
            text,
            since,
            rma,
        } = self;
        let rma = if *rma { " rma" } else { "" };
        write!(f, "{PREFIX}{standing}: {text}{FIELDS}{since:.0}{rma}]")
    }
}

/// Brackets mark a notice's end.
fn tidy(text: &str) -> String {
    let mut text = printable(text).replace('[', "(").replace(']', ")");
    text.truncate(LONGEST_TEXT);
    text
}

fn locate(field: &str) -> Option<(Range<usize>, Notice)> {
    // From the right, so that a site's text which starts as ours does is not taken for part of it.
    field.rmatch_indices(PREFIX).find_map(|(start, _)| {
        let (body, _) = field[start..].split_once(']')?;
        let (standing, rest) = body.strip_prefix(PREFIX)?.split_once(": ")?;
        let (text, fields) = rest.split_once(FIELDS)?;
        // Fields that a later release has added are passed over.
        let mut fields = fields.split(' ');
        let notice = Notice {
            standing: standing.parse().ok()?,
            text: printable(text),
            since: fields.next()?.parse().ok()?,
            rma: fields.contains(&"rma"),
        };
        Some((start..start + body.len() + 1, notice))
    })
}

/// The field with this notice, or none, in place of any that it has. The site's text stays as it is.
pub fn replaced(field: &str, notice: Option<&Notice>) -> String {
    let mut sites = field.to_owned();
    while let Some((place, _)) = locate(&sites) {
        let (before, after) = (&sites[..place.start], &sites[place.end..]);
        sites = match before.strip_suffix(SEPARATOR) {
            Some(before) => [before, after].concat(),
            None => [before, after.strip_prefix(SEPARATOR).unwrap_or(after)].concat(),
        };
    }
    match notice {
        None => sites,
        Some(notice) if sites.is_empty() => notice.to_string(),
        Some(notice) => format!("{sites}{SEPARATOR}{notice}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notice(standing: Standing) -> Notice {
        Notice {
            standing,
            text: "remap GPU0 failed (0000:18:00), needs service".into(),
            since: "2026-03-01T03:12:07Z".parse().unwrap(),
            rma: true,
        }
    }

    #[test]
    fn a_sites_text_survives_a_notice_its_change_and_its_withdrawal() {
        let (first, second) = (notice(Standing::Held), notice(Standing::WouldDrain));
        for sites in [
            "",
            "rack 7; ticket [4711]; ",
            "gpuvet: held: ask Ops",
            "two\nlines | \"é\"",
        ] {
            let field = replaced(&replaced(sites, Some(&first)), Some(&second));
            assert!(field.starts_with(sites), "{field}");
            assert_eq!(Notice::find(&field), Some(second.clone()));
            assert_eq!(replaced(&field, Some(&second)), field);
            assert_eq!(replaced(&field, None), sites);
        }
    }

    #[test]
    fn text_that_the_site_adds_after_a_notice_is_kept() {
        let ours = notice(Standing::Drained);
        for (field, sites) in [
            (format!("{ours}; ticket 7"), "ticket 7"),
            (format!("rack 7; {ours}, ticket 7"), "rack 7, ticket 7"),
        ] {
            assert_eq!(Notice::find(&field).as_ref(), Some(&ours));
            assert_eq!(replaced(&field, None), sites);
        }
    }
}
