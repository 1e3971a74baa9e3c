//! Numbers as people read them.

use itertools::Itertools;

use crate::reports::fleet::study::Estimate;

/// In place of a figure that the input cannot give.
pub const UNKNOWN: &str = "-";

/// "88,768", "3.5".
pub fn amount(number: f64) -> String {
    if number < 9.95 && number.fract() != 0.0 {
        return format!("{number:.1}");
    }
    let digits = format!("{number:.0}");
    let groups = digits.as_bytes().rchunks(3).rev();
    groups.map(String::from_utf8_lossy).join(",")
}

pub fn count(number: usize) -> String {
    amount(number as f64)
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

pub fn or_unknown(number: Option<f64>) -> String {
    number.map_or(UNKNOWN.into(), amount)
}

/// "88,768 (59,659-138,544)".
pub fn with_interval(estimate: Option<Estimate>, show: fn(f64) -> String) -> String {
    estimate.map_or(UNKNOWN.into(), |Estimate { value, low, high }| {
        format!("{} ({}-{})", show(value), show(low), show(high))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_small_amounts_keep_a_decimal() {
        let shown = [0.0, 3.46, 7.0, 9.97, 999.6, 8_521_728.0].map(amount);
        assert_eq!(shown, ["0", "3.5", "7", "10", "1,000", "8,521,728"]);
    }
}
