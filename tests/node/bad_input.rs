//! Our own trouble gets a message that names it and exit status 2, and drains nothing.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rig::{Board, Hook, Job, Node, Outcome, run, under, write_file};

use crate::support::{assert_contains, assert_finds, next_message, verdict};

#[track_caller]
fn assert_refused(outcome: &Outcome, words: &str) {
    assert_eq!((outcome.code, &*outcome.stdout), (2, ""), "{outcome}");
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    assert_contains(&outcome.stderr, words);
}

fn replace_config(node: &Node, text: impl AsRef<[u8]>) {
    fs::write(node.config(), text).unwrap();
}

/// With no usable configuration a hook falls back on the default paths, so those become the node's.
fn prolog_in_a_sandbox(node: &Node) -> Outcome {
    let mounts = r#"set -e
        cd "$0"; mkdir -p var/lib run; touch dev/null
        mount --bind /dev/null dev/null
        for dir in var/lib run dev; do mount -n --rbind $dir /$dir; done
        exec "$@""#;
    let root = node.root();
    let unshare = ["unshare", "--map-root-user", "--mount", "--net"];
    let sandbox = [&unshare[..], &["sh", "-c", mounts, root.to_str().unwrap()]].concat();
    run(&mut under(&sandbox, &node.hook(Hook::Prolog, &Job::new(1))))
}

/// Not even root may then read a file whose mode forbids it.
fn without_privileges(command: &Command) -> Outcome {
    run(&mut under(&["unshare", "--user"], command))
}

#[test]
fn a_configuration_error_names_the_file_the_line_and_the_key() {
    let node = Node::new(Board::T4);
    for (text, key) in [
        ("[expect]\nnvlnks = 18", "nvlnks"),
        ("[expect]\ngpus = -1", "expect.gpus"),
        ("[timeouts]\nprobe = 30", "timeouts.probe"),
        ("\nmode = dry-run", "mode"),
        ("mode = 'enforce'\nmode = 'dry-run'", "mode"),
    ] {
        replace_config(&node, text);
        let outcome = node.run(&["check"]);
        assert_refused(&outcome, &format!("{}, line 2: ", node.config().display()));
        assert_contains(&outcome.stderr, key);
    }
}

#[test]
fn a_configuration_error_reaches_syslog_and_drains_nothing() {
    let node = Node::new(Board::T4);
    let syslog = node.syslog();
    node.xid(0, 79);
    replace_config(&node, "[expect]\nnvlnks = 18");
    let prolog = prolog_in_a_sandbox(&node);
    prolog.success();
    assert_contains(&prolog.stderr, "the GPUs are not being checked");
    assert_contains(&next_message(&syslog), "nvlnks");
}

#[test]
fn a_configuration_that_is_absent_huge_or_binary_is_refused() {
    let node = Node::new(Board::T4);
    replace_config(&node, "#".repeat((1 << 20) + 1));
    assert_refused(&node.run(&["check"]), "larger than 1 MiB");
    replace_config(&node, b"\x7fELF\x02\x01\x00\xff\x1b[2J");
    assert_refused(&node.run(&["check"]), "line 1");
    fs::remove_file(node.config()).unwrap();
    assert_refused(&node.run(&["check"]), "cannot read the configuration");
}

#[test]
fn root_refuses_a_configuration_that_others_can_write() {
    let node = Node::new(Board::T4);
    fs::set_permissions(node.config(), Permissions::from_mode(0o664)).unwrap();
    let mut as_root = under(&["unshare", "--map-root-user"], &node.command(&["check"]));
    assert_refused(&run(&mut as_root), "a user other than root can write it");
}

#[test]
fn a_configuration_saved_on_windows_means_the_same() {
    let node = Node::new(Board::T4).with_config("xid.class.109 = 'Reset'");
    node.xid(0, 109);
    let text = fs::read_to_string(node.config()).unwrap();
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf_16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), utf_16] {
        replace_config(&node, bytes);
        assert_finds(&node, &["GPU0 xid: reset"]);
    }
}

