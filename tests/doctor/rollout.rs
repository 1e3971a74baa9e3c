//! The rollout's edits in docs/admin-guide.md, made to the configuration that the packages install.

use std::process::Command;

use rig::{built, run, write_file};
use tempfile::TempDir;

const GUIDE: &str = include_str!("../../docs/admin-guide.md");
const SAMPLE: &str = include_str!("../../etc/gpuvet.toml");

#[test]
fn each_stage_of_the_guide_leaves_the_installed_configuration_valid() {
    let mut sections = GUIDE.split("\n## ");
    let rollout = sections.find(|it| it.starts_with("Roll out\n")).unwrap();
    let blocks = rollout.split("```toml\n").skip(1);
    let blocks: Vec<&str> = blocks.filter_map(|rest| rest.split("```").next()).collect();
    let [dry_run, publish, canaries, repair] = blocks[..] else {
        panic!("the guide has other edits now: {blocks:?}");
    };
    let watching = SAMPLE.replace("\n[cluster]\n", &format!("\n[cluster]\n{publish}"));
    assert_ne!(watching, SAMPLE);
    let stages = [
        format!("{dry_run}{watching}"),
        format!("{dry_run}{watching}{canaries}"),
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
