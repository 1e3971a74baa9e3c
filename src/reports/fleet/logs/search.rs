//! Finds the few lines that matter in a block of text, and where each one's message starts.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::context::BOOT_BANNER;
use super::entry::HISTORY_OPENING;
use crate::checks::xid::markers;
use crate::model::DIGEST_MARKER;
use crate::reports::fleet::pattern;

/// Outside a call trace, every line that matters holds one of these or of the two lists below.
const USUAL: [&str; 8] = [
    "NVRM",
    "SXid",
    "nvidia ",
    "nvidia: ",
    BOOT_BANNER,
    DIGEST_MARKER,
    HISTORY_OPENING,
    r#""MESSAGE":["#,
];
const TRACE_OPENERS: [&str; 4] = ["BUG: ", " [#", "INFO: task ", "Unable to handle kernel "];
/// For the kernel's lines that name a device by its address alone.
const DEVICE_ERRORS: [&str; 6] = [
    "Uncorrect",
    "DPC: containment",
    "recover (no error_detected",
    "DMAR: [DMA ",
    "[IO_PAGE_FAULT",
    " event: F_",
];

/// A search for these few plain strings is vectorised. One for all of the markers takes twice as long.
pub static NEEDLES: LazyLock<regex::bytes::Regex> = LazyLock::new(|| needles_and([]));
pub static NEEDLES_IN_A_TRACE: LazyLock<regex::bytes::Regex> =
    LazyLock::new(|| needles_and(markers()));

fn needles_and(more: impl IntoIterator<Item = &'static str>) -> regex::bytes::Regex {
    let needles = USUAL.into_iter().chain(TRACE_OPENERS).chain(DEVICE_ERRORS);
    let needles = needles.chain(more);
    regex::bytes::Regex::new(&needles.map(regex::escape).join("|")).expect("plain strings")
}

/// Where a message that may be about a GPU starts, whatever stands before it.
pub fn start_of_a_gpus_message(line: &str) -> Option<usize> {
    static OPENINGS: LazyLock<Regex> = LazyLock::new(|| {
        let driver = r"NVRM: |NVRM (?-u:\w)+: |nvidia-nvswitch|SXid \(";
        let bus = r"(?:nvidia|pcieport) [0-9a-f]{4,8}:[0-9a-f]{2}:|nvidia: probe of |DMAR: \[DMA ";
        pattern(&format!("{driver}|{bus}|{BOOT_BANNER}"))
    });
    OPENINGS.find(line).map(|opening| opening.start())
}

/// A call trace's lines have no opening in common, so they are known by the kernel's tag or stamp.
pub fn start_of_any_message(line: &str) -> usize {
    static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
        let stamp = r"\[[^\]]*(?:[0-9]{2}:[0-9]{2}|[0-9][.,][0-9]{6})[^\]]*\]:?";
        let tag = r"kernel(?:\[[-0]\])?:|\[kernel\]|klogd:|vmunix:|kernel - - (?:-|\[[^\]]*\])";
        let ends = [
            "[0-9]+,[0-9]+,[0-9]+,[^;]*;".into(),
            format!("(?:.*? )?(?:{tag})(?: kernel:)?"),
            format!(r"(?:[^ ]+ +){{0,5}}?[^ \[]*{stamp}"),
            ".*?T[0-9:]{8},[0-9]{6}[-+][0-9:]+".into(),
        ];
        let caller = r"\[ *[TC][0-9]+\]";
        let folded = r"message repeated [0-9]+ times: \[";
        let more = format!("(?: *(?:{stamp}|{caller}|{folded}))*");
        pattern(&format!("^(?:{}){more} ?", ends.join("|")))
    });
    PREFIX.find(line).map_or(0, |prefix| prefix.end())
}
