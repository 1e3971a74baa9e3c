//! A real Slurm cluster that lasts for one test.

mod builder;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::{fs, thread};

use crate::{Hook, Node, Outcome, files, run, site::Site};

pub use builder::ClusterBuilder;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../cluster/cluster.sh");
const LOG_TAIL: usize = 25;

fn script(verb: &str, dir: &Path) -> Command {
    let mut command = Command::new(SCRIPT);
    // Nothing of a Slurm job that the tests themselves run in may reach the cluster.
    command
        .env_clear()
        .env("PATH", "/usr/local/bin:/usr/bin:/bin");
    command.arg(verb).arg(dir).stdin(Stdio::null());
    command
}

/// slurmctld and three slurmds, each with eight simulated H100s and gpuvet installed.
///
/// It can reach only its own loopback. It stops when it is dropped or the test process dies, and
/// prints the end of Slurm's logs if the test failed.
#[derive(Debug)]
pub struct Cluster {
    pub n1: Node,
    pub n2: Node,
    pub n3: Node,
    keeper: Child,
    site: Arc<Site>,
}

impl Cluster {
    /// A cluster with nothing chosen is `Cluster::builder().start()`.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }

    /// Whether this is real root, which jobs of other users need.
    pub fn can_switch_users() -> bool {
        rustix::process::geteuid().is_root()
    }

    /// Whether [`ClusterBuilder::constrain_devices`] can work: it needs root and cgroup v1.
    pub fn can_constrain_devices() -> bool {
        Self::can_switch_users() && Path::new("/sys/fs/cgroup/devices/devices.deny").exists()
    }

    /// The only directory that is sure to be visible inside. It holds `bin/`, `etc/` and `log/`.
    pub fn dir(&self) -> &Path {
        self.site.dir()
    }

    /// Where commands and jobs run. Every user can write there.
    pub fn work(&self) -> PathBuf {
        self.dir().join("work")
    }

    /// Merges settings into the configuration of all nodes, as [`Node::configure`] does.
    pub fn configure(&self, toml: &str) {
        self.site.configure(toml);
    }

    /// A command inside the cluster, not yet started. `gpuvet` is on its `PATH` and configured.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = script("run", self.dir());
        let path = format!("{}/bin:/usr/local/bin:/usr/bin:/bin", self.dir().display());
        command
            .args(args)
            .env("PATH", path)
            .env("GPUVET_CONFIG", self.site.config());
        command
    }

    /// Runs a command inside the cluster.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Outcome {
        run(&mut self.command(args))
    }

    /// Runs a command inside the cluster as the user `nobody`. See [`Cluster::can_switch_users`].
    #[track_caller]
    pub fn run_as_nobody(&self, args: &[&str]) -> Outcome {
        let switch = [
            "setpriv",
            "--reuid=nobody",
            "--regid=nogroup",
            "--clear-groups",
        ];
        run(self.command(&switch).args(args))
    }

    /// Runs a command that must succeed, and returns its trimmed output.
    #[track_caller]
    pub fn out(&self, args: &[&str]) -> String {
        self.run(args).success()
    }

    /// Runs the health check on a node, once.
    #[track_caller]
    pub fn healthcheck(&self, node: &Node) -> Outcome {
        let name = format!("SLURMD_NODENAME={}", node.name());
        let hook = self.dir().join("hooks").join(Hook::Healthcheck.program());
        run(self.command(&["env", "-i", &name]).arg(hook))
    }

    /// Stops `slurmctld`, `slurmdbd`, or the slurmd `n1`, `n2` or `n3`.
    #[track_caller]
    pub fn stop_daemon(&self, name: &str) {
        run(script("stop", self.dir()).arg(name)).success();
    }

    /// Starts a daemon again.
    #[track_caller]
    pub fn start_daemon(&self, name: &str) {
        run(script("start", self.dir()).arg(name)).success();
    }

    /// A daemon's log so far.
    pub fn log(&self, daemon: &str) -> String {
        files::text(&self.dir().join(format!("log/{daemon}.log")))
    }

    /// A node's state and flags, such as `IDLE` and `DRAIN`.
    #[track_caller]
    pub fn state(&self, node: &Node) -> BTreeSet<String> {
        // Not from sinfo, which on 22.05 can go on calling an idle node "mixed".
        let shown = self.out(&["scontrol", "show", "node", node.name()]);
        let state = shown
            .split_whitespace()
            .find_map(|word| word.strip_prefix("State="));
        state
            .expect("a node has a state")
            .split('+')
            .map(str::to_owned)
            .collect()
    }

    /// Whether a node is drained or draining.
    #[track_caller]
    pub fn drained(&self, node: &Node) -> bool {
        self.state(node).contains("DRAIN")
    }

    /// Why a node is out of service.
    #[track_caller]
    pub fn reason(&self, node: &Node) -> String {
        self.out(&["sinfo", "-h", "-n", node.name(), "-o", "%E"])
    }

    /// Changes a node as an administrator would: `&["state=drain", "reason=fan swap"]`.
    #[track_caller]
    pub fn update(&self, node: &Node, settings: &[&str]) {
        let name = format!("nodename={}", node.name());
        self.out(&[&["scontrol", "update", &name], settings].concat());
    }

    fn print_logs(&self) {
        for entry in fs::read_dir(self.dir().join("log"))
            .into_iter()
            .flatten()
            .flatten()
        {
            let lines = files::lines(&entry.path());
            let tail = lines[lines.len().saturating_sub(LOG_TAIL)..].join("\n");
            eprintln!("---- end of {} ----\n{tail}", entry.file_name().display());
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            self.print_logs();
        }
        // Waiting first closes the keeper's input, which is its signal to stop the cluster.
        if !self.keeper.wait().is_ok_and(|status| status.success()) {
            eprintln!(
                "cluster.sh: {}",
                files::text(&self.dir().join("keeper.log"))
            );
        }
    }
}
