//! A real Slurm cluster that lasts for one test.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::{env, thread};

use nvml_sim::Board;

use crate::{Hook, Node, Outcome, built, files, run, site::Site, write_script};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../cluster/cluster.sh");
const PLUGIN: &str = "libgpuvet.so";
const LOG_TAIL: usize = 25;

/// The choices that are made before a [`Cluster`] starts.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ClusterBuilder {
    accounting: bool,
    constrain_devices: bool,
    without_gpuvet: bool,
    without_plugin: bool,
    slurm_conf: Vec<String>,
    gres_conf: Vec<String>,
    plugin_options: Vec<String>,
    config: Vec<String>,
}

impl ClusterBuilder {
    /// Also runs slurmdbd on MariaDB, so that `sacct` works. It adds some seconds.
    pub fn accounting(mut self) -> Self {
        self.accounting = true;
        self
    }

    /// Sets `ConstrainDevices=yes`. See [`Cluster::can_constrain_devices`].
    pub fn constrain_devices(mut self) -> Self {
        self.constrain_devices = true;
        self
    }

    /// Plain Slurm: no hooks and no plugin.
    pub fn without_gpuvet(mut self) -> Self {
        self.without_gpuvet = true;
        self.without_plugin()
    }

    /// The hooks, but no plugin.
    pub fn without_plugin(mut self) -> Self {
        self.without_plugin = true;
        self
    }

    /// Adds a slurm.conf line, in place of the rig's own line for that key.
    ///
    /// Here and in the next two methods, `{dir}` stands for [`Cluster::dir`]. So
    /// `HealthCheckProgram={dir}/hooks/gpuvet-healthcheck` has slurmd run the health check.
    pub fn slurm_conf(mut self, line: &str) -> Self {
        self.slurm_conf.push(line.to_owned());
        self
    }

    /// Adds a gres.conf line. The first replaces `Name=gpu File={dir}/dev/nvidia[0-7]`.
    pub fn gres_conf(mut self, line: &str) -> Self {
        self.gres_conf.push(line.to_owned());
        self
    }

    /// Adds a `key=value` to the plugin's line, in place of the rig's own value for that key.
    pub fn plugin_option(mut self, option: &str) -> Self {
        self.plugin_options.push(option.to_owned());
        self
    }

    /// Merges settings into gpuvet's configuration, as [`Node::configure`] does.
    pub fn config(mut self, toml: &str) -> Self {
        self.config.push(toml.to_owned());
        self
    }

    /// Starts the cluster and waits until its nodes are idle. Panics, naming the packages that
    /// are lacking, if there is no Slurm to run.
    pub fn start(self) -> Cluster {
        let site = Arc::new(Site::new());
        site.configure("timeouts = { probe = '10s', slurm = '10s' }");
        for toml in &self.config {
            site.configure(toml);
        }
        let node = |name| Node::at(Arc::clone(&site), name, Board::H100.scenario(name));
        let [n1, n2, n3] = ["n1", "n2", "n3"].map(node);
        if !self.without_gpuvet {
            install_gpuvet(&site);
        }
        let mut keeper = self
            .keeper(&site)
            .spawn()
            .expect("cluster.sh can be started");
        let news = BufReader::new(keeper.stdout.take().expect("its output is piped"));
        let cluster = Cluster {
            n1,
            n2,
            n3,
            keeper,
            site,
        };
        let is_up = news.lines().map_while(Result::ok).any(|line| line == "up");
        assert!(
            is_up,
            "Slurm did not start: {}",
            files::text(&cluster.dir().join("keeper.log"))
        );
        cluster
    }

    /// The process that holds the cluster up for as long as its standard input stays open. That
    /// ends with this process, however it dies.
    fn keeper(&self, site: &Site) -> Command {
        let dir = site.dir().to_string_lossy();
        let flag = |on| if on { "1" } else { "" };
        let log = File::create(site.dir().join("keeper.log")).expect("the directory is writable");
        let mut command = script("hold", site.dir());
        command
            .env("CONF", self.slurm_lines().replace("{dir}", &dir))
            .env("GRES", self.gres_conf.join("\n").replace("{dir}", &dir))
            .env("PLUGSTACK", self.plugin_line().replace("{dir}", &dir))
            .env("DBD", flag(self.accounting))
            .env("DEVICES", flag(self.constrain_devices))
            .env("ROOT", env::var_os("SLURM_ROOT").unwrap_or_default())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log)
            .process_group(0); // It must outlive a Ctrl-C, to clean up.
        command
    }

    fn slurm_lines(&self) -> String {
        // A requeued job waits for its credential to expire: two minutes, by default.
        let mut own = vec!["AuthInfo=socket={dir}/run/munge.sock,cred_expire=5"];
        if !self.without_gpuvet {
            own.extend([
                "Prolog={dir}/hooks/gpuvet-prolog",
                "Epilog={dir}/hooks/gpuvet-epilog",
                "PrologFlags=Alloc,DeferBatch",
            ]);
        }
        overridden(&own, &self.slurm_conf).join("\n")
    }

    fn plugin_line(&self) -> String {
        if self.without_plugin {
            return String::new();
        }
        let own = ["config={dir}/etc/gpuvet.toml", "gpuvet={dir}/bin/gpuvet"];
        let options = overridden(&own, &self.plugin_options).join(" ");
        format!("optional {{dir}}/bin/{PLUGIN} {options}")
    }
}

/// The `key=value` settings of both lists, without the defaults whose key was chosen.
fn overridden<'a>(defaults: &[&'a str], chosen: &'a [String]) -> Vec<&'a str> {
    let key = |setting: &str| setting.split('=').next().map(str::to_lowercase);
    let is_kept = |default: &&str| chosen.iter().all(|setting| key(setting) != key(default));
    defaults
        .iter()
        .copied()
        .filter(is_kept)
        .chain(chosen.iter().map(String::as_str))
        .collect()
}

/// Copies gpuvet to where every user and every Slurm root can see it.
fn install_gpuvet(site: &Site) {
    let bin = site.dir().join("bin");
    let hooks = Hook::ALL.map(Hook::program);
    for name in ["gpuvet", PLUGIN].into_iter().chain(hooks) {
        files::install(&built(name), &bin.join(name));
    }
    let (config, slurm_conf) = (site.config(), site.slurm_conf());
    for name in hooks {
        // slurmd gives its scripts no PATH, and the health check no SLURM_CONF.
        let program = bin.join(name);
        let body = format!(
            "unset PATH\nGPUVET_CONFIG={config:?} SLURM_CONF={slurm_conf:?} exec {program:?}"
        );
        write_script(site.dir().join("hooks").join(name), &body);
    }
}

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
