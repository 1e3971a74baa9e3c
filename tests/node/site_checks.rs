//! The `site` check, and the two examples in `etc/`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rig::{Board, Job, Node, gpuvet, run, until, write_file};

use crate::support::{assert_contains, assert_finds, assert_healthy, familiar, verdict};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/etc");

/// Adds a check that runs this shell text in the node's directory, or replaces its text.
fn check(node: &Node, name: &str, body: &str) -> PathBuf {
    let path = node.script(name, &format!("cd {:?}; {body}", node.dir()));
    set_command(node, name, &path);
    path
}

fn set_command(node: &Node, name: &str, path: &Path) {
    node.configure(&format!("checks.site.{name}.command = [{path:?}]"));
}

fn why_not(node: &Node) -> Vec<String> {
    let answer = assert_healthy(node);
    let skipped = answer.list("/not_checked").iter();
    let site = skipped.filter(|skipped| skipped["check"] == "site");
    site.map(|it| it["why"].as_str().unwrap().into()).collect()
}

#[test]
fn each_check_has_its_own_hold_which_only_its_own_verdict_ends() {
    let node = familiar(Board::T4);
    let epilog = node.run_job(&Job::new(1).exit(1), || {
        check(
            &node,
            "ib",
            r"printf '\nport 1 is \033DOWN | up=7\nmore\n'; exit 2",
        );
        check(&node, "nfs", "echo stale >&2; exit 2");
    });
    assert_contains(
        &epilog.stderr,
        r"gpuvet: site ib: port 1 is \u{1b}DOWN, needs service, inferred",
    );
    assert_eq!(verdict(&node, 1), "none");
    assert_finds(&node, &["node site: service"; 2]);

    check(&node, "ib", "true");
    check(&node, "nfs", "exit 3");
    assert_contains(&node.prolog(&Job::new(2)).stderr, "site nfs: stale");
    check(&node, "nfs", "echo slow; exit 1");
    node.prolog(&Job::new(3)).success();
    assert_finds(&node, &["node site: warning"]);
    node.configure("checks.drain-on = ['site']");
    assert_finds(&node, &["node site: service"]);
}

#[test]
fn when_chooses_the_hooks_but_the_health_check_can_always_end_a_hold() {
    let node = familiar(Board::T4).with_config("checks.site.ib.when = ['prolog']");
    let runs = || fs::read(node.dir().join("runs")).unwrap().len();
    check(&node, "ib", "echo >>runs; [ ! -e down ] || exit 2");
    node.run_job(&Job::new(1), || drop(node.healthcheck()));
    assert_eq!(runs(), 1);

    for job in 2..=4 {
        write_file(node.dir().join("down"), "");
        assert_eq!(node.prolog(&Job::new(job)).code, 1);
        fs::remove_file(node.dir().join("down")).unwrap();
        node.healthcheck().success();
        assert_eq!(node.ask(&["status"])["held"], false);
    }

    write_file(node.dir().join("down"), "");
    assert_eq!(node.prolog(&Job::new(5)).code, 1);
    node.configure("checks.site.ib.when = []");
    node.prolog(&Job::new(6)).success();
}

#[test]
fn a_warning_is_recorded_once_and_is_in_the_metrics_and_in_a_snapshot() {
    let node = familiar(Board::T4);
    let (metrics, snapshot) = (node.dir().join("gpuvet.prom"), node.dir().join("saved"));
    node.configure(&format!(
        "paths.metrics-file = {metrics:?}\nchecks.site.ib.when = ['prolog']"
    ));
    check(&node, "ib", "echo slow; exit 1");
    for job in [1, 2] {
        node.run_job(&Job::new(job), || {}).success();
    }
    assert_eq!(node.ask(&["history"]).list("/entries").len(), 1);
    assert_contains(
        &fs::read_to_string(metrics).unwrap(),
        r#"gpuvet_warning{check="site",gpu=""} 1"#,
    );
    write_file(&snapshot, node.run(&["snapshot"]).success());
    let replayed = run(gpuvet(&["check", "--json", "--from"]).arg(snapshot)).answer();
    assert_eq!(replayed["findings"][0]["message"], "ib: slow");
}

#[test]
fn they_run_side_by_side_and_beside_the_probe_and_never_without_a_gpu() {
    let node = familiar(Board::T4);
    let meet = |ours, theirs| {
        let probed = format!("[ $(wc -c <nvml-inits) -gt {} ]", node.probes());
        let body = format!("touch {ours}; until [ -e {theirs} ] && {probed}; do sleep 0.05; done");
        node.configure(&format!("checks.site.{ours}-check.timeout = '1m'"));
        check(&node, &format!("{ours}-check"), &body);
    };
    meet("a", "b");
    meet("b", "a");
    assert_eq!(why_not(&node), [""; 0]);

    let login = Node::new(Board::NoGpu);
    check(&login, "ib", "touch ran; exit 2");
    assert!(login.prolog(&Job::new(1)).is_silent_success());
    assert!(!login.dir().join("ran").exists());
}

#[test]
fn a_slow_pass_does_not_end_the_hold_that_a_later_run_has_raised() {
    let node = familiar(Board::T4).with_config("checks.site.ib.timeout = '2m'");
    let body = "mkdir first || exit 2; until [ -e go ]; do sleep 0.05; done";
    check(&node, "ib", body);
    std::thread::scope(|scope| {
        let slow = scope.spawn(|| node.prolog(&Job::new(1)));
        until("the first has begun", || node.dir().join("first").exists());
        node.healthcheck().success();
        write_file(node.dir().join("go"), "");
        assert_eq!(slow.join().unwrap().code, 1);
    });
}

