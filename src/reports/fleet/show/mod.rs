//! A study as people read it: figures, tables, charts, and the page that holds them all.

pub mod caveats;
mod charts;
mod comparison;
pub mod figures;
mod numbers;
mod page;
pub mod sections;
pub mod spares;
mod table;

pub use page::page;
pub use table::{Table, write_columns};
