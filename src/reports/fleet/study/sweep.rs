//! Finds the errors that came on a job's nodes while it ran, without spelling out its list of nodes.

use std::collections::HashMap;
use std::ops::Range;

use compact_str::CompactString;

use super::errors::Error;
use crate::reports::fleet::NodeName;
use crate::reports::fleet::accounting::Job;

/// Jobs must come in order of start, so that errors which are over can be left behind.
pub struct Sweep<'a> {
    errors: &'a [Error],
    /// The nodes that have errors, by shape and then by name, so that a hostlist's range lies together.
    nodes: Vec<&'a NodeName>,
    /// Places in `nodes`.
    shapes: HashMap<CompactString, Range<usize>>,
    /// For each node, the places of the errors that a later job may still meet.
    ahead: Vec<Range<usize>>,
    /// For each node, the second in which the first of those began. Most nodes need no closer look.
    quiet_until: Vec<i64>,
}

impl<'a> Sweep<'a> {
    /// `errors` must be in order of node, and then of time.
    pub fn over(errors: &'a [Error]) -> Self {
        let (mut by_node, mut start) = (Vec::new(), 0);
        for own in errors.chunk_by(|a, b| a.node == b.node) {
            by_node.push((&own[0].node, start..start + own.len()));
            start += own.len();
        }
        by_node.sort_by_cached_key(|(node, _)| (shape(node), *node));
        let (nodes, ahead): (Vec<_>, Vec<_>) = by_node.into_iter().unzip();

        let mut shapes = HashMap::new();
        for (place, node) in nodes.iter().enumerate() {
            shapes.entry(shape(node)).or_insert(place..place).end = place + 1;
        }
        Self {
            errors,
            shapes,
            ahead,
            quiet_until: vec![i64::MIN; nodes.len()],
            nodes,
        }
    }

    /// Returns places in `errors`.
    pub fn errors_during(&mut self, job: &Job) -> Vec<usize> {
        let errors = self.errors;
        let is_over = |place: usize| errors[place].last < job.start;
        // Accounting drops fractions of a second, so an error in a job's last second seems to follow it.
        let began = |place: usize| errors[place].first.as_second();
        let end = job.end.map_or(i64::MAX, |end| end.as_second());

        let mut met = Vec::new();
        job.nodes.for_each_range(|first, last| {
            let nodes = self.between(&NodeName::of(first), &NodeName::of(last));
            for (quiet_until, node) in self.quiet_until[nodes.clone()].iter_mut().zip(nodes) {
                if end < *quiet_until {
                    continue;
                }
                let ahead = &mut self.ahead[node];
                ahead.start += ahead.clone().take_while(|place| is_over(*place)).count();
                *quiet_until = ahead.clone().next().map_or(i64::MAX, began);
                let begun = ahead.clone().take_while(|place| began(*place) <= end);
                met.extend(begun.filter(|place| !is_over(*place)));
            }
        });
        met
    }

    /// Places in `nodes`.
    fn between(&self, first: &NodeName, last: &NodeName) -> Range<usize> {
        let alike = self.shapes.get(&shape(first)).cloned().unwrap_or_default();
        let start = alike.start + self.nodes[alike.clone()].partition_point(|node| *node < first);
        start..start + self.nodes[start..alike.end].partition_point(|node| *node <= last)
    }
}

/// `gpu000` for `gpu017`.
fn shape(node: &NodeName) -> CompactString {
    let blank = |letter: char| if letter.is_ascii_digit() { '0' } else { letter };
    node.chars().map(blank).collect()
}
