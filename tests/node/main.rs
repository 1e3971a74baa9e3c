//! One node with simulated GPUs and no Slurm: the checks, attribution and the configuration.

mod support;

// What each check finds, and what it must not.
mod condition;
mod drain_on;
mod fabric;
mod fabric_manager;
mod gpu_test;
mod gpus;
mod memory;
mod nvlink;
mod processes;
mod settings;
mod site_checks;
mod without_an_xid;
mod xids;

mod field_states;

// What the programs do with a finding.
mod dry_run;
mod hooks;
mod site;
mod step_report;

// Whose fault it was.
mod allocations;
mod lost_evidence;
mod verdicts;

mod bad_input;
mod full_disks;
mod nvml_failures;
