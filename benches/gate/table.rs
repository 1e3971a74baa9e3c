//! The Markdown table, printed a row at a time.

use crate::measure::Series;

/// A limit, on the row's ratio unless it says otherwise.
#[derive(Clone, Copy)]
pub enum Target {
    None,
    AtMost(f64),
    TimesFaster(f64),
    /// On the median itself.
    Under(f64),
}

pub struct Row<'a> {
    pub what: &'a str,
    pub ours: &'a Series,
    pub against: (&'a str, &'a Series),
    pub target: Target,
}

pub fn print_header() {
    println!("| Measured | Median | Against | Its median | Ratio | Target |");
    println!("|---|---:|---|---:|---:|---|");
}

impl Row<'_> {
    pub fn print(&self, unit: &str) {
        let (baseline, theirs) = self.against;
        let ratio = self.ours.ratio_to(theirs);
        let outcome = |is_met| if is_met { "met" } else { "**missed**" };
        let target = match self.target {
            Target::None => String::new(),
            Target::AtMost(limit) => format!("at most {limit}: {}", outcome(ratio <= limit)),
            Target::Under(limit) => {
                format!(
                    "under {limit} {unit}: {}",
                    outcome(self.ours.median() <= limit)
                )
            }
            Target::TimesFaster(times) => {
                format!("at most 1/{times}: {}", outcome(ratio * times <= 1.0))
            }
        };
        let ratio = if ratio > 0.0 && ratio < 0.1 {
            format!("1/{:.0}", ratio.recip())
        } else {
            format!("{ratio:.2}")
        };
        let (ours, theirs) = (amount(self.ours, unit), amount(theirs, unit));
        let what = self.what;
        println!("| {what} | {ours} | {baseline} | {theirs} | {ratio} | {target} |");
    }
}

fn amount(series: &Series, unit: &str) -> String {
    let median = series.median();
    let decimals = usize::from(median < 100.0 && median.fract() != 0.0);
    format!("{median:.decimals$} {unit}").trim_end().to_owned()
}
