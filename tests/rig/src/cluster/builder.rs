//! Setting a cluster up and starting it.

use std::env;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use nvml_sim::Board;

use super::{Cluster, script};
use crate::{Hook, Node, built, files, jobs::WAITER, site::Site, write_file, write_script};

const PLUGIN: &str = "libgpuvet.so";
/// The clusters are set up with the very lines that sites are given.
const SLURM_CONF: &str = include_str!("../../../../etc/slurm.conf");
const PLUGSTACK_CONF: &str = include_str!("../../../../etc/plugstack.conf");

/// The choices that are made before a [`Cluster`] starts.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ClusterBuilder {
    accounting: bool,
    configless: bool,
    timed_health_check: bool,
    without_slurm_conf_setting: bool,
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

    /// Leaves `paths.slurm-conf` unset, so that a health check knows only what a prolog has been told.
    pub fn without_slurm_conf_setting(mut self) -> Self {
        self.without_slurm_conf_setting = true;
        self
    }

    /// The nodes fetch their configuration from the controller.
    pub fn configless(mut self) -> Self {
        self.configless = true;
        self
    }

    /// slurmd runs the health check as it starts and every other second. Otherwise it runs only
    /// at [`Cluster::healthcheck`].
    pub fn timed_health_check(mut self) -> Self {
        self.timed_health_check = true;
        self.slurm_conf("HealthCheckInterval=2")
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
    /// Here and in the next two methods, `{dir}` stands for [`Cluster::dir`]. The programs for
    /// slurmd to run are in `{dir}/hooks`.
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
        site.configure("timeouts = { probe = '10s', slurm = '60s' }");
        for toml in &self.config {
            site.configure(toml);
        }
        write_file(site.dir().join("work/wait.sh"), WAITER);
        let node = |name| Node::at(Arc::clone(&site), name, Board::H100.scenario(name));
        let [n1, n2, n3] = ["n1", "n2", "n3"].map(node);
        if !self.without_gpuvet {
            install_gpuvet(&site, files::link_or_install);
            self.wrap_hooks(&site);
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
            .env("CONFIGLESS", flag(self.configless))
            .env("ROOT", env::var_os("SLURM_ROOT").unwrap_or_default())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log)
            .process_group(0); // It must outlive a Ctrl-C, to clean up.
        command
    }

    fn slurm_lines(&self) -> String {
        let shipped = SLURM_CONF.replace("/usr/sbin/", "{dir}/hooks/");
        let is_wanted = |line: &&str| {
            !self.without_gpuvet && (self.timed_health_check || !line.starts_with("HealthCheck"))
        };
        let mut own: Vec<&str> = settings(&shipped).filter(is_wanted).collect();
        // A requeued job waits for its credential to expire: two minutes, by default.
        own.push("AuthInfo=socket={dir}/run/munge.sock,cred_expire=5");
        overridden(&own, &self.slurm_conf).join("\n")
    }

    fn plugin_line(&self) -> String {
        if self.without_plugin {
            return String::new();
        }
        let shipped: String = settings(PLUGSTACK_CONF).collect();
        let line = shipped.replace("/usr/lib/gpuvet/spank_gpuvet.so", "{dir}/bin/libgpuvet.so");
        let own = [
            "config={dir}/etc/gpuvet.toml",
            "gpuvet={dir}/bin/gpuvet-step",
        ];
        format!(
            "{line} {}",
            overridden(&own, &self.plugin_options).join(" ")
        )
    }

    /// Points the hooks at this cluster's files, since those are not in the usual places.
    fn wrap_hooks(&self, site: &Site) {
        if !self.configless && !self.without_slurm_conf_setting {
            site.configure(&format!("paths.slurm-conf = {:?}", site.slurm_conf()));
        }
        for hook in Hook::ALL {
            let program = site.dir().join("bin").join(hook.program());
            let variables = format!("GPUVET_CONFIG={:?}", site.config());
            // slurmd gives its scripts no PATH.
            let body = format!("unset PATH\n{variables} exec {program:?}");
            write_script(site.dir().join("hooks").join(hook.program()), &body);
        }
    }
}

/// A file's lines, less the comments and the empty ones.
fn settings(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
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

/// Puts gpuvet where every user and every Slurm root can see it.
pub(super) fn install_gpuvet(site: &Site, put: fn(&Path, &Path)) {
    let hooks = Hook::ALL.map(Hook::program);
    for name in ["gpuvet", "gpuvet-step", PLUGIN].into_iter().chain(hooks) {
        put(&built(name), &site.dir().join("bin").join(name));
    }
}
