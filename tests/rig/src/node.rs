//! One machine with simulated GPUs.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use nvml_sim::{Board, Fault, LinkState, Scenario, Simulator};

use crate::built::simulated_library;
use crate::{
    Answer, Outcome, files, kernel::Kernel, site::Site, wait::PATIENCE, write_file, write_script,
};

pub(crate) const SLURM_COMMANDS: [&str; 6] = [
    "scontrol", "scancel", "squeue", "sinfo", "sacct", "sacctmgr",
];

/// A machine's GPUs, `/proc`, `/sys`, kernel log and state, in a directory that goes when it does.
#[derive(Debug)]
pub struct Node {
    name: String,
    simulator: Simulator,
    pub(crate) healthy: Scenario,
    pub(crate) kernel: Mutex<Kernel>,
    pub(crate) site: Arc<Site>,
}

impl Node {
    /// A healthy node called `n1` that booted a day ago. Its Slurm commands all fail, as if the
    /// controller were down; see [`Node::slurm_calls`] and [`Node::stub`].
    ///
    /// The deadlines are generous, for busy machines: a test of a hang should shorten them. It has no
    /// watcher unless the test asks for one, so that each fault is found by the hook that the test runs.
    pub fn new(board: Board) -> Self {
        Self::named("n1", board.scenario("n1"))
    }

    /// Like [`Node::new`], with any name, and with `healthy` as its normal state.
    pub fn named(name: &str, healthy: Scenario) -> Self {
        let node = Self::at(Arc::new(Site::new()), name, healthy);
        for command in SLURM_COMMANDS {
            node.stub(command, "exit 1");
        }
        let stubs = node.site.dir().join("stubs");
        node.with_config(&format!(
            "paths.slurm-bin-dir = {stubs:?}\njobs.watch = false\ntimeouts = {{ probe = '10s', slurm = '3s' }}"
        ))
    }

    pub(crate) fn at(site: Arc<Site>, name: &str, healthy: Scenario) -> Self {
        let dir = site.dir().join(name);
        let simulator = fs::create_dir(&dir)
            .and_then(|()| Simulator::install(&simulated_library(), &dir, &healthy))
            .expect("the simulated library can be installed");
        let node = Self {
            name: name.to_owned(),
            simulator,
            healthy,
            kernel: Mutex::default(),
            site,
        };
        node.populate(&node.healthy);
        node.boot();
        node
    }

    /// The process id of the node's watcher, if one is running.
    pub fn watcher(&self) -> Option<u32> {
        let lock = self.root().join("run/gpuvet/watcher.lock");
        let is_ours = |pid: &u32| {
            let is_a_watcher =
                files::lines(format!("/proc/{pid}/comm").as_ref()) == ["gpuvet-watcher"];
            let open_files = || {
                fs::read_dir(format!("/proc/{pid}/fd"))
                    .into_iter()
                    .flatten()
                    .flatten()
            };
            is_a_watcher
                && open_files().any(|file| fs::read_link(file.path()).is_ok_and(|it| it == lock))
        };
        let processes = fs::read_dir("/proc").expect("/proc is mounted").flatten();
        processes
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .find(is_ours)
    }

    /// [`Node::configure`], for use when making the node.
    #[must_use]
    pub fn with_config(self, toml: &str) -> Self {
        self.configure(toml);
        self
    }

    /// Merges settings such as `timeouts.probe = '1s'` into the configuration, key by key. The
    /// nodes of a cluster share theirs. For a broken file, write to [`Node::config`].
    pub fn configure(&self, toml: &str) {
        self.site.configure(toml);
    }

    /// Slurm's name for the node.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The node's own directory, where a test may keep files too.
    pub fn dir(&self) -> PathBuf {
        self.site.dir().join(&self.name)
    }

    /// `paths.host-root`.
    pub fn root(&self) -> PathBuf {
        self.dir().join("root")
    }

    /// `paths.state-dir`, which gpuvet has to make.
    pub fn state_dir(&self) -> PathBuf {
        self.dir().join("state")
    }

    /// `paths.nvml-library`.
    pub fn library(&self) -> PathBuf {
        self.simulator.library()
    }

    /// The file that the simulated library reads when NVML starts.
    pub fn scenario_file(&self) -> PathBuf {
        self.simulator.scenario_file()
    }

    /// The configuration file.
    pub fn config(&self) -> PathBuf {
        self.site.config()
    }

    /// The address of a GPU of the healthy node, as `0000:4c:00`.
    pub fn pci(&self, gpu: usize) -> String {
        self.healthy.gpus[gpu].pci.to_string()
    }

