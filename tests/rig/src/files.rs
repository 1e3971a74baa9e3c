//! Writing files that other processes may be reading.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use crate::run;

/// Replaces a file in one step, making its directory if need be.
pub fn write_file(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
    let path = path.as_ref();
    let mut draft = path.as_os_str().to_owned();
    draft.push(".new");
    fs::create_dir_all(path.parent().expect("a file has a directory"))
        .and_then(|()| fs::write(&draft, contents))
        .and_then(|()| fs::rename(&draft, path))
        .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
}

/// Writes an executable `/bin/sh` script. It sets `PATH`, which Slurm's hooks do not get.
pub fn write_script(path: impl AsRef<Path>, body: &str) {
    let source = path.as_ref().with_extension("source");
    write_file(&source, format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{body}\n"));
    install(&source, path.as_ref());
    fs::remove_file(source).expect("the script's source can be removed");
}

/// Copies a program, for any user to run.
///
/// Another process does the writing. If this one did, a child that another test is just starting
/// could inherit the open file, and running the copy would fail with "Text file busy".
pub(crate) fn install(from: &Path, to: &Path) {
    run(Command::new("install").arg("-D").args([from, to])).success();
}

/// Like [`install`], but spares the copy where it can: the programs' debug builds come to 100 MB.
pub(crate) fn link_or_install(from: &Path, to: &Path) {
    let anyone_can_run = fs::metadata(from).is_ok_and(|file| file.mode() & 0o005 == 0o005);
    let link = || {
        fs::create_dir_all(to.parent().expect("a file has a directory"))?;
        fs::hard_link(from, to)
    };
    if !anyone_can_run || link().is_err() {
        install(from, to);
    }
}

/// A file's lines; none if it does not exist yet.
pub(crate) fn lines(path: &Path) -> Vec<String> {
    text(path).lines().map(str::to_owned).collect()
}

/// A file's text; empty if it does not exist yet.
pub(crate) fn text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
