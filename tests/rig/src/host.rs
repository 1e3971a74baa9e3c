//! What the kernel and the driver show under `/proc` and `/sys`.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use nvml_sim::{Gpu, PciAddress, Peer, Scenario};

use crate::{Node, write_file};

const GPU_CLASS: u32 = 0x03_0200;
const SWITCH_CLASS: u32 = 0x06_8000;
const AMPERE: u32 = 7;
const FABRIC_MANAGER: &str = "proc/2210";

impl Node {
    /// Writes a file below the node's host root, such as `proc/driver/nvidia/params`.
    pub fn write(&self, path: &str, contents: &str) {
        write_file(self.root().join(path), contents);
    }

    /// Takes a GPU off the PCI bus and out of NVML's list. Later GPUs move down an index there,
    /// but this rig's own methods go on counting as on the healthy node.
    pub fn unplug(&self, gpu: usize) {
        self.leave_driver(gpu);
        remove(self.device_dir(self.healthy.gpus[gpu].pci));
    }

    /// Hands a GPU to another driver, such as `vfio-pci`. It stays on the bus but leaves NVML.
    pub fn rebind(&self, gpu: usize, driver: &str) {
        self.leave_driver(gpu);
        self.bind(self.healthy.gpus[gpu].pci, driver);
    }

    /// Ends the Fabric Manager process, which only A100 switch boards show.
    pub fn stop_fabric_manager(&self) {
        remove(self.root().join(FABRIC_MANAGER));
    }

    pub(crate) fn populate(&self, scenario: &Scenario) {
        fs::create_dir_all(self.root().join("sys/bus/pci/devices")).expect("the root is writable");
        self.write("proc/1/comm", "systemd\n");
        let Some(first) = scenario.gpus.first() else {
            return;
        };

        let driver = &scenario.driver;
        self.write("sys/module/nvidia/version", &format!("{driver}\n"));
        self.write(
            "proc/driver/nvidia/params",
            "RmLogonRC: 1\nNvLinkDisable: 0\n",
        );
        self.write(
            "proc/driver/nvidia/version",
            &format!("NVRM version: NVIDIA UNIX x86_64 Kernel Module  {driver}\n"),
        );
        for gpu in &scenario.gpus {
            self.add_gpu(gpu);
        }

        let switches = switches(scenario);
        let is_a100 = first.architecture == AMPERE;
        for &switch in &switches {
            self.add_device(
                switch,
                SWITCH_CLASS,
                if is_a100 { 0x1af1 } else { 0x22a3 },
                0,
            );
            self.bind(switch, "nvidia-nvswitch");
        }
        if is_a100 && !switches.is_empty() {
            // The kernel keeps 15 characters of a process's name.
            self.write(&format!("{FABRIC_MANAGER}/comm"), "nv-fabricmanage\n");
        }
    }

    fn add_gpu(&self, gpu: &Gpu) {
        let Gpu {
            name,
            uuid,
            pci,
            minor,
            ..
        } = gpu;
        self.add_device(*pci, GPU_CLASS, gpu.device_id, gpu.numa_node);
        self.bind(*pci, "nvidia");
        let information = format!(
            "Model: \t\t {name}\nIRQ:   \t\t 16\nGPU UUID: \t {uuid}\nBus Type: \t PCIe\n\
             Bus Location: \t {pci}.0\nDevice Minor: \t {minor}\nGPU Excluded:\t No\n"
        );
        write_file(self.driver_dir(*pci).join("information"), information);
    }

    fn add_device(&self, address: PciAddress, class: u32, device_id: u16, numa_node: u32) {
        let first_cpu = numa_node * 8;
        for (file, value) in [
            ("vendor", "0x10de".to_owned()),
            ("class", format!("{class:#08x}")),
            ("device", format!("{device_id:#06x}")),
            ("numa_node", numa_node.to_string()),
            ("local_cpulist", format!("{first_cpu}-{}", first_cpu + 7)),
        ] {
            write_file(self.device_dir(address).join(file), value + "\n");
        }
    }

    fn bind(&self, address: PciAddress, driver: &str) {
        let driver = self.root().join("sys/bus/pci/drivers").join(driver);
        let link = self.device_dir(address).join("driver");
        let draft = link.with_extension("new");
        fs::create_dir_all(&driver)
            .and_then(|()| symlink(&driver, &draft))
            .and_then(|()| fs::rename(&draft, link))
            .expect("the driver link can be made");
    }

    fn leave_driver(&self, gpu: usize) {
        let address = self.healthy.gpus[gpu].pci;
        remove(self.driver_dir(address));
        self.edit(|scenario| scenario.gpus.retain(|gpu| gpu.pci != address));
    }

    fn device_dir(&self, address: PciAddress) -> PathBuf {
        self.root().join(format!("sys/bus/pci/devices/{address}.0"))
    }

    fn driver_dir(&self, address: PciAddress) -> PathBuf {
        self.root()
            .join(format!("proc/driver/nvidia/gpus/{address}.0"))
    }
}

fn switches(scenario: &Scenario) -> BTreeSet<PciAddress> {
    let links = scenario.gpus.iter().flat_map(|gpu| &gpu.links);
    links
        .filter_map(|link| match link.peer? {
            Peer::Switch(address) => Some(address),
            Peer::Gpu(_) | Peer::RemoteSwitch => None,
        })
        .collect()
}

fn remove(dir: PathBuf) {
    fs::remove_dir_all(&dir)
        .unwrap_or_else(|error| panic!("cannot remove {}: {error}", dir.display()));
}
