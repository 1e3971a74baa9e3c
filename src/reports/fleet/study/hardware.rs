//! How many GPUs the fleet has, and of what kind. Logs tell only of the ones that failed.

use std::collections::BTreeSet;
use std::str::FromStr;

use crate::model::{BadHostlist, Hostlist};
use crate::reports::fleet::NodeName;

#[derive(Clone, Debug, Default)]
pub struct Hardware {
    pub gpus: Option<u64>,
    pub gpus_per_node: Option<u32>,
    pub memory_gb: Option<f64>,
    pub models: Vec<Model>,
}

/// Nodes with the same GPUs.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub name: String,
    pub gpus_per_node: u32,
    pub memory_gb: Option<f64>,
    pub nodes: BTreeSet<NodeName>,
}

impl Hardware {
    pub fn gpus(&self) -> Option<u64> {
        self.gpus
            .or_else(|| self.models.iter().map(Model::gpus).reduce(|a, b| a + b))
    }

    pub fn nodes(&self) -> Option<u64> {
        let by_gpus = self.gpus.zip(self.gpus_per_node);
        let by_gpus = by_gpus.map(|(gpus, each)| gpus.div_ceil(each.into()));
        let by_model = self.models.iter().map(|model| model.nodes.len() as u64);
        by_gpus.or(by_model.reduce(|a, b| a + b))
    }

    /// Of the average GPU.
    pub fn memory_gb(&self) -> Option<f64> {
        let each = self
            .models
            .iter()
            .map(|model| Some(model.memory_gb? * model.gpus() as f64));
        let gpus: u64 = self.models.iter().map(Model::gpus).sum();
        let mean = each
            .sum::<Option<f64>>()
            .filter(|_| gpus > 0)
            .map(|all| all / gpus as f64);
        self.memory_gb.or(mean)
    }

    pub fn gpus_in(&self, node: &NodeName) -> Option<u32> {
        let model = self.models.iter().find(|model| model.nodes.contains(node));
        model
            .map(|model| model.gpus_per_node)
            .or(self.gpus_per_node)
    }
}

impl Model {
    pub fn gpus(&self) -> u64 {
        self.nodes.len() as u64 * u64::from(self.gpus_per_node)
    }

    /// From lines of `sinfo -N -h -o '%N %G'`, such as `n1 gpu:h100:4(S:0-1),shard:8`.
    pub fn from_sinfo(text: &str) -> Vec<Self> {
        let mut models: Vec<Self> = Vec::new();
        for (node, gres) in text.lines().filter_map(|line| line.trim().split_once(' ')) {
            let Some((name, gpus_per_node)) = gpus_in_gres(gres) else {
                continue;
            };
            let node = NodeName::of(node);
            let is_alike =
                |model: &&mut Self| model.name == name && model.gpus_per_node == gpus_per_node;
            match models.iter_mut().find(is_alike) {
                Some(model) => model.nodes.extend([node]),
                None => models.push(Self {
                    name,
                    gpus_per_node,
                    memory_gb: None,
                    nodes: [node].into(),
                }),
            }
        }
        models
    }
}

/// A node with several types of GPU is a model of its own.
fn gpus_in_gres(gres: &str) -> Option<(String, u32)> {
    let each = gres.trim().split(',').filter_map(|item| {
        let typed = item.split('(').next()?.strip_prefix("gpu:")?;
        let (name, count) = typed.rsplit_once(':').unwrap_or(("GPU", typed));
        Some((name.to_owned(), count.parse::<u32>().ok()?))
    });
    each.reduce(|(names, total), (name, count)| {
        (format!("{names}+{name}"), total.saturating_add(count))
    })
}

#[derive(Debug, thiserror::Error)]
pub enum BadModel {
    #[error("expected NAME:GPUS-PER-NODE:GB:NODES, such as H100:4:96:gh[001-152]")]
    Syntax,
    #[error(transparent)]
    Nodes(#[from] BadHostlist),
}

impl FromStr for Model {
    type Err = BadModel;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let [name, gpus, memory, nodes] = text.split(':').map(str::trim).collect::<Vec<_>>()[..]
        else {
            return Err(BadModel::Syntax);
        };
        let positive = |text: &str| {
            text.parse::<u32>()
                .ok()
                .filter(|n| *n > 0)
                .ok_or(BadModel::Syntax)
        };
        Ok(Self {
            name: name.to_owned(),
            gpus_per_node: positive(gpus)?,
            memory_gb: Some(positive(memory)?.into()),
            nodes: nodes
                .parse::<Hostlist>()?
                .expand()
                .iter()
                .map(|node| NodeName::of(node))
                .collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sinfo_lists_a_node_once_for_each_partition_but_it_counts_once() {
        let text = "n1 gpu:h100:4(S:0,2),shard:8\nn1 gpu:h100:4(S:0,2)\nn2 gpu:h100:4\nn3 gpu:2\nc1 (null)\n";
        let models = Model::from_sinfo(text);
        let sizes: Vec<_> = models
            .iter()
            .map(|model| (&*model.name, model.gpus()))
            .collect();
        assert_eq!(sizes, [("h100", 8), ("GPU", 2)]);
    }
}
