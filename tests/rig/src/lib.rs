//! Tests gpuvet from outside, through its programs and its plugin.
//!
//! A [`Node`] is one machine with simulated GPUs, `/proc`, `/sys` and kernel log, and no Slurm
//! behind it. A [`Cluster`] is three of them under a real Slurm. Whatever goes wrong in the rig
//! is a panic, so tests need no error handling.
//!
//! ```no_run
//! use rig::{Board, Job, Node};
//!
//! let node = Node::new(Board::H100);
//! assert_eq!(node.prolog(&Job::new(1)).code, 0);
//! node.xid(3, 79);
//! assert_eq!(node.epilog(&Job::new(1).exit(1)).code, 1);
//! assert_eq!(node.ask(&["job", "1"])["cause"], "hardware");
//! ```
//!
//! | Variable | Effect |
//! |---|---|
//! | `GPUVET_BIN` | The directory of the programs and `libgpuvet.so`, in place of cargo's |
//! | `SLURM_ROOT` | A root from `mkroot.sh`, whose Slurm the clusters run |
//! | `KEEP=1` | Keeps each test's scratch directory, and prints where it is |

mod built;
mod cluster;
mod cuda;
mod files;
mod hook;
mod host;
mod jobs;
mod kernel;
mod node;
mod process;
mod site;
mod wait;

pub use built::built;
pub use cluster::{Cluster, ClusterBuilder};
pub use cuda_sim;
pub use files::{write_file, write_script};
pub use hook::{Hook, Job};
pub use host::Process;
pub use jobs::JobId;
pub use node::Node;
pub use nvml_sim::{self as sim, Board, Call, Effect, Fault, LinkState, Scenario, code};
pub use process::{Answer, Outcome, gpuvet, run, under};
pub use wait::{until, until_some};
