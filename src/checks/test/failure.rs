//! What a failed step of the GPU test means.

use crate::model::{CudaCode, TestFailure, show_duration};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    /// Only hardware does this.
    Hardware,
    /// Hardware does this, and so could a driver's bug or one of ours.
    Suspect,
    /// The node's software or fabric is not ready, which is no GPU's fault.
    SetUp,
    /// The GPU is busy, the test cannot run here, or we have made a mistake.
    Nothing,
}

pub fn meaning(failure: &TestFailure) -> Meaning {
    match failure {
        TestFailure::WrongData(_) => Meaning::Hardware,
        TestFailure::Hung(_) => Meaning::Suspect,
        TestFailure::NoUvmDevice => Meaning::SetUp,
        TestFailure::NoLibrary(_) | TestFailure::CouldNotRun(_) => Meaning::Nothing,
        TestFailure::Cuda { call, code } => match code.0 {
            214 | 220 => Meaning::Hardware,
            226 | 700 | 714..=719 | 999 => Meaning::Suspect,
            100 | 802..=804 | 919 => Meaning::SetUp,
            3 if call == "cuInit" => Meaning::SetUp,
            _ => Meaning::Nothing,
        },
    }
}

/// Whether it counts against a GPU, and so is worth a second try.
pub fn is_a_fault(failure: &TestFailure) -> bool {
    matches!(meaning(failure), Meaning::Hardware | Meaning::Suspect)
}

/// A few words that follow the GPU's name in a drain reason.
pub fn summary(failure: &TestFailure) -> String {
    match (failure, failure.code()) {
        (TestFailure::WrongData(_), _) => "gives wrong data".into(),
        (TestFailure::Hung(_), _) => "hangs".into(),
        (_, Some(CudaCode(code))) => format!("gives CUDA error {code}"),
        (_, None) => "fails".into(),
    }
}

pub fn detail(failure: &TestFailure) -> String {
    match failure {
        TestFailure::Cuda { call, code } => {
            let words = in_words(*code).map(|words| format!(" ({words})"));
            format!("{call} returned {}{}", code.0, words.unwrap_or_default())
        }
        TestFailure::Hung(limit) => format!("no answer in {}", show_duration(*limit)),
        TestFailure::NoUvmDevice => {
            "/dev/nvidia-uvm is missing; is the module nvidia-uvm loaded?".into()
        }
        TestFailure::WrongData(text)
        | TestFailure::NoLibrary(text)
        | TestFailure::CouldNotRun(text) => text.clone(),
    }
}

fn in_words(code: CudaCode) -> Option<&'static str> {
    Some(match code.0 {
        2 => "out of memory",
        3 => "not initialised; is the Fabric Manager running?",
        34 => "the library is the toolkit's stub",
        46 => "the GPU is busy or unavailable",
        47 => "multicast resources are used up",
        100 => "no device",
        214 => "uncorrectable ECC error",
        217 => "no peer access",
        220 => "uncorrectable NVLink error",
        221 => "libnvidia-ptxjitcompiler is missing",
        222 | 223 => "the driver cannot compile PTX",
        226 => "contained error",
        700 => "illegal address",
        719 => "launch failure",
        802 | 919 => "the fabric is not ready; is the Fabric Manager running?",
        803 | 804 => "the CUDA library does not match the kernel module",
        805..=810 => "MPS is in the way",
        _ => return None,
    })
}
