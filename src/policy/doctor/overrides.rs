//! A `[[nodes]]` entry that was probably meant for this node, and does not apply to it.

use std::path::Path;

use super::test::{Fix, Test, Topic};
use crate::model::Hostlist;

pub fn judge(unmatched: &[Hostlist], node: &str, config: &Path) -> Option<Test> {
    let mut names = unmatched.iter().flat_map(Hostlist::expand);
    let name = names.find(|name| differ_only_by_case_or_domain(name, node))?;
    Some(Test::warn(
        Topic::Overrides,
        format!("a `match` names {name}, which does not apply, since Slurm calls this node {node}"),
        Fix::put(
            format_args!("{}, under that [[nodes]]", config.display()),
            format!("match = {node:?}"),
        ),
    ))
}

/// Names in two different domains are two nodes.
fn differ_only_by_case_or_domain(left: &str, right: &str) -> bool {
    let mut labels = left.split('.').zip(right.split('.'));
    labels.all(|(left, right)| left.eq_ignore_ascii_case(right))
}
