//! What the doctor finds wrong with the machine itself.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rig::{Board, Call, Cluster, Node, code, write_file};

use crate::{DISK, assert_no_problem, only_problem, protected_node, result, shell};

#[test]
fn a_sound_node_is_protected_and_left_untouched() {
    let node = protected_node();
    assert_no_problem(&node);
    let table = node.run(&["doctor"]).success();
    assert!(table.starts_with("n1: protected\n"), "{table}");
    assert!(!node.state_dir().exists());
    assert!(!node.slurm_calls().concat().contains("update"));
}

#[test]
fn a_pause_fails_until_its_fix_is_run() {
    let node = protected_node();
    node.run(&["pause", "--for", "2h"]).success();
    let table = node.run(&["doctor"]).stdout;
    assert!(
        table.starts_with("n1: not protected, 1 failed test\n"),
        "{table}"
    );
    assert!(table.contains("run:  gpuvet pause --end\n"), "{table}");

    let fix = only_problem(&node, "mode", "fail");
    node.run(&fix.split(' ').skip(1).collect::<Vec<_>>())
        .success();
    assert_no_problem(&node);
}

#[test]
fn dry_run_mode_and_disabled_checks_only_warn() {
    let node = protected_node().with_config("mode = 'dry-run'");
    assert_eq!(node.ask(&["doctor"])["verdict"], "dry-run");
    node.configure(&only_problem(&node, "mode", "warn"));
    node.configure("checks.disable = ['xid']");
    assert_eq!(only_problem(&node, "checks", "warn"), "disable = []");
}

#[test]
fn a_mistake_in_the_configuration_is_found_by_its_line() {
    let node = protected_node();
    write_file(node.config(), "\n\nmdoe = 'enforce'\n");
    fs::set_permissions(node.config(), Permissions::from_mode(0o644)).unwrap();
    let fix = only_problem(&node, "config", "fail");
    assert!(
        fix.ends_with(&format!(" +3 {}", node.config().display())),
        "{fix}"
    );
}

#[test]
fn a_match_that_misses_only_by_case_or_domain_warns() {
    let node = protected_node();
    let matching = |hosts: &str| node.configure(&format!("[[nodes]]\n{hosts}\nexpect.gpus = 8"));
    for hosts in ["N[1-4]", "login,n[1-2].example.org"] {
        matching(&format!("match = {hosts:?}"));
        matching(&only_problem(&node, "overrides", "warn"));
        assert_no_problem(&node);
    }
    matching("match = 'N10,n2.example.org'");
    assert_no_problem(&node);
}

#[test]
fn a_host_root_that_holds_no_node_is_named() {
    let node = protected_node();
    node.healthcheck().success();
    node.configure(&format!("paths.host-root = {:?}", node.dir().join("rot")));
    let answer = node.ask(&["doctor"]);
    assert_eq!(result(&answer, "host-root")["status"], "warn");
    assert_eq!(answer["verdict"], "not-protected");
}

#[test]
fn files_that_others_can_write_fail_until_the_fix_is_run() {
    let node = protected_node();
    let (config, state) = (node.config(), node.dir().join("the node's state"));
    fs::create_dir(&state).unwrap();
    node.configure(&format!("paths.state-dir = {state:?}"));

    for (test, path, mode) in [
        ("config", config.as_path(), 0o666),
        ("config", config.parent().unwrap(), 0o777),
        ("state-dir", state.as_path(), 0o777),
    ] {
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        let fix = only_problem(&node, test, "fail");
        let (_, chmod) = fix.split_once("&&").unwrap();
        shell(if Cluster::can_switch_users() {
            &fix
        } else {
            chmod
        });
        assert_no_problem(&node);
    }
}

#[test]
fn a_command_that_could_not_run_is_found_before_it_is_needed() {
    for setting in [
        "drain.command",
        "repair.reset-command",
        "repair.verify-command",
    ] {
        let node = protected_node().with_config("repair.allow = 'reset'");
        let program = node.dir().join("a program");
        node.configure("repair.reset-command = ['/bin/true']");
        node.configure(&format!("{setting} = [{program:?}]"));
        assert!(only_problem(&node, "commands", "warn").contains("command = ["));

        write_file(&program, "#!/bin/sh\n");
        fs::set_permissions(&program, Permissions::from_mode(0o644)).unwrap();
        shell(&only_problem(&node, "commands", "warn"));
        assert_no_problem(&node);

        fs::set_permissions(&program, Permissions::from_mode(0o777)).unwrap();
        assert!(only_problem(&node, "commands", "fail").contains("chmod go-w"));
    }
}

