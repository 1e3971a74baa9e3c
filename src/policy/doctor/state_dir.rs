//! Whether a hold can be saved, and would still be there after a reboot.

use std::io;
use std::path::{Path, PathBuf};

use super::test::{Fix, Test, Topic, quoted};

const IN_MEMORY: [&str; 4] = ["tmpfs", "ramfs", "rootfs", "devtmpfs"];
const ON_THE_NETWORK: [&str; 8] = [
    "nfs", "nfs4", "lustre", "gpfs", "beegfs", "ceph", "cifs", "wekafs",
];

#[derive(Default)]
pub struct StateDir {
    pub path: PathBuf,
    pub write_error: Option<io::Error>,
    pub is_exposed: bool,
    /// What is wrong with the state that is there.
    pub damage: Option<String>,
    pub file_system: Option<String>,
}

/// The deepest mount above `path`. Of two at one place, the later hides the earlier.
pub fn file_system_of<'a>(path: &Path, mounts: &'a str) -> Option<&'a str> {
    let mounts = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        Some((fields.next()?.replace(r"\040", " "), fields.next()?))
    });
    let (_, kind) = mounts
        .filter(|(point, _)| path.starts_with(point))
        .max_by_key(|(point, _)| point.len())?;
    Some(kind)
}

pub fn judge(dir: &StateDir, node: &str, config: &Path) -> Test {
    let topic = Topic::StateDir;
    let (name, word) = (dir.path.display(), quoted(&dir.path));
    let move_to = |path: &str| Fix::in_section(config, "paths", format!("state-dir = {path:?}"));
    let elsewhere = || move_to("/DISK/gpuvet/%n");

    if let Some(error) = &dir.write_error {
        let fix = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Fix::run(format!("df -h {word}"))
            }
            _ => elsewhere(),
        };
        let message = format!("cannot write {name}, so a reboot would lose every hold: {error}");
        return Test::fail(topic, message, fix);
    }
    if dir.is_exposed {
        return Test::fail(
            topic,
            format!("another user can write {name}, and so drain this node or end its holds"),
            Fix::run(format!("chown root {word} && chmod 700 {word}")),
        );
    }
    if let Some(damage) = &dir.damage {
        return Test::warn(topic, damage, Fix::run("gpuvet status"));
    }

    let is_this_nodes_own = dir.path.to_string_lossy().contains(node);
    match dir.file_system.as_deref() {
        Some(kind) if IN_MEMORY.contains(&kind) => Test::fail(
            topic,
            format!("{name} is on {kind}, so a reboot loses the holds and the history"),
            elsewhere(),
        ),
        Some("overlay") => Test::warn(
            topic,
            format!("{name} is on an overlay, which a diskless node or a container loses"),
            elsewhere(),
        ),
        Some(kind) if ON_THE_NETWORK.contains(&kind) && !is_this_nodes_own => Test::warn(
            topic,
            format!("{name} is on {kind}, where other nodes may be writing the same files"),
            move_to(&format!("{name}/%n")),
        ),
        Some(kind) => Test::ok(topic, format!("{name} is writable, on {kind}")),
        None => Test::ok(topic, format!("{name} is writable; file system unknown")),
    }
}

#[cfg(test)]
mod tests {
    use super::super::test::Status;
    use super::*;

    #[test]
    fn the_deepest_and_latest_mount_decides() {
        let mounts = "rootfs / rootfs rw 0 0\n/dev/sda / ext4 rw 0 0\nnone /var/lib tmpfs rw 0 0\n\
                      srv:/a /var/lib/my\\040disk nfs4 rw 0 0\n";
        let kind = |path| file_system_of(Path::new(path), mounts);
        assert_eq!(kind("/var/library"), Some("ext4"));
        assert_eq!(kind("/var/lib/gpuvet"), Some("tmpfs"));
        assert_eq!(kind("/var/lib/my disk/n1"), Some("nfs4"));
    }

    #[test]
    fn a_shared_directory_must_carry_the_nodes_name() {
        let on_nfs = |path: &str| {
            let dir = StateDir {
                path: path.into(),
                file_system: Some("nfs4".into()),
                ..StateDir::default()
            };
            judge(&dir, "n1", Path::new("x"))
        };
        assert_eq!(
            on_nfs("/shared").gist(),
            (Status::Warn, r#"state-dir = "/shared/%n""#)
        );
        assert_eq!(on_nfs("/shared/n1").status, Status::Ok);
    }
}
