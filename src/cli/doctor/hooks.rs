//! Finds the programs that Slurm runs as hooks, and whether they lead to ours.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::model::LiveConfig;
use crate::model::config::Paths;
use crate::policy::doctor::hooks::{Kind, NHC_CONF, Program, Programs, SLOTS, Slot};

const LONGEST_SCRIPT: u64 = 1 << 20;

pub fn observe(live: &LiveConfig, paths: &Paths) -> Programs {
    let programs = |slot: &Slot| {
        let files = live.all(slot.key).flat_map(expand);
        let examine = |path: PathBuf| Program {
            kind: kind_of(&path, slot.program, paths),
            path,
        };
        files.map(examine).collect()
    };
    Programs {
        configured: SLOTS.each_ref().map(programs),
        seen_running: Vec::new(),
    }
}

/// A pattern that matches nothing stands for itself, since Slurm fails on it as on a missing file.
fn expand(pattern: &str) -> Vec<PathBuf> {
    let matches: Vec<_> = glob::glob(pattern)
        .into_iter()
        .flatten()
        .flatten()
        .collect();
    if matches.is_empty() {
        vec![pattern.into()]
    } else {
        matches
    }
}

fn kind_of(path: &Path, program: &str, paths: &Paths) -> Kind {
    let Ok(file) = path.canonicalize() else {
        return Kind::Missing;
    };
    if !fs::metadata(&file).is_ok_and(|file| file.permissions().mode() & 0o111 != 0) {
        return Kind::NotExecutable;
    }
    let is_ours = file.ends_with(program)
        || calls(&file, program)
        || (file.ends_with("nhc") && calls(&paths.on_host(NHC_CONF), program));
    if is_ours { Kind::Ours } else { Kind::Foreign }
}

fn calls(script: &Path, program: &str) -> bool {
    let text = File::open(script).and_then(|file| io::read_to_string(file.take(LONGEST_SCRIPT)));
    let is_a_call = |line: &str| !line.trim_start().starts_with('#') && line.contains(program);
    text.is_ok_and(|text| text.lines().any(is_a_call))
}
