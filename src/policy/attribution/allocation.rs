//! Works out which GPUs Slurm means.

use itertools::Itertools;

use crate::model::{Allocation, GpuRequest, GresLayout, KnownGpu, Share};

pub fn allocate(request: &GpuRequest, gpus: &[KnownGpu]) -> Allocation {
    let is_uuid = |name: &String| name.starts_with("GPU-") || name.starts_with("MIG-");
    let list = gres_list(&request.layout, gpus);
    let by_position = |position: u32| {
        Some(Share {
            gpu: (*list.get(position as usize)?)?.id.clone(),
            position: Some(position),
            mig_instance: None,
        })
    };
    let shares = if request.visible.iter().any(is_uuid) {
        // Before Slurm 26.05, a whole GPU beside MIG instances is still a number.
        let share = |(place, name): (usize, &String)| {
            let position = request.positions.get(place).copied();
            match is_uuid(name) {
                true => Some(Share {
                    position,
                    ..by_uuid(name, gpus)?
                }),
                false => by_position(position?),
            }
        };
        request.visible.iter().enumerate().map(share).collect()
    } else if request.positions.is_empty() && request.layout == GresLayout::NoGpuGres {
        return Allocation::WholeNode;
    } else {
        let positions = request.positions.iter().copied();
        positions.map(by_position).collect::<Option<_>>()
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

/// The GPU at each place in Slurm's list for this node, where that is certain.
fn gres_list<'a>(layout: &GresLayout, gpus: &'a [KnownGpu]) -> Vec<Option<&'a KnownGpu>> {
    let with_minor = |minor: &u32| gpus.iter().find(|gpu| gpu.board.minor == Some(*minor));
    let has_instances = |gpu: &KnownGpu| !gpu.board.mig_instances.is_empty();
    let in_pci_order = gpus.iter().sorted_by_key(|gpu| gpu.id.pci);
    match layout {
        // Each MIG instance takes a place, but only its UUID says which one a job has.
        GresLayout::PciOrder | GresLayout::NoGpuGres => {
            let places = |gpu| match has_instances(gpu) {
                true => vec![None; gpu.board.mig_instances.len()],
                false => vec![Some(gpu)],
            };
            in_pci_order.flat_map(places).collect()
        }
        // Device files do not say where the instances stand among them.
        _ if gpus.iter().any(has_instances) => Vec::new(),
        GresLayout::Listed(minors) => minors.iter().map(with_minor).collect(),
        GresLayout::Detected(minors) => {
            let is_configured =
                |gpu: &&KnownGpu| gpu.board.minor.is_some_and(|minor| minors.contains(&minor));
            in_pci_order.filter(is_configured).map(Some).collect()
        }
    }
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
        assert_eq!(indexes(&[1], &["1"], GresLayout::PciOrder, &gpus), None);
        assert_eq!(
            indexes(&[0], &["0"], GresLayout::Listed(vec![3]), &gpus),
            None
        );
    }
}
