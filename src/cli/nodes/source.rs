//! Asks Slurm about the nodes, and says what it would not tell.

use std::io::Cursor;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};

use crate::model::LiveConfig;
use crate::reports::cluster::{self, NodeLine};
use crate::reports::fleet::input::Accounting;
use crate::reports::fleet::input::files::Blocks;
use crate::slurm::Slurm;

/// For each call. A person is waiting rather than a job, so the hooks' limit does not apply.
const PATIENCE: Duration = Duration::from_secs(60);
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// Every node, or only the one named.
pub fn nodes(slurm: &Slurm, only: Option<&str>) -> Result<Vec<NodeLine>> {
    slurm.allow(PATIENCE);
    match slurm.listed_nodes(only) {
        Ok(nodes) => Ok(nodes.into_iter().map(NodeLine::of).collect()),
        Err(error) if error.is_refusal_for("ermission denied") => {
            bail!(
                "Slurm hides its nodes from you (PrivateData in slurm.conf); ask as root or as an operator"
            )
        }
        Err(error) => Err(error).context("cannot ask Slurm about the nodes"),
    }
}

/// With these settings, Slurm may leave nodes out and give no sign of it.
pub fn what_may_be_hidden(slurm: &Slurm) -> Option<String> {
    if rustix::process::geteuid().is_root() {
        return None;
    }
    slurm.allow(PATIENCE);
    let config = LiveConfig::ask(slurm).ok()?;
    let mut private = config.flags("PrivateData");
    private.retain(|flag| ["nodes", "partitions"].contains(flag));
    (!private.is_empty()).then(|| {
        format!(
            "Slurm hides nodes from ordinary users (PrivateData={}), so some may be missing",
            private.join(",")
        )
    })
}

pub fn count_drains(slurm: &Slurm, nodes: &mut [NodeLine], period: SignedDuration) -> Result<()> {
    let now = Timestamp::now();
    slurm.allow(PATIENCE);
    let table = slurm
        .drain_table(&(now - period..now + CLOCK_SKEW))
        .context("past drains cannot be counted without Slurm's accounting")?;
    let mut accounting = Accounting::default();
    accounting.add_drains("sacctmgr", Blocks::new(Cursor::new(table)))?;
    cluster::count_drains(nodes, accounting.drains.unwrap_or_default(), now);
    Ok(())
}
