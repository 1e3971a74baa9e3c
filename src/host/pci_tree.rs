//! Which GPUs lie below a PCIe port, by the paths in `/sys`.

use std::cell::OnceCell;
use std::fs;
use std::path::Path;

use super::sysfs::{attribute, entries, has_nvidias_driver};
use crate::checks::xid::Device;
use crate::model::config::Paths;
use crate::model::{PciAddress, PciFunction, PciRoute};

const DEVICES: &str = "sys/bus/pci/devices";
const PCI_BRIDGE: &str = "0x0604";

/// Nothing is read until a device has an error.
pub struct PciTree<'a> {
    paths: &'a Paths,
    /// An error can take a GPU off the bus, and its path with it.
    remembered: Vec<PciRoute>,
    present: OnceCell<Present>,
}

struct Present {
    gpus: Vec<PciRoute>,
    /// Every device that is not itself a port.
    endpoints: Vec<PciRoute>,
}

/// Where the driver's GPUs are now.
pub fn gpu_routes(paths: &Paths) -> Vec<PciRoute> {
    let devices = paths.on_host(DEVICES);
    entries(&paths.on_host("proc/driver/nvidia/gpus"))
        .filter_map(|gpu| route(&devices.join(gpu.file_name()?)))
        .collect()
}

impl<'a> PciTree<'a> {
    pub fn new(paths: &'a Paths, remembered: &[PciRoute]) -> Self {
        Self {
            paths,
            remembered: remembered.to_vec(),
            present: OnceCell::new(),
        }
    }

    pub fn look_up(&self, function: PciFunction) -> Device {
        let Present { gpus, endpoints } = self.present.get_or_init(|| self.read());
        if gpus.iter().any(|gpu| gpu.device == function.address) {
            return Device::Gpu;
        }
        let below = |routes: &[PciRoute]| -> Vec<PciAddress> {
            let routes = routes.iter().filter(|it| it.ports.contains(&function));
            routes.map(|route| route.device).collect()
        };
        match below(gpus)[..] {
            [] => Device::Other,
            [gpu] if below(endpoints).iter().all(|device| *device == gpu) => Device::PortOf(gpu),
            ref gpus => Device::SharedPort(gpus.to_vec()),
        }
    }

    fn read(&self) -> Present {
        let is_a_port =
            |device: &Path| attribute(device, "class").is_some_and(|it| it.starts_with(PCI_BRIDGE));
        let endpoints: Vec<PciRoute> = entries(&self.paths.on_host(DEVICES))
            .filter(|device| !is_a_port(device))
            .filter_map(|device| route(&device))
            .collect();

        let is_ours = |route: &&PciRoute| has_nvidias_driver(self.paths, route.device);
        let has_left = |gpu: &&PciRoute| endpoints.iter().all(|it| it.device != gpu.device);
        let ours = endpoints.iter().filter(is_ours);
        let mut gpus: Vec<PciRoute> = ours
            .chain(self.remembered.iter().filter(has_left))
            .cloned()
            .collect();
        // A card's sound and USB functions share its address.
        gpus.sort_by_key(|gpu| gpu.device);
        gpus.dedup_by_key(|gpu| gpu.device);
        Present { gpus, endpoints }
    }
}

/// `device` is a link such as `../../../devices/pci0000:16/0000:16:01.0/0000:18:00.0`.
fn route(device: &Path) -> Option<PciRoute> {
    let path = fs::read_link(device).unwrap_or_default();
    let above = path.parent().into_iter().flatten();
    Some(PciRoute {
        device: device.file_name()?.to_str()?.parse().ok()?,
        ports: above
            .filter_map(|name| name.to_str()?.parse().ok())
            .collect(),
    })
}
