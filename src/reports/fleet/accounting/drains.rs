//! The times that nodes were out of service, from `sacctmgr show event`.

use jiff::Timestamp;

use super::{BadRow, Cells, Column, Dates};
use crate::model::{PciAddress, Signal};
use crate::policy::reason::PREFIX;
use crate::reports::fleet::NodeName;

pub const DRAIN_COLUMNS: [Column; 4] = [
    Column::required(&["NodeName", "Node"]),
    Column::required(&["TimeStart", "Start"]),
    Column::required(&["TimeEnd", "End"]),
    Column::required(&["Reason"]),
];

/// A reason with one of these in it is about GPUs, whether gpuvet or a person wrote it.
const GPU_WORDS: [&str; 6] = ["gpu", "xid", "nvidia", "nvlink", "nvswitch", "dcgm"];

#[derive(Clone, Debug, PartialEq)]
pub struct DrainEvent {
    pub node: NodeName,
    pub start: Timestamp,
    /// `None` if the node is still out.
    pub end: Option<Timestamp>,
    pub reason: String,
    /// The Xid or SXid, and the GPU, where the reason names them.
    pub code: Option<u32>,
    pub pci: Option<PciAddress>,
}

impl DrainEvent {
    /// A leftover process, a setting or a site check takes a node out, but is no fault of its GPUs.
    pub fn is_for_a_fault(&self) -> bool {
        let ours = self.reason.strip_prefix(PREFIX);
        !ours.is_some_and(Signal::heads_one_of_readiness)
    }

    /// `None` for an event of the whole cluster, or with a reason that has nothing to do with GPUs.
    pub fn parse(cells: &Cells<4>, dates: &mut Dates) -> Result<Option<Self>, BadRow> {
        let [node, start, end, written] = cells;
        let (start, end) = (dates.read_if_any(start), dates.read_if_any(end));
        let (start, end) = (start?, end?);

        let reason = written.to_lowercase();
        let ends_a_word = |c: char| c.is_whitespace() || ",()".contains(c);
        let words: Vec<&str> = reason.split(ends_a_word).collect();
        let numbered = words
            .windows(2)
            .find(|pair| matches!(pair[0], "xid" | "sxid"));
        let names_a_switch = words.contains(&"nvswitch");
        let pci = words.iter().find_map(|word| {
            word.parse()
                .ok()
                .filter(|_| word.len() >= "0000:4c:00".len())
        });
        let is_about_gpus = GPU_WORDS.iter().any(|word| reason.contains(word));
        Ok(start
            .filter(|_| is_about_gpus && !node.is_empty())
            .map(|start| Self {
                node: NodeName::of(node),
                start,
                end,
                reason: written.to_string(),
                code: numbered.and_then(|pair| pair[1].parse().ok()),
                pci: pci.filter(|_| !names_a_switch),
            }))
    }
}
