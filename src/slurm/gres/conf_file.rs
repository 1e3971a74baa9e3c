//! Reads slurm.conf and gres.conf as Slurm does: with comments, continued lines and includes.

use std::fs;
use std::path::Path;

use itertools::Itertools;

use crate::model::Hostlist;

/// Deeper than this, a file probably includes itself.
const DEEPEST_INCLUDE: u8 = 8;

#[derive(Default)]
pub struct ConfFile {
    pub lines: Vec<Line>,
    /// It includes a file that could not be read.
    pub has_gaps: bool,
    cluster_name: Option<String>,
}

/// `key=value` pairs.
pub struct Line(String);

impl ConfFile {
    pub fn slurm_conf(path: &Path) -> Self {
        Self::default().with_lines_of(path)
    }

    /// The file beside `slurm_conf`, which `self` was read from.
    pub fn gres_conf(&self, slurm_conf: &Path) -> Self {
        let empty = Self {
            cluster_name: self.cluster_name.clone(),
            ..Self::default()
        };
        empty.with_lines_of(&slurm_conf.with_file_name("gres.conf"))
    }

    fn with_lines_of(mut self, path: &Path) -> Self {
        self.read(path, path, 0);
        self
    }

    fn read(&mut self, path: &Path, outermost: &Path, depth: u8) {
        let Some(bytes) = fs::read(path).ok().filter(|_| depth <= DEEPEST_INCLUDE) else {
            self.has_gaps |= depth > 0;
            return;
        };
        for text in without_comments(&String::from_utf8_lossy(&bytes)).lines() {
            let mut words = text.split_whitespace();
            match (words.next(), words.next()) {
                (Some(word), Some(name)) if word.eq_ignore_ascii_case("include") => {
                    let name = name.replace("%c", self.cluster_name.as_deref().unwrap_or("%c"));
                    // Slurm 22.05 looks beside the including file, and later releases beside slurm.conf.
                    let [newer, older] = [outermost, path].map(|file| file.with_file_name(&name));
                    let included = if newer.exists() { newer } else { older };
                    self.read(&included, outermost, depth + 1);
                }
                (Some(_), _) => self.push(Line::new(text)),
                (None, _) => {}
            }
        }
    }

    fn push(&mut self, line: Line) {
        if self.cluster_name.is_none() {
            self.cluster_name = line.get("ClusterName").map(str::to_lowercase);
        }
        self.lines.push(line);
    }
}

/// Also joins continued lines.
fn without_comments(text: &str) -> String {
    let mut bare = text
        .lines()
        .map(|line| line.split('#').next().unwrap_or_default().trim_end());
    bare.join("\n").replace("\\\n", "")
}

impl Line {
    fn new(text: &str) -> Self {
        Self(text.split('=').map(str::trim).join("="))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let words = self.0.split_ascii_whitespace();
        let mut pairs = words.filter_map(|word| word.split_once('='));
        let (_, value) = pairs.find(|(each, _)| each.eq_ignore_ascii_case(key))?;
        Some(value.trim_matches('"'))
    }

    pub fn says(&self, key: &str, value: &str) -> bool {
        self.get(key)
            .is_some_and(|given| given.eq_ignore_ascii_case(value))
    }

    /// `None` for a line that names no nodes.
    pub fn names(&self, node: &str) -> Option<bool> {
        let list = self.get("NodeName")?.parse::<Hostlist>();
        Some(list.is_ok_and(|list| list.contains(node)))
    }
}
