//! A directory of many nodes' snapshots.

use std::path::{Path, PathBuf};

use rig::{Answer, Board, Node, Outcome, Scenario, gpuvet, run, write_file};
use tempfile::TempDir;

pub struct Rack(TempDir);

impl Rack {
    /// Healthy nodes called `n1` and on.
    pub fn of(count: usize, board: Board) -> Self {
        let rack = Self(TempDir::new().unwrap());
        for number in 1..=count {
            rack.add(&format!("n{number}"), board, |_| {});
        }
        rack
    }

    pub fn add(&self, name: &str, board: Board, change: impl FnOnce(&mut Scenario)) {
        let node = Node::named(name, board.scenario(name));
        node.edit(change);
        self.write(&format!("{name}.json"), node.run(&["snapshot"]).success());
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir().join(name);
        write_file(&path, contents.as_ref());
        path
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        run(gpuvet(args).arg("--from").arg(self.dir()))
    }

    pub fn ask(&self, view: &str) -> Answer {
        self.run(&[view, "--json"]).answer()
    }
}
