//! What people ask for: views of one node and of the cluster, and statistics over the saved logs of many.

pub mod check;
pub mod cluster;
pub mod doctor;
pub mod fleet;
pub mod gpu_test;
pub mod job;
pub mod style;
pub mod table;
pub mod views;
