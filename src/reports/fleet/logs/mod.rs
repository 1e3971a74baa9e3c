//! From saved logs, in whatever style they were kept, to incidents.
//!
//! Lines are folded into bursts as they are read, so memory follows the number of incidents and not
//! the size of the log.

mod burst;
mod context;
mod copies;
mod entry;
mod incident;
mod journal;
mod judge;
mod months;
mod prefix;
mod reader;
mod stamp;

pub use burst::{Clock, Host, Micros};
pub use copies::drop_stamped_copies;
pub use entry::Entry;
pub use incident::{Line, SavedIncident, saved_incidents};
pub use reader::{LogFile, LogReader, Settings, Tally};
pub use stamp::HALF_A_YEAR;
