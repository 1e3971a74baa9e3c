//! `make install` and `make uninstall`. `make test-packages` tests the packages.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use rig::{Hook, Outcome, built, run, write_file};
use tempfile::TempDir;

use crate::{protected_node, result, show_config};

/// Runs make as `sudo make` would: with the programs built, and with no cargo.
fn make(arguments: &[&str]) -> Outcome {
    let target = TempDir::new().unwrap();
    let release = target.path().join("release");
    fs::create_dir(&release).unwrap();
    let hooks = [Hook::Prolog, Hook::Epilog, Hook::Healthcheck].map(Hook::program);
    for name in ["gpuvet", "gpuvet-step", "libgpuvet.so"]
        .into_iter()
        .chain(hooks)
    {
        symlink(built(name), release.join(name)).unwrap();
    }
    run(Command::new("make")
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("CARGO_TARGET_DIR", target.path())
        .arg("CARGO=no-cargo")
        .args(arguments))
}

fn files_under(root: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(root).into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(walkdir::DirEntry::into_path).collect()
}

#[test]
fn an_edited_configuration_outlasts_reinstalling_and_is_all_that_removal_leaves() {
    let stage = TempDir::with_prefix("a stage ").unwrap();
    let destdir = format!("DESTDIR={}", stage.path().display());
    let read = |path| fs::read_to_string(stage.path().join(path)).unwrap();

    make(&["install", &destdir]).success();
    let hooks = read("usr/local/share/gpuvet/slurm.conf");
    assert!(hooks.contains("\nProlog=/usr/local/sbin/gpuvet-prolog\n"));
    let config = "etc/gpuvet/gpuvet.toml";
    assert_eq!(read(config), include_str!("../../etc/gpuvet.toml"));

    write_file(stage.path().join(config), "mode = 'dry-run'");
    make(&["install", &destdir]).success();
    make(&["uninstall", &destdir]).success();
    assert_eq!(read(config), "mode = 'dry-run'");
    assert_eq!(files_under(stage.path()), [stage.path().join(config)]);
}

#[test]
fn under_any_prefix_the_doctor_prints_the_lines_of_the_installed_snippets() {
    let node = protected_node();
    show_config(&node, &["Prolog = (null)"]);
    node.stub("srun", "echo --help");
    let prefix = node.dir().canonicalize().unwrap().join("opt");
    make(&["install", &format!("PREFIX={}/", prefix.display())]).success();

    let answer = run(Command::new(prefix.join("bin/gpuvet"))
        .env_clear()
        .args(node.command(&["doctor", "--json"]).get_args()))
    .answer();
    for (test, snippet) in [("prolog", "slurm.conf"), ("plugin", "plugstack.conf")] {
        let fix = result(&answer, test)["fix"]["line"].as_str().unwrap();
        let fix = fix.split(" config=").next().unwrap();
        let snippet = fs::read_to_string(prefix.join("share/gpuvet").join(snippet)).unwrap();
        assert!(snippet.lines().any(|line| line == fix), "{fix}\n{snippet}");
    }
}

#[test]
fn every_link_in_the_installed_manual_leads_to_a_file() {
    let prefix = TempDir::new().unwrap();
    make(&["install", &format!("PREFIX={}", prefix.path().display())]).success();
    let mut pages = files_under(prefix.path());
    pages.retain(|file| file.extension() == Some("md".as_ref()));
    assert!(pages.len() > 10);

    for page in pages {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1);
        let targets = targets.filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            let file = page.parent().unwrap().join(target);
            assert!(file.exists(), "{} links to {target}", page.display());
        }
    }
}

#[test]
fn a_prefix_that_slurm_could_not_use_is_refused() {
    let stage = TempDir::new().unwrap();
    let destdir = format!("DESTDIR={}/", stage.path().display());
    for prefix in ["PREFIX=relative", "PREFIX=/with space"] {
        let refusal = make(&["install", prefix, &destdir]);
        assert!(refusal.stderr.contains("absolute path"), "{refusal}");
        assert_ne!(refusal.code, 0);
    }
    assert_eq!(files_under(stage.path()), [] as [PathBuf; 0]);
}
