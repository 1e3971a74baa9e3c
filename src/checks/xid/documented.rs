//! Generates the tables of `docs/reference/xids.md` from the catalog.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::catalog::{SXIDS, XIDS};
use crate::testing::assert_is_current;

fn tables() -> String {
    let xids = XIDS
        .iter()
        .map(|(code, entry)| format!("| {code} | {} | {} |", entry.class, entry.summary))
        .join("\n");
    let mut by_class: BTreeMap<_, Vec<u32>> = BTreeMap::new();
    for (code, entry) in SXIDS.iter() {
        let classes = (entry.class, entry.class_if_non_fatal);
        by_class.entry(classes).or_default().push(*code);
    }
    let sxids = by_class
        .iter()
        .map(|((class, if_non_fatal), codes)| {
            format!("| {class} | {if_non_fatal} | {} |", codes.iter().join(", "))
        })
        .join("\n");
    format!(
        "\n## Xids\n\n| Xid | Class | Meaning |\n|---|---|---|\n{xids}\n\
         \n## SXids\n\n| Class | If printed as non-fatal | SXids |\n|---|---|---|\n{sxids}\n"
    )
}

#[test]
fn the_manual_lists_the_catalog() {
    assert_is_current("docs/reference/xids.md", &tables());
}
