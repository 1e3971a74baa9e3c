//! Works out which GPUs Slurm means.

use itertools::Itertools;

use crate::model::{Allocation, GpuRequest, GresLayout, KnownGpu, Share};

pub fn allocate(request: &GpuRequest, gpus: &[KnownGpu]) -> Allocation {
    let is_uuid = |name: &String| name.starts_with("GPU-") || name.starts_with("MIG-");
    let shares = if request.visible.iter().any(is_uuid) {
        let place = |(place, name): (usize, &String)| {
            Some(Share {
                position: request.positions.get(place).copied(),
                ..by_uuid(name, gpus)?
            })
        };
        request.visible.iter().enumerate().map(place).collect()
    } else if request.positions.is_empty() && request.layout == GresLayout::NoGpuGres {
        return Allocation::WholeNode;
    } else {
        by_position(request, gpus)
    };
    shares.map_or(Allocation::Unmapped, Allocation::Gpus)
}

fn by_uuid(name: &str, gpus: &[KnownGpu]) -> Option<Share> {
    // Drivers before 470 spell an instance as MIG-GPU-<uuid>/<GPU instance>/<compute instance>.
    let mut old_style = name.strip_prefix("MIG-").unwrap_or(name).split('/');
    let (parent, instance) = (old_style.next()?, old_style.next());

    gpus.iter().find_map(|gpu| {
        let mig_instance = if gpu.id.uuid.as_ref().is_some_and(|uuid| uuid.0 == parent) {
            instance.and_then(|id| id.parse().ok())
        } else {
            gpu.board
                .mig_instances
                .iter()
                .find(|instance| instance.uuid.0 == name)?
                .id
        };
        Some(Share {
            gpu: gpu.id.clone(),
            position: None,
            mig_instance,
        })
    })
}

fn by_position(request: &GpuRequest, gpus: &[KnownGpu]) -> Option<Vec<Share>> {
    // Under MIG the positions count instances, and only UUIDs say whose they are.
    if !request.positions.is_empty() && gpus.iter().any(|gpu| !gpu.board.mig_instances.is_empty()) {
        return None;
    }
    let with_minor = |minor: &u32| gpus.iter().find(|gpu| gpu.board.minor == Some(*minor));
    let in_pci_order = gpus.iter().sorted_by_key(|gpu| gpu.id.pci);
    let list: Vec<Option<&KnownGpu>> = match &request.layout {
        GresLayout::Listed(minors) => minors.iter().map(with_minor).collect(),
        GresLayout::Detected(minors) => {
            let is_configured =
                |gpu: &&KnownGpu| gpu.board.minor.is_some_and(|minor| minors.contains(&minor));
            in_pci_order.filter(is_configured).map(Some).collect()
        }
        GresLayout::PciOrder | GresLayout::NoGpuGres => in_pci_order.map(Some).collect(),
    };
    let share = |position: &u32| {
        let gpu = (*list.get(*position as usize)?)?;
        Some(Share {
            gpu: gpu.id.clone(),
            position: Some(*position),
            mig_instance: None,
        })
    };
    request.positions.iter().map(share).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Board, GpuUuid, MigInstance};
    use crate::testing::gpu_id;

    /// Four GPUs whose minors run against PCI order.
    fn gpus() -> Vec<KnownGpu> {
        let known = |index| KnownGpu {
            id: gpu_id(index),
            board: Board {
                minor: Some(3 - u32::from(index)),
                ..Board::default()
            },
            ..KnownGpu::default()
        };
        (0..4).map(known).collect()
    }

    fn indexes(
        positions: &[u32],
        visible: &[&str],
        layout: GresLayout,
        gpus: &[KnownGpu],
    ) -> Option<Vec<u32>> {
        let visible = visible.iter().map(ToString::to_string).collect();
        match allocate(
            &GpuRequest {
                positions: positions.to_vec(),
                visible,
                layout,
            },
            gpus,
        ) {
            Allocation::Gpus(shares) => shares.iter().map(|share| share.gpu.index).collect(),
            _ => None,
        }
    }

    #[test]
    fn positions_follow_the_order_of_the_gres_list() {
        assert_eq!(
            indexes(&[0, 1], &[], GresLayout::PciOrder, &gpus()),
            Some(vec![0, 1])
        );
        assert_eq!(
            indexes(&[0, 1], &[], GresLayout::Listed(vec![0, 2]), &gpus()),
            Some(vec![3, 1])
        );
        assert_eq!(
            indexes(&[0, 1], &[], GresLayout::Detected(vec![0, 2]), &gpus()),
            Some(vec![1, 3])
        );
        assert_eq!(indexes(&[4], &[], GresLayout::PciOrder, &gpus()), None);
    }

    #[test]
    fn uuids_outrank_positions_and_name_an_instances_parent() {
        let mut gpus = gpus();
        gpus[1].board.mig_instances = vec![MigInstance {
            uuid: GpuUuid("MIG-x".into()),
            id: Some(5),
        }];
        let visible = ["GPU-2", "MIG-x", "MIG-GPU-3/1/0"];
        assert_eq!(
            indexes(&[0, 1, 2], &visible, GresLayout::PciOrder, &gpus),
            Some(vec![2, 1, 3])
        );
        assert_eq!(
            indexes(&[0], &["MIG-other"], GresLayout::PciOrder, &gpus),
            None
        );
        assert_eq!(indexes(&[0], &["0"], GresLayout::PciOrder, &gpus), None);
    }
}
