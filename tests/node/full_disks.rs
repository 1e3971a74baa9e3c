//! A probe writes its readings to a file, and must still see when there is no room for one.

use std::fs;

use rig::{Board, Hook, Job, Node, run, under};

use crate::support::assert_contains;

/// Runs `script` where `$RUN` and `$STATE` are small disks of their own, and `$0` is a prolog that
/// must find a fault. Returns what the script printed.
#[track_caller]
fn with_small_disks(script: &str) -> String {
    let node = Node::new(Board::H100);
    node.remap_pending(7);
    let disks = [
        ("RUN", node.root().join("run")),
        ("STATE", node.state_dir()),
    ];
    for (_, dir) in &disks {
        fs::create_dir(dir).unwrap();
    }
    let script = format!(
        r#"fill() {{ cat /dev/zero >"$1/ballast" 2>/dev/null; }}
        mount -t tmpfs -o size=1m none "$RUN" && mount -t tmpfs -o size=1m none "$STATE" || exit 2
        {script}
        status=$?
        [ -s "$STATE/probe.lock" ] && echo "in the state directory"
        exit $status"#
    );
    let unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c", &script];
    let mut prolog = under(&unshare, &node.hook(Hook::Prolog, &Job::new(1)));
    let prolog = run(prolog.envs(disks).env("SCENARIO", node.scenario_file()));
    assert_eq!(prolog.code, 1, "{prolog}");
    assert_contains(&prolog.stderr, "remap GPU7");
    prolog.stdout
}

#[test]
fn the_readings_go_to_the_first_place_with_room() {
    for (script, printed) in [
        (r#""$0""#, ""),
        (r#"fill "$RUN"; "$0""#, "in the state directory\n"),
        (r#"fill "$RUN"; fill "$STATE"; "$0""#, ""),
    ] {
        assert_eq!(with_small_disks(script), printed, "{script}");
    }
}

#[test]
fn a_probe_whose_disk_fills_up_is_run_again_elsewhere() {
    // The pipe holds the probe inside NVML's start until the disk is full.
    let script = r#"
        mv "$SCENARIO" "$SCENARIO.kept" && mkfifo "$SCENARIO"
        "$0" &
        { fill "$RUN"; mv "$SCENARIO.kept" "$SCENARIO"; cat "$SCENARIO"; } >"$SCENARIO"
        wait $!"#;
    assert_eq!(with_small_disks(script), "in the state directory\n");
}
