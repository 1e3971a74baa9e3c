//! Tells from their paths which files are the logs of one machine.

use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::files::Input;
use crate::reports::fleet::pattern;

/// The names that a machine gives its own logs. `dmesg.gpu017` and `gpu017.log` are not among them.
static USUAL_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let log = "(dmesg|kern|kernel|messages|syslog|journal|journalctl)([_-]+[A-Za-z])?";
    let rotation = r"(\.[0-9]{1,2}|-[0-9]{8,10})?";
    pattern(&format!(
        r"^{log}(\.log|\.txt|\.old)?{rotation}(\.gz|\.xz|\.zst|\.bz2)?$"
    ))
});

/// For each file, its sosreport, or the folder that it shares with its machine's other logs, or itself.
pub fn of(inputs: &[Input]) -> Vec<&Path> {
    let folders = inputs.iter().flat_map(|input| input.path.ancestors());
    let marks = folders.filter(|folder| folder.ends_with("sos_commands"));
    let sosreports: HashSet<&Path> = marks.filter_map(Path::parent).collect();

    let paths = inputs.iter().map(|input| (input, input.path.as_path()));
    let machines = paths.map(|(input, path)| {
        let sosreport = path.ancestors().find(|folder| sosreports.contains(folder));
        let folder = path
            .parent()
            .filter(|_| USUAL_NAME.is_match(&input.file_name()));
        sosreport.or(folder).unwrap_or(path)
    });
    machines.collect()
}
