//! The views as people read them.

mod explain;
mod fabric;
mod layout;
mod links;
mod paragraphs;
mod summary;
mod topo;

pub use explain::Explanations;
pub use fabric::Fabric;
pub use links::Links;
pub use summary::{Findings, Summary};
pub use topo::Topology;
