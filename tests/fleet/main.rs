//! `gpuvet scan` and `gpuvet report`, on logs and tables that the tests write.

mod bad_input;
mod cluster;
mod delta;
mod desk;
mod files;
mod hosts;
mod incidents;
mod lemons;
mod machines;
mod page;
mod records;
mod styles;
mod tables;
mod without_an_xid;