#[test]
fn without_nvml_nothing_is_called_healthy_but_the_log_is_still_judged() {
    let node = Node::new(Board::L40s);
    fs::remove_file(node.library()).unwrap();
    assert_refused(&node.run(&["check"]), "cannot load NVML");
    let prolog = node.prolog(&Job::new(1));
    prolog.success();
    assert_contains(&prolog.stderr, "paths.nvml-library");

    node.xid(0, 79);
    assert_finds(&node, &["0000:19:00 xid: reboot"]);
}

#[test]
fn without_the_right_to_read_the_log_nothing_is_called_healthy() {
    let node = Node::new(Board::L40s);
    let unreadable = Permissions::from_mode(0o000);
    fs::set_permissions(node.root().join("dev/kmsg"), unreadable).unwrap();
    let check = without_privileges(&node.command(&["check"]));
    assert_refused(&check, "no right to read the kernel log");

    for hook in [Hook::Prolog, Hook::Epilog] {
        without_privileges(&node.hook(hook, &Job::new(1))).success();
    }
    assert_eq!(verdict(&node, 1), "unknown");
}

#[test]
fn without_slurm_a_fault_still_fails_the_prolog() {
    let node = Node::new(Board::L40s);
    node.configure(&format!("paths.slurm-bin-dir = {:?}", node.dir()));
    assert!(node.prolog(&Job::new(1)).is_silent_success());
    node.xid(0, 79);
    let prolog = node.prolog(&Job::new(2));
    assert_eq!(prolog.code, 1);
    assert_contains(&prolog.stderr, "cannot find Slurm's");
    assert_refused(&node.run(&["job", "99"]), "cannot find Slurm's sacct");
}

#[test]
fn damaged_log_records_hide_no_sound_one() {
    let node = Node::new(Board::L40s);
    node.xid(1, 79);
    let log = node.root().join("dev/kmsg");
    let noise = b"\n;\n,,,;x\n4,x,1,-;NVRM: Xid\n\xff\xfe\0\n SUBSYSTEM=pci\n";
    write_file(&log, [noise, &fs::read(&log).unwrap()[..], b"4,2"].concat());
    assert_finds(&node, &["GPU1 xid: reboot"]);
}

#[test]
fn a_snapshot_that_is_cut_short_or_is_something_else_is_refused() {
    let node = Node::new(Board::T4);
    let whole = node.run(&["snapshot"]).success();
    let another_command = node.run(&["check", "--json"]).success();
    let file = node.dir().join("snapshot.json");
    let judge = || node.run(&["check", "--from", file.to_str().unwrap()]);

    assert_refused(&judge(), "cannot read");
    for (contents, words) in [
        (&b""[..], "empty or cut short"),
        (&whole.as_bytes()[..whole.len() / 2], "empty or cut short"),
        (&whole.as_bytes()[..whole.len() - 1], "empty or cut short"),
        (b"{}", "is not a snapshot"),
        (b"[1]", "is not a snapshot"),
        (b"GPU 0: NVIDIA H100", "is not a snapshot"),
        (another_command.as_bytes(), "is not a snapshot"),
        (b"\x1f\x8b\x08\x00\xff", "as a snapshot"),
        (br#"{"schema": 99}"#, "from a newer gpuvet"),
    ] {
        write_file(&file, contents);
        assert_refused(&judge(), words);
    }
    File::create(&file).unwrap().set_len(65 << 20).unwrap();
    assert_refused(&judge(), "larger than 64 MiB");
}

#[test]
fn a_snapshot_that_went_through_powershell_is_read_from_standard_input() {
    let node = Node::new(Board::T4);
    node.xid(0, 79);
    let text = node.run(&["snapshot"]).success().replace('\n', "\r\n");
    let marked = format!("\u{feff}{text}");
    let file = node.dir().join("snapshot.json");
    write_file(
        &file,
        marked
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    let mut check = node.command(&["check", "--from", "-"]);
    let outcome = run(check.stdin(File::open(file).unwrap()));
    assert_contains(&outcome.stdout, "Reason: gpuvet: Xid 79 GPU0");
}
