//! Raw bindings to the part of Slurm's SPANK interface that gpuvet uses.
//!
//! Nothing is linked: the Slurm program that loads a plugin supplies these functions.
//! `bindings.rs` is bindgen's output, and `check-bindings.sh --update` rewrites it.

#![allow(unsafe_code, non_camel_case_types, non_upper_case_globals)]

#[cfg(not(feature = "regenerate"))]
include!("bindings.rs");
#[cfg(feature = "regenerate")]
include!(concat!(env!("OUT_DIR"), "/bindings.rs"));

/// Zero or a Slurm error number. Written by hand, since the C enum differs between releases.
pub type spank_err_t = std::ffi::c_int;
pub const ESPANK_SUCCESS: spank_err_t = 0;

/// The step id of a job's batch script, from `slurm.h`.
pub const SLURM_BATCH_SCRIPT: u32 = 0xffff_fffb;
/// The step id of the container for processes that Slurm did not launch, from `slurm.h`.
pub const SLURM_EXTERN_CONT: u32 = 0xffff_fffc;
/// The highest id that srun's steps can have, from `slurm.h`.
pub const SLURM_MAX_NORMAL_STEP_ID: u32 = 0xffff_fff0;
