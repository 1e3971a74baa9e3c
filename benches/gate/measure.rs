//! Timing whole processes, in turns.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{array, fs};

/// One contender's result in each round.
pub struct Series(Vec<f64>);

impl Series {
    pub fn constant(value: f64) -> Self {
        Self(vec![value])
    }

    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[sorted.len() / 2]
    }

    /// The median of the rounds' own ratios, which a change in the machine's load hardly moves.
    pub fn ratio_to(&self, other: &Self) -> f64 {
        let ratios = self.0.iter().zip(&other.0).map(|(ours, its)| ours / its);
        Self(ratios.collect()).median()
    }
}

/// Each round measures every contender once. A first round warms the caches, and is dropped.
pub fn in_turns<const N: usize>(rounds: usize, mut round: impl FnMut() -> [f64; N]) -> [Series; N] {
    round();
    let results: Vec<[f64; N]> = (0..rounds).map(|_| round()).collect();
    array::from_fn(|contender| Series(results.iter().map(|round| round[contender]).collect()))
}

/// From start to exit. A contender that fails has measured nothing, so that is a panic.
pub fn milliseconds(mut command: Command) -> f64 {
    command.stdin(Stdio::null()).stdout(Stdio::null());
    let start = Instant::now();
    let status = command.status();
    let elapsed = start.elapsed();
    assert!(
        status.as_ref().is_ok_and(|status| status.success()),
        "{command:?}: {status:?}"
    );
    elapsed.as_secs_f64() * 1000.0
}

/// The peak resident size of the largest process. GNU time measures it, because a child of ours
/// would start out with our own.
pub fn peak_mebibytes(command: Command) -> f64 {
    let variables = command.get_envs();
    let mut timed = Command::new("/usr/bin/time");
    timed
        .arg("--format=%M")
        .arg(command.get_program())
        .args(command.get_args())
        .env_clear()
        .envs(variables.filter_map(|(name, value)| Some((name, value?))));
    let outcome = rig::run(&mut timed);
    outcome.success();
    let last_line = outcome.stderr.lines().last().unwrap_or_default();
    last_line.parse::<f64>().expect("a size in KiB") / 1024.0
}

/// The size of the files in a directory.
pub fn mebibytes_in(dir: &Path) -> f64 {
    let files = fs::read_dir(dir).expect("the directory is readable");
    let sizes = files.flatten().flat_map(|file| file.metadata());
    sizes.map(|file| file.len()).sum::<u64>() as f64 / f64::from(1 << 20)
}
