//! How many spare nodes keep a job running, if nodes fail and are repaired independently.

use serde::Serialize;

/// More than any cluster has.
const MOST_SPARES: u64 = 1_000_000;

/// In hours: a day, four hours, one, 15 minutes and 5.
const FASTER_REPAIRS: [f64; 5] = [24.0, 4.0, 1.0, 15.0 / 60.0, 5.0 / 60.0];

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Question {
    pub nodes: u64,
    /// How long a node stays up, on average.
    pub node_mtbf_hours: f64,
    pub repair_hours: f64,
    /// The share of the time in which `nodes` must be up.
    pub availability: f64,
    /// How long the job pauses to write a checkpoint.
    pub checkpoint_hours: f64,
}

#[derive(Debug, Serialize)]
pub struct Plan {
    #[serde(flatten)]
    pub question: Question,
    pub node_availability: f64,
    #[serde(flatten)]
    pub pool: Pool,
    pub faster_repairs: Vec<FasterRepair>,
    pub hours_between_interruptions: f64,
    pub interruptions_per_day: f64,
    pub checkpoint_interval_hours: f64,
    /// The share of the job's time that goes to checkpoints and to redoing work, at that interval.
    pub time_lost: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Pool {
    pub spares: u64,
    pub availability_reached: f64,
}

#[derive(Debug, Serialize)]
pub struct FasterRepair {
    pub repair_hours: f64,
    #[serde(flatten)]
    pub pool: Pool,
}

#[derive(Debug, thiserror::Error)]
#[error("not even a million spares would do; check --node-mtbf, --repair and --availability")]
pub struct OutOfReach;

impl Question {
    pub fn answer(self) -> Result<Plan, OutOfReach> {
        let with_repair = |repair_hours| {
            let pool = Self {
                repair_hours,
                ..self
            }
            .pool()?;
            Ok(FasterRepair { repair_hours, pool })
        };
        let faster = FASTER_REPAIRS
            .into_iter()
            .filter(|hours| *hours < self.repair_hours);
        // A spare that fails interrupts nothing.
        let between = self.node_mtbf_hours / self.nodes as f64;
        let work = best_interval(self.checkpoint_hours / between);
        Ok(Plan {
            question: self,
            node_availability: 1.0 - self.share_down(),
            pool: self.pool()?,
            faster_repairs: faster.map(with_repair).collect::<Result<_, _>>()?,
            hours_between_interruptions: between,
            interruptions_per_day: 24.0 / between,
            checkpoint_interval_hours: work * between,
            // At the best interval, 1 - x / (e^(x + c) - 1) comes to x itself.
            time_lost: work,
        })
    }

    fn share_down(self) -> f64 {
        self.repair_hours / (self.node_mtbf_hours + self.repair_hours)
    }

    /// With `s` spares, enough nodes are up if at most `s` are passed over as down in picking `nodes`
    /// good ones. So each spare adds one term of the negative binomial distribution.
    fn pool(self) -> Result<Pool, OutOfReach> {
        let (nodes, down) = (self.nodes as f64, self.share_down());
        // For a large job the first terms are too small for a float, but their logarithms are not.
        let mut log_of_term = nodes * (-down).ln_1p();
        let mut availability_reached = 0.0;
        for spares in 0..=MOST_SPARES {
            availability_reached += log_of_term.exp();
            if availability_reached >= self.availability {
                return Ok(Pool {
                    spares,
                    availability_reached: availability_reached.min(1.0),
                });
            }
            log_of_term += (down * (nodes + spares as f64) / (spares + 1) as f64).ln();
        }
        Err(OutOfReach)
    }
}

/// The work between checkpoints that wastes least. It and `checkpoint` are in mean times between
/// interruptions. Work `x` takes `e^(x + c) - 1` on average, which for each unit of work is least
/// where `x + c + ln(1 - x)` is 0. For a short checkpoint that is Young's `sqrt(2c)`.
fn best_interval(checkpoint: f64) -> f64 {
    let (mut low, mut high) = (0.0_f64, 1.0_f64);
    for _ in 0..f64::MANTISSA_DIGITS {
        let middle = low.midpoint(high);
        if middle + checkpoint + (-middle).ln_1p() > 0.0 {
            low = middle;
        } else {
            high = middle;
        }
    }
    low
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{Binomial, DiscreteCDF};

    use super::*;

    fn question(nodes: u64, node_mtbf_hours: f64, repair_hours: f64) -> Question {
        Question {
            nodes,
            node_mtbf_hours,
            repair_hours,
            availability: 0.999,
            checkpoint_hours: 0.1,
        }
    }

    #[test]
    fn the_spares_are_the_fewest_that_the_binomial_tail_allows() {
        for (nodes, mtbf, repair) in [(1, 10.0, 10.0), (152, 312.0, 2.2), (100_000, 2000.0, 48.0)] {
            let pool = question(nodes, mtbf, repair).pool().unwrap();
            let with = |spares| {
                let down = Binomial::new(repair / (mtbf + repair), nodes + spares).unwrap();
                down.cdf(spares)
            };
            assert!(
                with(pool.spares - 1) < 0.999 && 0.999 <= with(pool.spares),
                "{nodes}: {pool:?}"
            );
            assert!((with(pool.spares) - pool.availability_reached).abs() < 1e-6);
        }
    }

    #[test]
    fn an_instant_repair_needs_no_spare_and_an_endless_one_is_out_of_reach() {
        assert_eq!(question(1000, 100.0, 0.0).pool().unwrap().spares, 0);
        assert!(question(1000, 1.0, 1e6).pool().is_err());
    }

    #[test]
    fn no_other_interval_wastes_less() {
        let plan = question(100, 200.0, 1.0).answer().unwrap();
        let lost = |work: f64| 1.0 - work / (2.0 * ((work + 0.1) / 2.0).exp_m1());
        let best = plan.checkpoint_interval_hours;
        assert!((lost(best) - plan.time_lost).abs() < 1e-9);
        assert!(lost(best) < lost(best * 0.99) && lost(best) < lost(best * 1.01));
        assert!((best_interval(1e-6) / 2e-6_f64.sqrt() - 1.0).abs() < 1e-3);
    }
}
