//! Commands that show and explain, from this node or from snapshots.

pub mod bundle;
pub mod explain;
mod source;

use super::{Common, Outcome};
use crate::reports::views::fabric::{self, Rack};
use crate::reports::views::show::{Fabric, Links, Topology};
use crate::reports::views::{links, topo};
pub use source::Source;

pub fn links(source: &Source, common: &Common) -> Outcome {
    let verbose = source.verbose;
    source.show(common, links::report, |nodes| Links { nodes, verbose })
}

pub fn topo(source: &Source, common: &Common) -> Outcome {
    let verbose = source.verbose;
    source.show(common, topo::report, |nodes| Topology { nodes, verbose })
}

pub fn fabric(source: &Source, common: &Common) -> Outcome {
    source.show(common, fabric::report, |nodes| Fabric {
        rack: Rack::new(nodes),
        verbose: source.verbose,
    })
}
