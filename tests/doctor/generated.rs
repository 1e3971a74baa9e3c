//! Manual pages and shell completions.

use std::fs;
use std::process::Command;

use rig::{gpuvet, run};

#[test]
fn every_command_in_the_help_has_a_page_and_completes() {
    let share = tempfile::tempdir().unwrap();
    run(gpuvet(&["generate"]).arg(share.path())).success();

    let help = run(&mut gpuvet(&["--help"])).success();
    let listed = help.lines().take_while(|line| *line != "Options:");
    let mut commands: Vec<&str> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .collect();
    commands.sort_unstable();
    assert!(commands.contains(&"doctor"), "{help}");

    let page = |path: String| fs::read_to_string(share.path().join("man").join(path)).unwrap();
    for command in &commands {
        assert!(page(format!("man1/gpuvet-{command}.1")).contains(r"\-\-config"));
    }
    assert!(page("man8/gpuvet-prolog.8".into()).contains(r"\-\-dry\-run"));

    let complete = r#"source "$1"; COMP_WORDS=(gpuvet ""); COMP_CWORD=1
        _gpuvet gpuvet "" gpuvet; printf '%s\n' "${COMPREPLY[@]}" | grep -v ^- | LC_ALL=C sort"#;
    let script = share.path().join("bash-completion/completions/gpuvet");
    let offered = run(Command::new("bash")
        .args(["-c", complete, "bash"])
        .arg(script));
    assert_eq!(offered.success(), commands.join("\n"));
}
