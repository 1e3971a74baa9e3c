//! The programs that the hooks are measured against, and the stand-in that hosts the plugin.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use rig::{Board, Node, built, run};
use tempfile::TempDir;

pub const ALL_GPUS: &str = "0,1,2,3,4,5,6,7";
/// The job whose step the stand-in runs.
pub const HOSTED_JOB: u32 = 42;
/// Slurm 22.05.
const SLURM_API: &str = "-DAPI=38";

pub struct Programs {
    dir: TempDir,
    health_checks: PathBuf,
}

impl Programs {
    pub fn prepare() -> Self {
        let health_checks = env::var_os("HEALTH_CHECKS")
            .expect("HEALTH_CHECKS must name Meta's program, which `make bench` installs");
        let programs = Self {
            dir: TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).expect("a scratch directory"),
            health_checks: health_checks.into(),
        };
        programs.compile("benches/gate/floor.c", "floor", &[]);
        programs.compile("tests/plugin/host.c", "host", &[SLURM_API, "-rdynamic"]);
        programs.prove_that_they_look();
        programs
    }

    fn compile(&self, source: &str, name: &str, options: &[&str]) {
        let mut cc = Command::new("cc");
        cc.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(source))
            .args(options)
            .args(["-O2", "-ldl", "-o"])
            .arg(self.dir.path().join(name));
        run(&mut cc).success();
    }

    /// A contender that gave up before reaching the GPUs would be quick for nothing.
    fn prove_that_they_look(&self) {
        let node = Node::new(Board::H100);
        run(&mut self.floor(&node)).success();
        run(&mut self.peer(&node)).success();
        assert_eq!(node.probes(), 2, "the floor or the peer did not probe");

        node.prolog(&rig::Job::new(HOSTED_JOB)).success();
        node.xid(0, 79);
        let told = run(&mut self.plugin(&node)).success();
        assert!(told.contains("Xid 79"), "the plugin missed a fault: {told}");

        node.edit(|scenario| scenario.gpus[7].remaps().pending = true);
        let verdict = run(&mut self.peer(&node));
        assert!(verdict.code == 2, "the peer missed a fault: {verdict}");
    }

    pub fn floor(&self, node: &Node) -> Command {
        let mut command = Command::new(self.dir.path().join("floor"));
        command.env_clear().arg(node.library());
        command
    }

    /// Three of its checks, with no sink, so that it sends its result nowhere.
    pub fn peer(&self, node: &Node) -> Command {
        let mut command = Command::new(&self.health_checks);
        command
            .env_clear()
            .env("LD_LIBRARY_PATH", node.dir())
            .env("SLURM_JOB_GPUS", ALL_GPUS)
            .args(["check-nvidia-smi", "bench", "prolog", "--sink=do_nothing"])
            .args(["-c", "gpu_num", "-c", "row_remap", "-c", "gpu_temperature"])
            .args(["--gpu_temperature_threshold=85", "--log-folder"])
            .arg(self.dir.path());
        command
    }

    /// One step of one task: loading the plugin, and its calls at the start and at the end.
    pub fn plugin(&self, node: &Node) -> Command {
        let mut command = Command::new(self.dir.path().join("host"));
        command
            .env_clear()
            .env("SLURMD_NODENAME", node.name())
            .arg(built("libgpuvet.so"))
            .arg(format!("gpuvet={}", built("gpuvet-step").display()))
            .arg(format!("config={}", node.config().display()));
        command
    }
}
