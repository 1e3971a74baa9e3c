//! How likely a node is to fail next. Faults cluster in time, so recent ones count for more.

use jiff::{SignedDuration, Timestamp};

/// A fault counts half as much after this long.
pub const HALF_LIFE: SignedDuration = SignedDuration::from_hours(28 * 24);

/// A node's faults up to `now`, in any order, each counted as 1 when new and halved every
/// [`HALF_LIFE`]. It ranks nodes, and is not a probability.
pub fn score(faults: impl IntoIterator<Item = Timestamp>, now: Timestamp) -> f64 {
    let ages = faults.into_iter().map(|fault| now.duration_since(fault));
    ages.filter(|age| !age.is_negative())
        .map(|age| 0.5_f64.powf(age.div_duration_f64(HALF_LIFE)))
        .fold(0.0, |score, weight| score + weight)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn score_of(days_ago: &[i64]) -> f64 {
        let now: Timestamp = "2025-06-01T00:00:00Z".parse().unwrap();
        let fault = |days: &i64| now - SignedDuration::from_hours(days * 24);
        score(days_ago.iter().map(fault), now)
    }

    #[test]
    fn a_fault_counts_half_as_much_every_four_weeks() {
        assert_eq!(score_of(&[]), 0.0);
        assert_eq!(score_of(&[0]), 1.0);
        assert_eq!(score_of(&[56, 0, 28]), 1.75);
    }

    #[test]
    fn the_future_is_not_known() {
        assert_eq!(score_of(&[-1, 28]), 0.5);
    }
}
