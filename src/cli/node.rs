//! What commands know of the node that they run on.

use std::io::{self, Write};

use anyhow::bail;

use super::Common;
use crate::hooks::{self, DryRun, Process, Real};
use crate::host::store::{Store, Trouble};
use crate::host::sysfs;
use crate::model::config::Config;
use crate::model::{Depth, State, printable};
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

impl Common {
    /// This node, for a command that cannot do without its state.
    pub(super) fn node(&self) -> anyhow::Result<Node> {
        let node = Node::open(self.options.node(), self.options.load()?);
        for trouble in &node.troubles {
            if matches!(trouble, Trouble::Unreadable(..)) && !rustix::process::geteuid().is_root() {
                bail!("{trouble}; run as root");
            }
            let _ = writeln!(io::stderr(), "gpuvet: {trouble}");
        }
        Ok(node)
    }

    /// The same, for a command that speaks for the node's holds. It must not answer for another machine.
    pub(super) fn own_node(&self) -> anyhow::Result<Node> {
        let node = self.node()?;
        let Some(name) = self.options.other_name() else {
            return Ok(node);
        };
        let this = match &node.state.node {
            Some(saved) if saved != name => format!("is {}", printable(saved)),
            None if node.is_unused() => "has no NVIDIA GPU and no gpuvet state".into(),
            _ => return Ok(node),
        };
        let name = printable(name);
        bail!("this machine {this}, so it cannot speak for {name}; run the command on {name}")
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
        self.state == State::default()
            && sysfs::read(&self.config.paths, Depth::Gate).bus.is_empty()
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

    /// Saves an administrator's decision.
    pub fn overrule(&self, event: Event) -> anyhow::Result<Process> {
        let mut real = Real::new(&self.name, &self.config, |_| {});
        let process = hooks::run(event, &mut real);
        if !real.is_saved_for_good {
            bail!(
                "this was not saved in {}, so it lasts until the next boot at most; \
                 run the command again when that directory can be written",
                self.config.paths.state_dir.display()
            );
        }
        Ok(process)
    }
}
