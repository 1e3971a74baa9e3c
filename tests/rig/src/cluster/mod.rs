//! A real Slurm cluster that lasts for one test.

mod builder;
mod daemons;
mod packaged;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::{fs, thread};

use crate::node::SLURM_COMMANDS;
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
        // As `cluster.sh run` does. Tests poll, and a shell for each question would add up.
        let init = files::text(&self.dir().join("init.pid"));
        let mut command = Command::new("nsenter");
        command.args(["--target", init.trim()]);
        if !Self::can_switch_users() {
            command.args(["--user", "--preserve-credentials"]);
        }
        let path = format!("{}/bin:/usr/local/bin:/usr/bin:/bin", self.dir().display());
        command
            .args(["--net", "--mount", "--uts", "--pid", "--root", "--wd"])
            .args(args)
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", path)
            .env("SLURM_CONF", self.site.slurm_conf())
            .env("GPUVET_CONFIG", self.site.config());
        command
    }

    /// Runs a command inside the cluster.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Outcome {
        run(&mut self.command(args))
    }

    /// Runs a command inside the cluster as an ordinary user: `nobody`, or whoever runs the tests
    /// if that is not root.
    #[track_caller]
    pub fn run_as_user(&self, args: &[&str]) -> Outcome {
        if !Self::can_switch_users() {
            return self.run(args);
        }
        let switch = [
            "setpriv",
            "--reuid=nobody",
            "--regid=nogroup",
            "--clear-groups",
        ];
        self.run(&[&switch, args].concat())
    }

    /// Runs `gpuvet` as root on one of the nodes.
    #[track_caller]
    pub fn gpuvet_on(&self, node: &Node, args: &[&str]) -> Outcome {
        self.run(&[&["gpuvet", "--node", node.name()], args].concat())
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

    /// Puts new files in place of gpuvet's programs and plugin, as a package upgrade does.
    pub fn reinstall(&self) {
        builder::install_gpuvet(&self.site, files::install);
    }

    /// From here on, the calls that gpuvet makes to Slurm's commands show in the result.
    pub fn watch_slurm_calls(&self) -> impl Fn() -> Vec<String> {
        for command in SLURM_COMMANDS {
            self.n1.stub(command, &format!(r#"exec {command} "$@""#));
        }
        let stubs = self.dir().join("stubs");
        self.configure(&format!("paths.slurm-bin-dir = {stubs:?}"));
        || self.n1.slurm_calls()
    }

    /// The node with this name.
    #[track_caller]
    pub fn node(&self, name: &str) -> &Node {
        let node = self.nodes().into_iter().find(|node| node.name() == name);
        node.unwrap_or_else(|| panic!("no node is called {name:?}"))
    }

    /// n1, n2 and n3.
    pub fn nodes(&self) -> [&Node; 3] {
        [&self.n1, &self.n2, &self.n3]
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
