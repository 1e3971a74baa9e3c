//! The configuration file. Every key is optional, and an unknown key is an error.

#[cfg(test)]
mod documented;
mod parse;
mod site_check;
mod values;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use crate::model::{
    self, Check, Class, ComputeMode, Ecc, ExpectedSettings, Hostlist, Mode, NodeField, OnFault,
    OnLeftover, Policy, RepairMethod, Watts,
};

pub use parse::ConfigError;
pub use site_check::{HookName, SiteCheck};
pub use values::{Budget, CommandLine};

pub const DEFAULT_PATH: &str = "/etc/gpuvet/gpuvet.toml";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    #[serde(deserialize_with = "values::word")]
    pub mode: Mode,
    pub paths: Paths,
    pub checks: Checks,
    pub expect: Expect,
    pub processes: Processes,
    pub timeouts: Timeouts,
    pub xid: Xid,
    pub drain: Drain,
    pub jobs: Jobs,
    pub repair: Repair,
    pub test: Test,
    pub cluster: Cluster,
    /// Overrides have the shape of the whole file, so their mistakes are reported in the same way.
    nodes: Vec<toml::Spanned<Config>>,
    #[serde(rename = "match", deserialize_with = "values::hostlist")]
    hosts: Option<Hostlist>,
    /// The `match` of each override that does not apply to this node.
    #[serde(skip)]
    pub unmatched: Vec<Hostlist>,
}

