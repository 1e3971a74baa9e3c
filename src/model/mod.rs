//! The plain data that every other module shares. Nothing here touches the world.

mod baseline;
mod digest;
mod event;
mod finding;
mod gpu;
mod hold;
mod hostlist;
mod identity;
mod node_view;
mod policy;
mod reading;
mod record;
mod run;
mod snapshot;
mod state;
mod text;
mod time;
mod tres;

pub use baseline::*;
pub use digest::*;
pub use event::*;
pub use finding::*;
pub use gpu::*;
pub use hold::*;
pub use hostlist::*;
pub use identity::*;
pub use node_view::*;
pub use policy::*;
pub use reading::*;
pub use record::*;
pub use run::*;
pub use snapshot::*;
pub use state::*;
pub use text::*;
pub use time::*;
pub use tres::*;
