//! Figures with their 95 % confidence intervals.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Gamma};

const TAIL: f64 = 0.025;
/// The normal distribution's quantile for that tail.
const Z: f64 = 1.959_964;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    /// Garwood's exact interval, which assumes that errors come independently.
    pub fn mean_time_between(count: usize, exposure: Option<f64>) -> Option<Self> {
        let (count, exposure) = (count as f64, exposure?);
        let quantile = |shape, p| Some(Gamma::new(shape, 1.0).ok()?.inverse_cdf(p));
        Some(Self {
            value: exposure / count,
            low: exposure / quantile(count + 1.0, 1.0 - TAIL)?,
            high: exposure / quantile(count, TAIL)?,
        })
    }

    /// Wilson's interval, which stays sensible for a handful of trials.
    pub fn share(successes: usize, trials: usize) -> Option<Self> {
        let n = Some(trials as f64).filter(|_| trials > 0)?;
        let value = successes as f64 / n;
        let centre = value + Z * Z / (2.0 * n);
        let margin = Z * (value * (1.0 - value) / n + Z * Z / (4.0 * n * n)).sqrt();
        let bound = |edge: f64| (edge / (1.0 + Z * Z / n)).clamp(0.0, 1.0);
        Some(Self {
            value,
            low: bound(centre - margin),
            high: bound(centre + margin),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn poisson_limits_match_the_tables() {
        for (count, fewest, most) in [
            (1, 0.0253, 5.5716),
            (10, 4.7954, 18.3904),
            (100, 81.364, 121.627),
        ] {
            let estimate = Estimate::mean_time_between(count, Some(1.0)).unwrap();
            assert!((estimate.high * fewest - 1.0).abs() < 1e-3, "{estimate:?}");
            assert!((estimate.low * most - 1.0).abs() < 1e-3, "{estimate:?}");
        }
        assert_eq!(Estimate::mean_time_between(0, Some(1.0)), None);
    }

    #[test]
    fn a_million_errors_have_a_narrow_interval() {
        let estimate = Estimate::mean_time_between(1_000_000, Some(1e6)).unwrap();
        assert!(
            (estimate.high - estimate.low - 0.00392).abs() < 1e-4,
            "{estimate:?}"
        );
    }

    #[test]
    fn wilsons_interval_matches_the_tables() {
        let Estimate { low, high, .. } = Estimate::share(4, 10).unwrap();
        assert!((low - 0.1682).abs() < 1e-4 && (high - 0.6873).abs() < 1e-4);
        assert_eq!(Estimate::share(0, 0), None);
    }
}