    /// The UUID of a GPU of the healthy node.
    pub fn uuid(&self, gpu: usize) -> &str {
        &self.healthy.gpus[gpu].uuid
    }

    /// What NVML shows now.
    pub fn scenario(&self) -> Scenario {
        self.simulator.scenario().expect("the scenario is readable")
    }

    /// Changes what NVML shows from the next probe on: `node.edit(|s| s.gpus[3].temperature = 91)`.
    /// `/proc` and `/sys` do not follow.
    pub fn edit(&self, change: impl FnOnce(&mut Scenario)) {
        let mut scenario = self.scenario();
        change(&mut scenario);
        self.simulator
            .play(&scenario)
            .expect("the scenario can be played");
    }

    /// Makes an NVML call misbehave: `node.inject(Call::Init.hangs())`.
    pub fn inject(&self, fault: Fault) {
        self.edit(|scenario| scenario.inject(fault));
    }

    /// Takes these links of a GPU down. Their far ends are left as they are.
    pub fn links_down(&self, gpu: usize, links: impl IntoIterator<Item = usize>) {
        self.edit(|scenario| {
            for link in links {
                scenario.gpus[gpu].links[link].state = LinkState::Down;
            }
        });
    }

    /// A row of a GPU's memory fails, and remapping it waits for a reset.
    pub fn remap_pending(&self, gpu: usize) {
        self.edit(|scenario| {
            let remaps = scenario.gpus[gpu].remaps();
            remaps.uncorrected = 1;
            remaps.pending = true;
        });
    }

    /// Makes NVML, the PCI bus and the driver's files healthy again. The kernel log stays.
    pub fn heal(&self) {
        self.edit(|scenario| scenario.clone_from(&self.healthy));
        self.populate(&self.healthy);
    }

    /// A program that makes NVML's readings healthy again, for `repair.reset-command`.
    pub fn reset_command(&self) -> PathBuf {
        let healthy = self.dir().join("healthy.json");
        write_file(
            &healthy,
            serde_json::to_vec(&self.healthy).expect("a scenario is plain data"),
        );
        let live = self.simulator.scenario_file();
        let draft = live.with_extension("reset");
        let log = self.dir().join("resets");
        self.script(
            "reset",
            &format!("echo >>{log:?}\ncp {healthy:?} {draft:?} && mv {draft:?} {live:?}"),
        )
    }

    /// How often [`Node::reset_command`] has run.
    pub fn resets(&self) -> usize {
        files::lines(&self.dir().join("resets")).len()
    }

    /// How often NVML has been initialised.
    pub fn probes(&self) -> u64 {
        self.simulator.inits().expect("the count is readable")
    }

    /// Writes a shell script into the node's directory, and returns its path.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        let path = self.dir().join(name);
        write_script(&path, body);
        path
    }

    /// Makes a Slurm command run this shell text. Its calls are still recorded.
    pub fn stub(&self, command: &str, body: &str) {
        let calls = self.dir().join("slurm-calls");
        let script = format!("printf '%s\\n' \"{command} $*\" >>{calls:?}\n{body}");
        write_script(self.site.dir().join("stubs").join(command), &script);
    }

    /// Each call to a stubbed Slurm command so far, as `scontrol update ...`.
    pub fn slurm_calls(&self) -> Vec<String> {
        files::lines(&self.dir().join("slurm-calls"))
    }

    /// Writes the `gres.conf` beside the hooks' `SLURM_CONF`. Until then there is none.
    pub fn gres_conf(&self, text: &str) {
        write_file(self.site.slurm_conf().with_file_name("gres.conf"), text);
    }

    /// Starts listening on the node's `/dev/log`.
    pub fn syslog(&self) -> UnixDatagram {
        let socket = UnixDatagram::bind(self.root().join("dev/log")).expect("dev/log is free");
        socket
            .set_read_timeout(Some(PATIENCE))
            .expect("the timeout is not zero");
        socket
    }

    /// A `gpuvet` command for this node, not yet started.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = crate::gpuvet(args);
        command
            .arg("--config")
            .arg(self.config())
            .args(["--node", &self.name]);
        command
    }

    /// Runs `gpuvet` on this node.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Outcome {
        crate::run(&mut self.command(args))
    }

    /// Runs `gpuvet --json` on this node, and asserts that it exits 0 or 1.
    #[track_caller]
    pub fn ask(&self, args: &[&str]) -> Answer {
        crate::run(self.command(args).arg("--json")).answer()
    }
}
