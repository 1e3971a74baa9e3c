//! Works out which GPUs Slurm means.

use itertools::Itertools;

use crate::model::{Allocation, DetectionOrder, GpuRequest, GresLayout, KnownGpu, Share};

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
type Places<'a> = Vec<Option<&'a KnownGpu>>;

fn gres_list<'a>(layout: &GresLayout, gpus: &'a [KnownGpu]) -> Places<'a> {
    let with_minor = |minor: &u32| gpus.iter().find(|gpu| gpu.board.minor == Some(*minor));
    let in_order = |gpus: Option<Vec<_>>, order| places(gpus.unwrap_or_default(), order);
    match layout {
        GresLayout::PciOrder | GresLayout::NoGpuGres => {
            places(gpus.iter().collect(), DetectionOrder::Pci)
        }
        GresLayout::Unlisted { count, order } => in_order(configured(gpus, *count), *order),
        GresLayout::InDoubt(_) => Vec::new(),
        // Device files do not say where the instances stand among them.
        _ if gpus.iter().any(has_instances) => Vec::new(),
        GresLayout::Listed(minors) => minors.iter().map(with_minor).collect(),
        GresLayout::Detected(minors) => {
            in_order(minors.iter().map(with_minor).collect(), DetectionOrder::Pci)
        }
    }
}

fn has_instances(gpu: &KnownGpu) -> bool {
    !gpu.board.mig_instances.is_empty()
}

/// Each MIG instance takes a place, but only its UUID says which one a job has.
fn places_of(gpu: &KnownGpu) -> Places<'_> {
    match has_instances(gpu) {
        true => vec![None; gpu.board.mig_instances.len()],
        false => vec![Some(gpu)],
    }
}

/// The GPUs that AutoDetect keeps. Of too many of one model, those are the ones with the lowest minors.
fn configured(gpus: &[KnownGpu], count: Option<usize>) -> Option<Vec<&KnownGpu>> {
    let found = gpus.iter().flat_map(places_of).count();
    let Some(count) = count.filter(|count| *count != found) else {
        return Some(gpus.iter().collect());
    };
    let are_alike =
        gpus.iter().map(|gpu| gpu.board.device_id).all_equal() && !gpus.iter().any(has_instances);
    let mut lowest = by_minor(gpus.iter().collect())?;
    lowest.truncate(count);
    (are_alike && count < found).then_some(lowest)
}

fn by_minor(mut gpus: Vec<&KnownGpu>) -> Option<Vec<&KnownGpu>> {
    gpus.sort_by_key(|gpu| gpu.board.minor);
    let all_have_one = gpus.iter().all(|gpu| gpu.board.minor.is_some());
    all_have_one.then_some(gpus)
}

fn places(gpus: Vec<&KnownGpu>, order: DetectionOrder) -> Places<'_> {
    let by_address = gpus.iter().copied().sorted_by_key(|gpu| gpu.id.pci);
    let by_address = by_address.flat_map(places_of);
    let by_minor = by_minor(gpus).into_iter().flatten().flat_map(places_of);
    match order {
        DetectionOrder::Pci => by_address.collect(),
        DetectionOrder::Minor => by_minor.collect(),
        DetectionOrder::Either => {
            let if_agreed = |(one, other)| if one == other { one } else { None };
            by_address.zip(by_minor).map(if_agreed).collect()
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
    fn detected_gpus_are_mapped_only_where_their_choice_and_order_are_certain() {
        use DetectionOrder::{Either, Minor, Pci};
        let mut mixed = gpus();
        mixed[0].board.device_id = Some(0x1eb8);
        for (count, order, gpus, expected) in [
            (None, Pci, gpus(), Some(vec![0, 1])),
            (Some(4), Minor, mixed.clone(), Some(vec![3, 2])),
            (Some(2), Pci, gpus(), Some(vec![2, 3])),
            (Some(3), Pci, mixed, None),
            (Some(5), Pci, gpus(), None),
            (Some(4), Either, gpus(), None),
        ] {
            let layout = GresLayout::Unlisted { count, order };
            let found = indexes(&[0, 1], &[], layout, &gpus);
            assert_eq!(found, expected, "{count:?} in {order:?} order");
        }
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
