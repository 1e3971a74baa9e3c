//! Reads one process's folder in `/proc`.

use std::fs;
use std::path::Path;

pub const FIRST_USER_ID: u32 = 1000;

pub struct Stat {
    pub is_a_zombie: bool,
    pub parent: u32,
    /// In clock ticks since the boot.
    pub started: u64,
}

impl Stat {
    pub fn read(dir: &Path) -> Option<Self> {
        const FIELDS_BETWEEN_PARENT_AND_START: usize = 17;
        let stat = text(dir, "stat")?;
        let (_, after_name) = stat.rsplit_once(')')?;
        let mut fields = after_name.split_whitespace();
        Some(Self {
            is_a_zombie: matches!(fields.next()?, "Z" | "X"),
            parent: fields.next()?.parse().ok()?,
            started: fields.nth(FIELDS_BETWEEN_PARENT_AND_START)?.parse().ok()?,
        })
    }
}

/// The real one comes first.
pub fn user_ids(dir: &Path) -> Vec<u32> {
    let status = text(dir, "status").unwrap_or_default();
    let ids = status.lines().find_map(|line| line.strip_prefix("Uid:"));
    let ids = ids.unwrap_or_default().split_whitespace();
    ids.map_while(|id| id.parse().ok()).collect()
}

/// The name of the file that it runs. Only root can read that, and a process that is exiting has none.
pub fn program(dir: &Path) -> Option<String> {
    let file = fs::read_link(dir.join("exe")).ok()?;
    let name = file.file_name()?.to_string_lossy();
    // An upgrade replaces the file under the running process.
    Some(name.trim_end_matches(" (deleted)").to_owned())
}

/// Its path in each hierarchy, from the text of its `cgroup` file.
pub fn cgroups(file: &str) -> impl Iterator<Item = &str> {
    file.lines().filter_map(|line| line.splitn(3, ':').nth(2))
}

/// A process chooses its own name, which need not be UTF-8.
pub fn text(dir: &Path, file: &str) -> Option<String> {
    let bytes = fs::read(dir.join(file)).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim().to_owned())
}

/// In a container, or for a user under `hidepid`, we see ourselves but none of the kernel's threads.
pub fn hides_processes(proc: &Path) -> bool {
    proc.join("self").exists() && text(proc, "2/comm").as_deref() != Some("kthreadd")
}