impl Config {
    pub fn policy(&self) -> Policy {
        let site_checks = self.checks.site.iter().filter(|(_, check)| check.is_on());
        Policy {
            mode: self.mode,
            disabled: self.checks.disable.clone(),
            expect: model::Expect {
                gpus: self.expect.gpus,
                nvlinks: self.expect.nvlinks,
            },
            boot_grace: self.timeouts.boot_grace,
            lookback: self.xid.lookback,
            classes: self.xid.class.clone(),
            drain_on: self.checks.drain_on.clone(),
            settings: ExpectedSettings {
                mig: self.expect.mig,
                ecc: self.expect.ecc.map(Ecc),
                compute_mode: self.expect.compute_mode,
                power_limit: self.expect.power_limit,
                driver: self.expect.driver.clone(),
            },
            leftover: self.processes.leftover,
            site_checks: site_checks.map(|(name, _)| name.clone()).collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Paths {
    #[serde(deserialize_with = "values::absolute")]
    pub host_root: PathBuf,
    #[serde(deserialize_with = "values::absolute")]
    pub state_dir: PathBuf,
    #[serde(deserialize_with = "values::library")]
    pub nvml_library: PathBuf,
    #[serde(deserialize_with = "values::library")]
    pub cuda_library: PathBuf,
    #[serde(deserialize_with = "values::absolute")]
    pub slurm_bin_dir: Option<PathBuf>,
    #[serde(deserialize_with = "values::absolute")]
    pub slurm_conf: Option<PathBuf>,
    #[serde(deserialize_with = "values::absolute")]
    pub metrics_file: Option<PathBuf>,
}

impl Default for Paths {
    fn default() -> Self {
        Self {
            host_root: "/".into(),
            state_dir: "/var/lib/gpuvet".into(),
            nvml_library: "libnvidia-ml.so.1".into(),
            cuda_library: "libcuda.so.1".into(),
            slurm_bin_dir: None,
            slurm_conf: None,
            metrics_file: None,
        }
    }
}

impl Paths {
    pub fn on_host(&self, path: impl AsRef<Path>) -> PathBuf {
        self.host_root.join(path)
    }

    /// Holds the locks, and the state when its own directory cannot be written. Emptied at boot.
    pub fn run_dir(&self) -> PathBuf {
        self.on_host("run/gpuvet")
    }

    fn fill_in(&mut self, node: &str) {
        let required = [
            &mut self.host_root,
            &mut self.state_dir,
            &mut self.nvml_library,
            &mut self.cuda_library,
        ];
        for path in required
            .into_iter()
            .chain(&mut self.slurm_bin_dir)
            .chain(&mut self.slurm_conf)
            .chain(&mut self.metrics_file)
        {
            *path = path.to_string_lossy().replace("%n", node).into();
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Checks {
    #[serde(deserialize_with = "values::words")]
    pub disable: Vec<Check>,
    #[serde(deserialize_with = "values::words")]
    pub drain_on: Vec<Check>,
    pub site: BTreeMap<String, SiteCheck>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Expect {
    #[serde(deserialize_with = "values::some_count")]
    pub gpus: Option<usize>,
    #[serde(deserialize_with = "values::some_count")]
    pub nvlinks: Option<usize>,
    pub mig: Option<bool>,
    pub ecc: Option<bool>,
    #[serde(deserialize_with = "values::some_word")]
    pub compute_mode: Option<ComputeMode>,
    #[serde(deserialize_with = "values::watts")]
    pub power_limit: Option<Watts>,
    #[serde(deserialize_with = "values::version")]
    pub driver: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Processes {
    #[serde(deserialize_with = "values::word")]
    pub leftover: OnLeftover,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Timeouts {
    #[serde(deserialize_with = "values::deadline")]
    pub probe: Duration,
    /// For each of a hook's errands: the node's drain, the job's requeue, the comment in accounting.
    #[serde(deserialize_with = "values::deadline")]
    pub slurm: Duration,
    #[serde(deserialize_with = "values::duration")]
    pub boot_grace: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            probe: Duration::from_secs(30),
            slurm: Duration::from_secs(15),
            boot_grace: Duration::from_secs(5 * 60),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Xid {
    #[serde(deserialize_with = "values::duration")]
    pub lookback: Duration,
    #[serde(deserialize_with = "values::classes")]
    pub class: BTreeMap<u32, Class>,
}

impl Default for Xid {
    fn default() -> Self {
        Self {
            lookback: Duration::from_secs(60 * 60),
            class: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Drain {
    pub budget: Budget,
    pub command: Option<CommandLine>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Jobs {
    #[serde(deserialize_with = "values::word")]
    pub comment: CommentField,
    #[serde(deserialize_with = "values::count")]
    pub max_requeues: u32,
    pub watch: bool,
    #[serde(deserialize_with = "values::word")]
    pub on_fault: OnFault,
    #[serde(deserialize_with = "values::duration")]
    pub stop_grace: Duration,
}

impl Default for Jobs {
    fn default() -> Self {
        Self {
            comment: CommentField::Admin,
            max_requeues: 3,
            watch: true,
            on_fault: OnFault::Warn,
            stop_grace: Duration::from_secs(10),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CommentField {
    Admin,
    System,
    Off,
}

impl CommentField {
    pub fn slurm_name(self) -> Option<&'static str> {
        match self {
            Self::Admin => Some("AdminComment"),
            Self::System => Some("SystemComment"),
            Self::Off => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cluster {
    #[serde(deserialize_with = "values::word")]
    pub publish: Publish,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Publish {
    #[default]
    Auto,
    Comment,
    Extra,
    Off,
}

impl Publish {
    pub fn field(self, mode: Mode) -> Option<NodeField> {
        match (self, mode) {
            (Self::Off, _) | (Self::Auto, Mode::DryRun) => None,
            (Self::Auto | Self::Comment, _) => Some(NodeField::Comment),
            (Self::Extra, _) => Some(NodeField::Extra),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Repair {
    #[serde(deserialize_with = "values::word")]
    pub allow: Allow,
    pub resume: bool,
    pub reset_command: CommandLine,
    pub verify_command: Option<CommandLine>,
}

impl Default for Repair {
    fn default() -> Self {
        let reset_command = CommandLine {
            program: "/usr/bin/nvidia-smi".into(),
            arguments: vec!["--gpu-reset".into()],
        };
        Self {
            allow: Allow::None,
            resume: true,
            reset_command,
            verify_command: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Test {
    #[serde(deserialize_with = "values::words")]
    pub when: Vec<TestMoment>,
    /// For each step on each GPU.
    #[serde(deserialize_with = "values::deadline")]
    pub timeout: Duration,
}

impl Default for Test {
    fn default() -> Self {
        Self {
            when: Vec::new(),
            timeout: Duration::from_secs(2 * 60),
        }
    }
}

/// When a hook puts the GPUs to work.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TestMoment {
    Prolog,
    FailedJob,
    Repair,
}

/// The most that gpuvet may do to a node without being asked.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Allow {
    None,
    Reset,
    Reboot,
}

impl Allow {
    pub fn permits(self, method: RepairMethod) -> bool {
        match self {
            Self::None => false,
            Self::Reset => method == RepairMethod::Reset,
            Self::Reboot => true,
        }
    }
}
