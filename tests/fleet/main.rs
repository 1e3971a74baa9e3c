//! `gpuvet scan`, `report` and `spares`, on logs and tables that the tests write.

mod at_risk;
mod bad_input;
mod cluster;
mod delta;
mod desk;
mod files;
mod hangs;
mod hosts;
mod incidents;
mod lemons;
mod machines;
mod page;
mod previous;
mod records;
mod spares;
mod styles;
mod tables;
mod vendor;
mod wide_jobs;
mod without_an_xid;
