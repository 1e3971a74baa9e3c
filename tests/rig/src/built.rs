//! Where cargo left the programs and libraries under test.

use std::env;
use std::path::{self, PathBuf};

use nvml_sim::Simulator;

/// The path of one of gpuvet's programs, or of `libgpuvet.so`.
pub fn built(name: &str) -> PathBuf {
    match env::var_os("GPUVET_BIN") {
        Some(dir) => path::absolute(dir).expect("GPUVET_BIN is empty").join(name),
        None => in_own_profile(name),
    }
}

pub(crate) fn simulated_library() -> PathBuf {
    in_own_profile(Simulator::BUILT_NAME)
}

pub(crate) fn in_own_profile(name: &str) -> PathBuf {
    // Tests and benchmarks run from PROFILE/deps, and examples from PROFILE/examples.
    let mut profile = env::current_exe().expect("the test has a path");
    profile.pop();
    profile.pop();
    // `cargo test` builds libraries in deps/ and does not refresh the copies above it.
    let path = profile
        .join(if name.ends_with(".so") { "deps" } else { "" })
        .join(name);
    assert!(
        path.exists(),
        "{} is not built: run `cargo build --workspace`",
        path.display()
    );
    path
}
