//! From saved logs, in whatever style they were kept, to incidents.
//!
//! Lines are folded into bursts as they are read, so memory follows the number of incidents and not
//! the size of the log.

mod burst;
mod context;
mod copies;
mod entry;
mod file;
mod grouping;
mod headings;
mod incident;
mod judge;
mod messages;
mod months;
mod prefix;
mod pretty;
mod reader;
mod record;
mod search;
mod stamp;
mod storm;
mod tally;

pub use burst::{Clock, Host, Micros};
pub use copies::{Machine, drop_stamped_copies};
pub use entry::Entry;
pub use file::{LogFile, Settings};
pub use incident::{Culprit, Line, SavedIncident, saved_incidents};
pub use prefix::is_a_logs_name;
pub use reader::{LogReader, read_alone};
pub use stamp::HALF_A_YEAR;
