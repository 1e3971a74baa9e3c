//! What all three views share: where their nodes come from, and bad input.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rig::{Board, Call, Node, built, code, gpuvet, run};

use crate::rack::Rack;
use crate::{HOSTILE, VIEWS, assert_is_plain_text, assert_shows};

#[test]
fn a_snapshot_shows_what_the_node_did_however_it_was_saved() {
    let node = Node::new(Board::Gb200);
    node.links_down(2, [5]);
    let snapshot = node.run(&["snapshot"]).success();
    let rack = Rack::of(0, Board::Gb200);
    let file = rack.write(
        "n1.txt",
        format!("\u{feff}{}", snapshot.replace('\n', "\r\n")),
    );
    rack.write(".n1.txt.swp", "an editor's");
    for view in VIEWS {
        let live = node.run(&[view]).success();
        assert_eq!(rack.run(&[view]).success(), live);
        let piped = run(gpuvet(&[view, "--from", "-"]).stdin(File::open(&file).unwrap()));
        assert_eq!(piped.success(), live);
    }
}

#[test]
fn a_bad_snapshot_is_named_and_does_not_hide_the_others() {
    let rack = Rack::of(1, Board::H100FourWay);
    let whole = fs::read(rack.dir().join("n1.json")).unwrap();
    let cases: [(&str, &[u8], &str); 5] = [
        ("cut.json", &whole[..whole.len() / 2], "cut short"),
        ("empty.json", b"", "empty"),
        ("notes.txt", b"ssh: connection refused", "not a snapshot"),
        (
            "other.json",
            br#"{"schema": 1, "verdict": "drain"}"#,
            "not a snapshot",
        ),
        ("newer.json", br#"{"schema": 99}"#, "newer gpuvet"),
    ];
    for (name, contents, complaint) in cases {
        let file = rack.write(name, contents);
        let alone = run(gpuvet(&["links", "--from"]).arg(file));
        assert_eq!((alone.code, alone.stdout.as_str()), (2, ""), "{alone}");
        assert_shows(&alone.stderr, name);
        assert_shows(&alone.stderr, complaint);
    }
    for view in VIEWS {
        let together = rack.run(&[view]);
        assert_eq!(together.code, 2);
        assert_shows(&together.stdout, "n1: 4");
        assert_shows(&together.stderr, "5 snapshots left out");
    }
}

#[test]
fn a_missing_file_and_an_empty_directory_are_errors() {
    let rack = Rack::of(0, Board::H100);
    let missing = run(gpuvet(&["topo", "--from"]).arg(rack.dir().join("absent")));
    for (outcome, complaint) in [
        (missing, "cannot read"),
        (rack.run(&["topo"]), "holds no snapshot"),
    ] {
        assert_eq!(outcome.code, 2);
        assert_shows(&outcome.stderr, complaint);
    }
}

#[test]
fn only_the_latest_snapshot_of_a_node_counts() {
    let rack = Rack::of(1, Board::H100FourWay);
    let later = Node::new(Board::H100FourWay);
    later.links_down(0, [0]);
    rack.write("a-later-one.json", later.run(&["snapshot"]).success());
    let outcome = rack.run(&["links"]);
    assert_shows(&outcome.success(), "17 of 18");
    assert_shows(&outcome.stderr, "only the latest is shown");
}

#[test]
fn a_node_without_a_working_driver_is_an_error_and_one_without_gpus_is_not() {
    let broken = Node::new(Board::H100);
    broken.inject(Call::Init.fails(code::DRIVER_NOT_LOADED));
    for view in VIEWS {
        let outcome = broken.run(&[view]);
        assert_eq!(outcome.code, 2);
        assert_shows(&outcome.stderr, "driver not loaded");
        assert_shows(
            &Node::new(Board::NoGpu).run(&[view]).success(),
            "no NVIDIA GPU",
        );
    }
}

#[test]
fn no_failing_call_breaks_a_view() {
    let rack = Rack::of(0, Board::Gb200);
    for (number, call) in Call::all().enumerate() {
        rack.add(&format!("n{number}"), Board::Gb200, |scenario| {
            scenario.inject(call.fails(code::UNKNOWN));
        });
    }
    for view in VIEWS {
        assert_eq!(rack.ask(view).list("/nodes").len(), Call::all().count());
        assert_is_plain_text(&rack.run(&[view, "--verbose"]).success());
    }
}

#[test]
fn text_in_a_snapshot_stays_text() {
    let rack = Rack::of(1, Board::Gb200);
    let node = Node::new(Board::Gb200);
    node.links_down(0, [1]);
    let mut snapshot = node.ask(&["snapshot"]).json;
    snapshot["node"] = HOSTILE.into();
    let hardware = &mut snapshot["observation"]["hardware"];
    hardware["host"]["bus"][0]["cpus"] = HOSTILE.into();
    let gpu = &mut hardware["probe"]["gpus"][0];
    gpu["board"]["name"] = HOSTILE.into();
    gpu["fabric"]["value"]["cluster_uuid"] = HOSTILE.into();
    gpu["inventory"]["platform"]["chassis_serial"] = HOSTILE.into();
    rack.write("hostile.json", snapshot.to_string());
    rack.write(HOSTILE, HOSTILE);

    for view in VIEWS {
        for outcome in [rack.run(&[view]), rack.run(&[view, "-v"])] {
            assert_shows(&outcome.stdout, r"x\nFORGED\u{1b}[2J");
            assert_is_plain_text(&outcome.to_string());
        }
    }
}

#[test]
fn a_user_who_cannot_read_the_state_can_still_look() {
    const NOBODY: u32 = 65534;
    let node = Node::new(Board::H100FourWay);
    node.healthcheck().success();
    // The build directory may be closed to others.
    let program = node.dir().join("gpuvet");
    run(Command::new("cp").arg(built("gpuvet")).arg(&program)).success();
    let mut topo = Command::new(program);
    topo.args(node.command(&["topo"]).get_args()).env_clear();
    if rustix::process::geteuid().is_root() {
        topo.uid(NOBODY).gid(NOBODY);
    }

    let set_mode = |mode| fs::set_permissions(node.state_dir(), Permissions::from_mode(mode));
    set_mode(0o000).unwrap();
    let outcome = run(&mut topo);
    set_mode(0o700).unwrap();
    assert_shows(&outcome.success(), "GPU0 X NV6 NV6 NV6");
}

#[test]
fn a_view_changes_nothing_on_the_node() {
    let node = Node::new(Board::H100);
    node.links_down(2, [5]);
    for view in VIEWS {
        node.run(&[view]).success();
    }
    assert_eq!(node.slurm_calls(), [""; 0]);
    node.heal();
    assert_eq!(node.ask(&["history"]).list("/entries").len(), 0);
}
