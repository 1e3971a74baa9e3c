//! Names the GPUs that could not name themselves.

use crate::model::{BusOwner, GpuId, Hardware, PciAddress, State};

/// A lost or hung GPU is only an index to NVML. Memory, or else elimination, gives its address.
pub fn identify(hardware: &mut Hardware, state: &State) {
    let Hardware { host, probe } = hardware;
    let claimed = probe.gpus.iter().filter_map(|gpu| gpu.id.pci);
    let claimed: Vec<PciAddress> = claimed.chain(probe.hidden.iter().copied()).collect();
    let on_bus = host
        .bus
        .iter()
        .filter(|gpu| gpu.owner == BusOwner::Us)
        .map(|gpu| gpu.pci);
    let unclaimed: Vec<PciAddress> = on_bus.filter(|pci| !claimed.contains(pci)).collect();

    let nameless: Vec<&mut GpuId> = probe
        .gpus
        .iter_mut()
        .map(|gpu| &mut gpu.id)
        .filter(|id| id.pci.is_none())
        .collect();
    // NVML counts in PCI order.
    let by_elimination = nameless.len() == unclaimed.len();
    for (place, id) in nameless.into_iter().enumerate() {
        let remembered = state
            .known(id)
            .and_then(|known| known.id.pci)
            .filter(|pci| !claimed.contains(pci));
        id.pci = remembered.or_else(|| by_elimination.then(|| unclaimed[place]));
    }

    for gpu in probe
        .gpus
        .iter_mut()
        .filter(|gpu| gpu.id.uuid.is_none() && gpu.id.pci.is_some())
    {
        gpu.id.uuid = state.known(&gpu.id).and_then(|known| known.id.uuid.clone());
    }
}
