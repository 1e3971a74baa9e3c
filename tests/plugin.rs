//! The plugin as a file that Slurm loads: its symbols, and its conduct in a stand-in host.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

/// Cargo builds the library beside the test programs.
fn plugin() -> PathBuf {
    env::current_exe().unwrap().with_file_name("libgpuvet.so")
}

/// A cross build names its compiler in this variable.
fn c_compiler() -> String {
    env::var(format!("CC_{}_unknown_linux_gnu", env::consts::ARCH)).unwrap_or("cc".into())
}

#[derive(Debug)]
struct Printed {
    stdout: String,
    stderr: String,
}

fn run(command: &mut Command) -> Printed {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let printed = Printed {
        stdout: String::from_utf8_lossy(&output.stdout).into(),
        stderr: String::from_utf8_lossy(&output.stderr).into(),
    };
    assert!(output.status.success(), "{command:?}: {printed:?}");
    printed
}

/// The dynamic symbols whose `nm` type letter passes the filter, sorted.
fn symbols(wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let listing = run(Command::new("nm")
        .args(["--dynamic", "--portability"])
        .arg(plugin()))
    .stdout;
    let mut names: Vec<String> = listing
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter(|(_, details)| wanted(&details[..1]))
        .map(|(name, _)| name.into())
        .collect();
    names.sort();
    names
}

struct Host {
    directory: TempDir,
}

impl Host {
    fn with_slurm_api(version: Option<u32>) -> Self {
        let directory = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        run(Command::new(c_compiler())
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/plugin/host.c"))
            .args(version.map(|version| format!("-DAPI={version}")))
            .args(["-rdynamic", "-ldl", "-o"])
            .arg(directory.path().join("host")));
        Self { directory }
    }

    fn command(&self) -> Command {
        let mut command = Command::new(self.directory.path().join("host"));
        command.arg(plugin());
        command
    }

    fn identity(&self) -> String {
        run(&mut self.command()).stdout.trim_end().into()
    }

    /// The lines that the user sees when `script` is the helper.
    fn step(&self, script: &str) -> Vec<String> {
        let (source, helper) = (
            self.directory.path().join("script"),
            self.directory.path().join("helper"),
        );
        fs::write(&source, format!("#!/bin/bash\n{script}\n")).unwrap();
        // A file that this process wrote can still be open in another test's fork, and so not run.
        run(Command::new("install").args([&source, &helper]));

        let printed = run(self
            .command()
            .arg(format!("gpuvet={}", helper.display()))
            .arg("config=/etc/site.toml")
            .envs([
                ("SLURM_CONF", "/etc/slurm.conf"),
                ("SLURMD_NODENAME", "n1"),
                ("OTHER", "x"),
            ]));
        printed.stdout.lines().skip(1).map(String::from).collect()
    }
}

fn supported_host() -> Host {
    Host::with_slurm_api(Some(38))
}

#[test]
fn it_exports_its_identity_and_six_hooks() {
    let expected = [
        "plugin_name",
        "plugin_type",
        "plugin_version",
        "slurm_spank_init",
        "slurm_spank_init_post_opt",
        "slurm_spank_local_user_init",
        "slurm_spank_task_exit",
        "slurm_spank_task_init",
        "slurm_spank_user_init",
    ];
    assert_eq!(symbols(|kind| !matches!(kind, "U" | "w")), expected);
}

/// One import that a release lacks would stop the whole file from loading there.
#[test]
fn it_imports_only_what_every_supported_slurm_has() {
    let mut imports = symbols(|kind| kind == "U");
    imports.retain(|name| !name.contains("@GLIBC_") && !name.contains("@GCC_"));
    let expected = [
        "slurm_error",
        "slurm_info",
        "slurm_spank_log",
        "spank_context",
        "spank_get_item",
        "spank_getenv",
        "spank_job_control_setenv",
        "spank_option_register",
    ];
    assert_eq!(imports, expected);
}

#[test]
fn it_is_never_unloaded_and_needs_no_slurm_or_nvidia_library() {
    let section = run(Command::new("readelf").arg("--dynamic").arg(plugin())).stdout;
    assert!(section.contains("NODELETE"), "{section}");
    assert!(
        !section.contains("libslurm") && !section.contains("libnvidia"),
        "{section}"
    );
}

#[test]
fn it_takes_the_version_of_the_slurm_that_loads_it() {
    for (api, release) in [(38, "22.05"), (42, "24.11"), (45, "26.05")] {
        assert_eq!(
            Host::with_slurm_api(Some(api)).identity(),
            format!("spank/gpuvet {release}")
        );
    }
}

#[test]
fn it_claims_no_version_in_an_older_a_newer_or_no_slurm() {
    for api in [Some(37), Some(46), None] {
        assert_eq!(Host::with_slurm_api(api).identity(), "spank/gpuvet 0.00");
    }
}

#[test]
fn the_user_hears_the_helper_at_the_start_and_the_end() {
    assert_eq!(
        supported_host().step(r#"echo noise; echo "gpuvet: %s%n $*""#),
        [
            "gpuvet: %s%n step start --job 42 --step 0 --config /etc/site.toml",
            "gpuvet: %s%n step end --job 42 --step 0 --last --config /etc/site.toml",
        ]
    );
}

#[test]
fn the_helper_inherits_nothing_but_two_variables() {
    let script = r#"
        [ "$2" = start ] || exit 0
        tr '\0' '\n' </proc/$$/environ | sed 's/^/gpuvet: /'
        grep ^SigBlk /proc/self/status | sed 's/^/gpuvet: /'
        echo "gpuvet: ignored [$(trap -p HUP)]"
        echo "gpuvet: umask $(umask)"
        echo "gpuvet: descriptors" $(readlink /proc/$$/fd/{0,2,9})
    "#;
    assert_eq!(
        supported_host().step(script),
        [
            "gpuvet: SLURM_CONF=/etc/slurm.conf",
            "gpuvet: SLURMD_NODENAME=n1",
            "gpuvet: SigBlk:\t0000000000000000",
            "gpuvet: ignored []",
            "gpuvet: umask 0022",
            "gpuvet: descriptors /dev/null /dev/null",
        ]
    );
}

#[test]
fn a_helper_that_hung_is_not_called_again() {
    assert_eq!(
        supported_host().step("echo gpuvet: $2; sleep 600"),
        ["gpuvet: start"]
    );
}

#[test]
fn a_missing_helper_is_logged_and_fails_no_hook() {
    let printed = run(supported_host().command().arg("gpuvet=/nonexistent"));
    assert_eq!(printed.stdout, "spank/gpuvet 22.05\n");
    assert!(
        printed
            .stderr
            .contains("job 42: /nonexistent could not be run"),
        "{printed:?}"
    );
}
