//! The edits of docs/rollout.md, made to the configuration that the packages install.

use std::process::Command;

use rig::{built, run, write_file};
use tempfile::TempDir;

const GUIDE: &str = include_str!("../../docs/rollout.md");
const SAMPLE: &str = include_str!("../../etc/gpuvet.toml");

#[test]
fn each_stage_of_the_guide_leaves_the_installed_configuration_valid() {
    let blocks = GUIDE.split("```toml\n").skip(1);
    let blocks: Vec<&str> = blocks.filter_map(|rest| rest.split("```").next()).collect();
    let [dry_run, canaries, repair] = blocks[..] else {
        panic!("the guide has other edits now: {blocks:?}");
    };
    let stages = [
        format!("{dry_run}{SAMPLE}"),
        format!("{dry_run}{SAMPLE}{canaries}"),
        SAMPLE.replace("\n[repair]\n", &format!("\n[repair]\n{repair}")),
    ];

    let dir = TempDir::new().unwrap();
    let config = dir.path().join("gpuvet.toml");
    for stage in stages {
        assert_ne!(stage, SAMPLE);
        write_file(&config, stage);
        // Unlike `check`, this reads the file without reading this machine's GPUs.
        let mut scan = Command::new(built("gpuvet"));
        run(scan.args(["scan", "/dev/null", "--config"]).arg(&config)).success();
    }
}
