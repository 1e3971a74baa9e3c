//! Where a view's nodes come from: this one, or any number of snapshots.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, bail};
use serde::Serialize;
use walkdir::{DirEntry, WalkDir};

use crate::cli::output::warn;
use crate::cli::{Common, Exit, Node, Outcome, snapshot};
use crate::model::{Snapshot, counted, printable};
use crate::reports::views::NodeReport;

#[derive(Debug, clap::Args)]
pub struct Source {
    /// Show saved snapshots in place of this node: files, directories of them, or - for standard input
    #[arg(long, value_name = "SNAPSHOT", num_args = 1..)]
    from: Vec<PathBuf>,
    /// Show every node and link by itself, even those that are alike
    #[arg(long, short)]
    pub verbose: bool,
}

impl Source {
    /// Prints the view of every node that can be read. One bad file does not hide a whole rack.
    pub fn show<G, V: Serialize + Display>(
        &self,
        common: &Common,
        report: fn(&Snapshot) -> NodeReport<G>,
        view: impl FnOnce(Vec<NodeReport<G>>) -> V,
    ) -> Outcome {
        let (mut nodes, mut errors) = (Vec::new(), Vec::new());
        if self.from.is_empty() {
            let mut node = this_node(common)?;
            // No view shows them, and they may be slow.
            node.config.checks.site.clear();
            let snapshot = snapshot::take(&node)?;
            nodes.push(report(&snapshot));
        }
        for file in self.from.iter().flat_map(|path| files(path)) {
            match file.and_then(|file| snapshot::load(&file)) {
                Ok(snapshot) => nodes.push(report(&snapshot)),
                Err(error) => errors.push(printable(&format!("{error:#}"))),
            }
        }
        let nodes = latest_of_each(nodes);
        if let ([only], []) = (&nodes[..], &errors[..])
            && let Some(why) = &only.not_read
        {
            bail!(printable(&format!("cannot read {}: {why}", only.node)));
        }
        if let ([], [error]) = (&nodes[..], &errors[..]) {
            bail!("{error}");
        }

        let saw_nothing = nodes.iter().all(|node| node.not_read.is_some());
        if !nodes.is_empty() {
            common.output.show(&view(nodes))?;
        }
        errors.iter().for_each(warn);
        match errors.len() {
            0 if saw_nothing => bail!("no node's GPUs could be read"),
            0 => Ok(Exit::Success),
            count => bail!("{} left out", counted(count, "snapshot")),
        }
    }
}

/// A user may look too. Without the state, all that is lost is what the node showed before.
fn this_node(common: &Common) -> anyhow::Result<Node> {
    if rustix::process::geteuid().is_root() {
        return common.node();
    }
    Ok(Node::open(
        common.options.node(),
        common.options.load_if_permitted()?,
    ))
}

/// The path itself, or every file below it but hidden ones.
fn files(path: &Path) -> Vec<anyhow::Result<PathBuf>> {
    if !path.is_dir() {
        return vec![Ok(path.to_owned())];
    }
    let is_visible = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name();
    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(is_visible) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => files.push(Ok(entry.into_path())),
            Ok(_) => {}
            Err(error) => files.push(Err(anyhow!("{error}"))),
        }
    }
    if files.is_empty() {
        files.push(Err(anyhow!("{} holds no snapshot", path.display())));
    }
    files
}

/// In order of name, with `gpu9` before `gpu10`.
fn latest_of_each<G>(mut nodes: Vec<NodeReport<G>>) -> Vec<NodeReport<G>> {
    nodes.sort_by_key(|node| node.taken);
    let mut latest = BTreeMap::new();
    for node in nodes {
        let name = node.node.clone();
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        if let Some(older) = latest.insert((stem.to_owned(), name.len(), name), node) {
            warn(format_args!(
                "{} has a later snapshot than that of {:.0}, and only the latest is shown",
                printable(&older.node),
                older.taken
            ));
        }
    }
    latest.into_values().collect()
}
