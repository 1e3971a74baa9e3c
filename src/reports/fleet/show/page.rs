//! The report as one page, with no script and nothing to fetch.

use anyhow::Result;
use minijinja::value::Serde;
use minijinja::{Environment, context};

use super::{charts, figures, sections};
use crate::reports::fleet::study::Study;

pub fn page(study: &Study, notes: &[String]) -> Result<String> {
    let content = context! {
        scope => figures::scope(study),
        summary => figures::summary(study),
        figures => Serde(figures::headlines(study)),
        charts => Serde(charts::all(study)?),
        sections => Serde(sections::all(study)),
        notes => Serde(notes),
        version => env!("CARGO_PKG_VERSION"),
    };
    // The name's ending turns escaping on.
    Ok(Environment::new().render_named_str("report.html", include_str!("report.html"), content)?)
}
