//! What people ask for: views of one node, and statistics over the saved logs of many.

pub mod fleet;
pub mod views;