#[test]
fn a_command_that_others_could_change_fails_even_if_only_a_person_would_start_it() {
    let node = protected_node();
    let dir = node.dir().join("scripts");
    let program = dir.join("reset");
    write_file(&program, "#!/bin/sh\n");
    node.configure(&format!("repair.reset-command = [{program:?}]"));
    for (path, mode) in [(&program, 0o666), (&dir, 0o777)] {
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        shell(&only_problem(&node, "commands", "fail"));
        assert_no_problem(&node);
    }
}

#[test]
fn a_state_directory_in_memory_fails() {
    let node = protected_node();
    let dir = node.dir().canonicalize().unwrap();
    let mounts = format!("{DISK}none {} tmpfs rw 0 0\n", dir.display());
    node.write("proc/self/mounts", &mounts);
    assert!(only_problem(&node, "state-dir", "fail").starts_with("state-dir = "));
}

/// Another user is told to run as root instead.
#[track_caller]
fn assert_shut_out(node: &Node, test: &str, fix: &str) {
    if Cluster::can_switch_users() {
        assert!(only_problem(node, test, "fail").starts_with(fix));
    } else {
        assert_eq!(node.run(&["doctor"]).code, 2);
    }
}

#[test]
fn an_unwritable_state_directory_fails() {
    let node = protected_node();
    write_file(node.state_dir(), "a file is in the way");
    assert_shut_out(&node, "state-dir", "state-dir = ");
}

#[test]
fn a_kernel_log_that_is_switched_off_fails() {
    let node = protected_node();
    fs::remove_file(node.root().join("dev/kmsg")).unwrap();
    node.write("proc/sys/kernel/printk_devkmsg", "off\n");
    assert_shut_out(&node, "kernel-log", "printk.devkmsg=");
}

#[test]
fn a_driver_that_logs_no_xids_fails() {
    let node = protected_node();
    node.write("proc/driver/nvidia/params", "RmLogonRC: 0\n");
    assert!(only_problem(&node, "kernel-log", "fail").ends_with("NVreg_RmLogonRC=1"));
}

#[test]
fn a_small_ring_warns_until_its_fix_is_applied() {
    let node = protected_node();
    node.write("proc/cmdline", "log_buf_len=128K");
    node.write("proc/cmdline", &only_problem(&node, "log-ring", "warn"));
    assert_no_problem(&node);
}

#[test]
fn nvml_must_load_and_start() {
    let node = protected_node();
    node.inject(Call::Init.fails(code::DRIVER_NOT_LOADED));
    assert_eq!(only_problem(&node, "nvml", "fail"), "modprobe nvidia");
    fs::remove_file(node.library()).unwrap();
    assert!(only_problem(&node, "nvml", "fail").starts_with("nvml-library = "));
}

#[test]
fn persistence_mode_is_wanted_on_every_gpu() {
    let node = protected_node();
    node.edit(|scenario| scenario.gpus[5].persistence = false);
    assert!(only_problem(&node, "persistence", "warn").contains("nvidia-persistenced"));
    let answer = node.ask(&["doctor"]);
    let message = result(&answer, "persistence")["message"].to_string();
    assert!(message.contains("off for GPU5:"), "{message}");
}

#[test]
fn a_login_node_needs_only_the_plugin() {
    let mut no_gpus = Board::H100.scenario("login");
    no_gpus.gpus.clear();
    let node = Node::named("login", no_gpus);
    node.stub(
        "scontrol",
        r#"[ "$2" = config ] && echo 'SLURM_VERSION = 24.11.5'"#,
    );
    node.stub("srun", "echo --gpuvet");
    let answer = node.ask(&["doctor"]);
    let tests: Vec<_> = answer
        .list("/tests")
        .iter()
        .map(|test| &test["test"])
        .collect();
    assert_eq!(tests, ["config", "slurm", "plugin"]);
    assert_eq!((answer.code, answer.text("/verdict")), (0, "no-gpus"));
}
