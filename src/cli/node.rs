//! What commands know of the node that they run on.

use anyhow::bail;

use super::Common;
use super::output::warn;
use crate::hooks::{self, DryRun, Process, Real};
use crate::host::store::{Store, Trouble};
use crate::host::{network, short_host_name, sysfs};
use crate::model::config::Config;
use crate::model::{Depth, Record, State, printable};
use crate::policy::{Blocker, Event};
use crate::slurm::Slurm;

pub struct Node {
    pub name: String,
    pub config: Config,
    /// As it was saved when the command began.
    pub state: State,
    pub troubles: Vec<Trouble>,
    pub slurm: Slurm,
}

#[derive(Debug, thiserror::Error)]
#[error("this machine {this}, so it cannot speak for {name}; run the command on {name}")]
pub struct AnotherMachine {
    this: String,
    name: String,
}

impl Common {
    /// This node, for a command that cannot do without its state.
    pub(super) fn node(&self) -> anyhow::Result<Node> {
        let node = Node::open(self.options.node(), self.options.load()?);
        for trouble in &node.troubles {
            if matches!(trouble, Trouble::Unreadable(..)) && !rustix::process::geteuid().is_root() {
                bail!("{trouble}; run as root");
            }
            if matches!(trouble, Trouble::Unreadable(..)) && node.state == State::default() {
                bail!("{trouble}; the node's holds cannot be known");
            }
            warn(trouble);
        }
        Ok(node)
    }

    /// The same, for a command that speaks for the node's holds. It must not answer for another machine.
    pub(super) fn own_node(&self) -> anyhow::Result<Node> {
        let node = self.node()?;
        let Some(name) = self.options.other_name() else {
            return Ok(node);
        };
        let name = printable(name);
        let this = match &node.state.node {
            Some(saved) if *saved == node.name => return Ok(node),
            Some(saved) => format!("is {}", printable(saved)),
            None if node.is_unused() => "has no NVIDIA GPU that gpuvet looks after".into(),
            None => match node.is_at_its_slurm_address() {
                Some(true) => return Ok(node),
                Some(false) => "is not at the address that Slurm has for that node".into(),
                None => {
                    warn(format_args!(
                        "no hook has run on this machine, so it may not be {name}; \
                         the answer is about this machine alone"
                    ));
                    return Ok(node);
                }
            },
        };
        Err(AnotherMachine { this, name }.into())
    }

    /// The name under which to give a reading of this machine, whatever `--node` says.
    pub(super) fn name_of_this_machine(&self, node: &Node) -> String {
        match &node.state.node {
            _ if self.options.other_name().is_none() => node.name.clone(),
            Some(saved) => saved.clone(),
            None if node.is_unused() => short_host_name(),
            None => node.name.clone(),
        }
    }
}

impl Node {
    pub fn open(name: String, config: Config) -> Self {
        let mut store = Store::new(&config.paths);
        let state = store.read();
        Self {
            troubles: store.take_troubles(),
            slurm: Slurm::on_node(&config, &state),
            name,
            config,
            state,
        }
    }

    /// As a login node is.
    pub fn is_unused(&self) -> bool {
        self.state.node.is_none()
            && self.state.holds.is_empty()
            && self.state.dry_run_holds.is_empty()
            && sysfs::read(&self.config.paths, Depth::Gate).bus.is_empty()
    }

    /// Until a hook has saved the node's name, only Slurm can tell whether it is this machine's.
    fn is_at_its_slurm_address(&self) -> Option<bool> {
        let slurm = Slurm::on_node(&self.config, &self.state);
        network::is_this_machine(&slurm.address(&self.name).ok()?)
    }

    /// How the hooks' own code would end, and what it would do on the way.
    pub fn dry_run(&self, event: Event) -> (Process, DryRun<'_>) {
        let mut dry_run = DryRun::new(&self.name, &self.config);
        (hooks::run(event, &mut dry_run), dry_run)
    }

    /// A dry run that must have been able to look at the node.
    pub fn inspect(&self, event: Event) -> anyhow::Result<Process> {
        let (process, _) = self.dry_run(event);
        match (&process.task.observation, &process.task.blocker) {
            (None, Some(Blocker::Trouble(trouble))) => bail!("{trouble}"),
            _ => Ok(process),
        }
    }

    /// Saves an administrator's decision. One that changes nothing leaves no state where there was none.
    pub fn overrule(&self, event: Event) -> anyhow::Result<Process> {
        if self.state == State::default() && !self.config.paths.state_dir.exists() {
            let (process, _) = self.dry_run(event.clone());
            let is_a_hold = |record: &Record| matches!(record, Record::Held { .. });
            if process.state.pause.is_none() && !process.records.iter().any(is_a_hold) {
                return Ok(process);
            }
        }
        let mut real = Real::new(&self.name, &self.config, |_| {});
        let process = hooks::run(event, &mut real);
        if !real.is_saved_for_good {
            bail!(
                "this was not saved in {}, so a reboot may undo it; \
                 run the command again when that directory can be written",
                self.config.paths.state_dir.display()
            );
        }
        Ok(process)
    }
}
