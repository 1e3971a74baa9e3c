//! gpuvet's pure modules alone. The whole library would take several times as long to instrument.

#[path = "../../src/attribution/mod.rs"]
pub mod attribution;
#[path = "../../src/checks/mod.rs"]
pub mod checks;
#[path = "../../src/fleet/mod.rs"]
pub mod fleet;
#[path = "../../src/model/mod.rs"]
pub mod model;
#[path = "../../src/xid/mod.rs"]
pub mod xid;
