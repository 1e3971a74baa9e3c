//! Finds the errors that came on a job's nodes while it ran.

use std::collections::HashMap;
use std::ops::Range;

use super::errors::Error;
use crate::model::Hostlist;
use crate::reports::fleet::NodeName;
use crate::reports::fleet::accounting::Job;

/// A list of fewer nodes is quicker to expand again than to remember.
const WIDE: usize = 32;
const MOST_LISTS_REMEMBERED: usize = 4096;

/// Jobs must come in order of start, so that errors which are over can be left behind.
pub struct Sweep<'a> {
    errors: &'a [Error],
    /// For each node that has errors, the places of those that a later job may still meet.
    ahead: Vec<Range<usize>>,
    /// Places in `ahead`.
    nodes: HashMap<NodeName, usize>,
    wide_lists: HashMap<&'a Hostlist, Vec<usize>>,
}

impl<'a> Sweep<'a> {
    /// `errors` must be in order of node, and then of time.
    pub fn over(errors: &'a [Error]) -> Self {
        let (mut ahead, mut nodes) = (Vec::new(), HashMap::new());
        let mut start = 0;
        for own in errors.chunk_by(|a, b| a.node == b.node) {
            nodes.insert(own[0].node.clone(), ahead.len());
            ahead.push(start..start + own.len());
            start += own.len();
        }
        Self {
            errors,
            ahead,
            nodes,
            wide_lists: HashMap::new(),
        }
    }

    /// Returns places in `errors`.
    pub fn errors_during(&mut self, job: &'a Job) -> Vec<usize> {
        let errors = self.errors;
        let is_over = |place: usize| errors[place].last < job.start;
        // Accounting drops fractions of a second, so an error in a job's last second seems to follow it.
        let end = job.end.map_or(i64::MAX, |end| end.as_second());
        let has_begun = |place: &usize| errors[*place].first.as_second() <= end;

        let mut met = Vec::new();
        for node in self.nodes_in(&job.nodes) {
            let ahead = &mut self.ahead[node];
            ahead.start += ahead.clone().take_while(|place| is_over(*place)).count();
            let begun = ahead.clone().take_while(has_begun);
            met.extend(begun.filter(|place| !is_over(*place)));
        }
        met
    }

    /// Those that have errors.
    fn nodes_in(&mut self, list: &'a Hostlist) -> Vec<usize> {
        if let Some(nodes) = self.wide_lists.get(list) {
            return nodes.clone();
        }
        let (mut names, mut nodes) = (0, Vec::new());
        list.for_each_name(|name| {
            names += 1;
            nodes.extend(self.nodes.get(&NodeName::of(name)));
        });
        if names >= WIDE {
            if self.wide_lists.len() == MOST_LISTS_REMEMBERED {
                self.wide_lists.clear();
            }
            self.wide_lists.insert(list, nodes.clone());
        }
        nodes
    }
}