#[test]
fn any_other_ending_is_not_checked_and_nothing_is_left_running() {
    let node = familiar(Board::T4);
    check(&node, "a", "echo no such tool; exit 127");
    check(&node, "b", "kill -SEGV $$");
    check(&node, "c", "yes");
    check(&node, "d", "sleep 600 & echo $! >child");
    set_command(&node, "e", Path::new("/no/such/program"));
    node.configure("checks.site.c.timeout = '500ms'");
    let why = why_not(&node);
    assert_eq!(
        why[..3],
        [
            "a exited 127: no such tool",
            "b died of signal 11",
            "c did not finish in 500ms"
        ]
    );
    assert_contains(&why[3], "e could not start");

    let child = fs::read_to_string(node.dir().join("child")).unwrap();
    until("its child has gone", || {
        let stat = fs::read_to_string(format!("/proc/{}/stat", child.trim()));
        stat.unwrap_or(") Z ".into()).contains(") Z ")
    });
}

#[test]
fn a_long_message_is_cut_and_a_changing_one_keeps_its_reason() {
    let node = familiar(Board::T4);
    check(
        &node,
        "ib",
        "head -c 1000000 /dev/zero | tr '\\0' x; exit 2",
    );
    let first = node.prolog(&Job::new(1)).stderr;
    let reason = first.lines().last().unwrap();
    assert!(reason.len() < 250, "{reason}");

    check(&node, "ib", "echo 7 errors; exit 2");
    let answer = assert_finds(&node, &["node site: service"]);
    assert_eq!(answer["reason"], reason);
    assert_contains(answer.text("/findings/0/message"), "now ib: 7 errors");
}

#[test]
fn a_program_that_another_user_could_replace_is_refused() {
    let node = familiar(Board::T4);
    let chmod =
        |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    let is_refused = || why_not(&node).concat().contains("another user can write");
    let program = check(&node, "ib", "true");
    chmod(&program, 0o775);
    assert!(is_refused());
    chmod(&program, 0o755);

    // The link in the middle is the weak one.
    let (folder, link) = (node.dir().join("shared"), node.dir().join("link"));
    fs::create_dir(&folder).unwrap();
    symlink("../ib", folder.join("hop")).unwrap();
    symlink("shared/hop", &link).unwrap();
    set_command(&node, "ib", &link);
    chmod(&folder, 0o777);
    assert!(is_refused());
    chmod(&folder, 0o1777);
    assert_eq!(why_not(&node), [""; 0]);
}

/// What `gpuvet check` says of an example, run with one variable set.
fn example(node: &Node, variable: &str, script: &str, arguments: &[&str]) -> String {
    let script = format!("{EXAMPLES}/{script}");
    let command = [&["/usr/bin/env", variable, &script], arguments].concat();
    node.configure(&format!("checks.site.it.command = {command:?}"));
    let answer = node.ask(&["check"]);
    let mut skipped = answer.list("/not_checked").iter();
    assert!(skipped.all(|it| it["check"] != "site"), "{answer}");
    let message = answer["findings"][0]["message"].as_str();
    format!("{} {}", answer.text("/verdict"), message.unwrap_or("-"))
}

#[test]
fn the_infiniband_example_drains_for_a_port_that_is_down_and_warns_of_a_slow_one() {
    let node = familiar(Board::T4);
    for (port, state, rate) in [
        ("mlx5_0/ports/1", "4: ACTIVE", "400 Gb/sec (4X NDR)"),
        ("mlx5_0/ports/2", "1: DOWN", "10 Gb/sec (4X SDR)"),
        ("mlx5_1/ports/1", "4: ACTIVE", "2.5 Gb/sec (1X SDR)"),
    ] {
        for (file, text) in [("state", state), ("rate", rate)] {
            let path = format!("sys/class/infiniband/{port}/{file}");
            node.write(&path, &format!("{text}\n"));
        }
    }
    let sysfs = format!("SYSFS={}/sys", node.root().display());
    for (ports, said) in [
        (["mlx5_0", "mlx5_0:1"], "healthy -"),
        (
            ["mlx5_1", "mlx5_0"],
            "warning it: mlx5_1 port 1 runs at 2.5 Gb/s, not 400",
        ),
        (["mlx5_1", "mlx5_0:2"], "drain it: mlx5_0 port 2 is DOWN"),
        (["mlx5_0", "mlx5_9"], "drain it: mlx5_9 port 1 is missing"),
    ] {
        let arguments = [&["400"][..], &ports].concat();
        assert_eq!(
            example(&node, &sysfs, "check-infiniband.sh", &arguments),
            said
        );
    }
}

#[test]
fn the_mount_example_drains_for_a_bare_folder_and_for_a_mount_that_hangs() {
    let node = familiar(Board::T4);
    let path = format!("PATH={}/bin:/usr/bin:/bin", node.dir().display());
    let ask = |limit, folder| example(&node, &path, "check-mount.sh", &[limit, "/", folder]);
    assert_eq!(ask("60", "/proc"), "healthy -");
    assert_eq!(ask("60", "/proc/1"), "drain it: /proc/1 is not mounted");
    node.script("bin/stat", "sleep 600");
    assert_eq!(ask("1", "/proc"), "drain it: / does not answer");
}
