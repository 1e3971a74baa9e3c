//! Boards whose number of NVLinks is fixed, and confirmed by listings from real nodes or by NVIDIA's
//! Fabric Manager guide.
//!
//! Bridge cards are absent because any number of bridges is a valid build. So are boards whose count
//! is known only from a data sheet: they are judged by what they and their siblings show.

/// The GPUs of a baseboard with NVSwitches, which is the largest kind.
pub const FULL_BOARD: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct FixedBoard {
    pub links: usize,
    /// With fewer GPUs than this, the node is a part of a board, or a variant with other wiring.
    pub gpus: usize,
    /// The count is confirmed only for the variant that is attached to a fabric.
    pub needs_fabric: bool,
}

/// By PCI device id. Names mislead: "GH200" contains "H200".
pub fn fixed_board(device_id: u16) -> Option<FixedBoard> {
    let (links, gpus, needs_fabric) = match device_id {
        0x1DB1 | 0x1DB5 => (6, 8, false),  // V100 SXM2
        0x20B0 | 0x20B2 => (12, 8, false), // A100 SXM4
        0x2330 => (18, 4, false),          // H100 SXM
        0x2335 => (18, 8, false),          // H200
        0x2329 | 0x232C => (18, 8, false), // H20
        0x2324 => (8, 8, false),           // H800
        0x2901 | 0x3182 => (18, 8, false), // B200, B300
        0x2941 | 0x31C2 => (18, 4, true),  // GB200, GB300
        _ => return None,
    };
    Some(FixedBoard {
        links,
        gpus,
        needs_fabric,
    })
}

/// GH200, GB200 and GB300, whose GPUs reach the CPU over C2C links.
pub fn has_grace_cpu(device_id: u16) -> bool {
    matches!(device_id, 0x2342 | 0x2348 | 0x2941 | 0x31C2)
}
