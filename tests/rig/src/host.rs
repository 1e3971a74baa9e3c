//! What the kernel and the driver show under `/proc` and `/sys`.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use nvml_sim::{Gpu, PciAddress, Peer, Scenario};

use crate::{Node, write_file};

const GPU_CLASS: u32 = 0x03_0200;
const SWITCH_CLASS: u32 = 0x06_8000;
const AMPERE: u32 = 7;
const B200: u16 = 0x2901;

/// A process in a node's `/proc`.
#[derive(Clone, Copy, Debug)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    /// The name that it was started under.
    pub name: &'static str,
    pub program: &'static str,
    pub uid: u32,
    pub cgroup: &'static str,
    /// As `ps` shows it: `S` for sleeping, `Z` for a zombie.
    pub state: char,
    /// In clock ticks since the boot.
    pub started: u64,
}

impl Process {
    /// As it runs on a healthy HGX board.
    pub const FABRIC_MANAGER: Self = Self {
        pid: 2210,
        parent: 1,
        name: "nv-fabricmanager",
        program: "/usr/bin/nv-fabricmanager",
        uid: 0,
        cgroup: "/system.slice/nvidia-fabricmanager.service",
        state: 'S',
        started: 3100,
    };
}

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

    /// Shows a process in `/proc`, in place of any that had its pid.
    pub fn spawn(&self, process: Process) {
        let Process {
            pid,
            parent,
            name,
            program,
            uid,
            cgroup,
            state,
            started,
        } = process;
        // The kernel keeps 15 characters of a process's name.
        let name = format!("{name:.15}");
        let unread = " 0".repeat(17);
        for (file, text) in [
            ("comm", name.clone()),
            ("cgroup", format!("0::{cgroup}")),
            (
                "status",
                format!("Name:\t{name}\nUid:\t{uid}\t{uid}\t{uid}\t{uid}"),
            ),
            (
                "stat",
                format!("{pid} ({name}) {state} {parent}{unread} {started} 0 0"),
            ),
        ] {
            self.write(&format!("proc/{pid}/{file}"), &(text + "\n"));
        }
        replace_link(&self.root().join(format!("proc/{pid}/exe")), program);
    }

    /// Ends [`Process::FABRIC_MANAGER`].
    pub fn stop_fabric_manager(&self) {
        let pid = Process::FABRIC_MANAGER.pid;
        remove(self.root().join(format!("proc/{pid}")));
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
        if !switches.is_empty() || first.device_id == B200 {
            self.spawn(Process::FABRIC_MANAGER);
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
        fs::create_dir_all(&driver).expect("the root is writable");
        replace_link(&self.device_dir(address).join("driver"), driver);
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

fn replace_link(link: &Path, target: impl AsRef<Path>) {
    let draft = link.with_extension("new");
    symlink(target, &draft)
        .and_then(|()| fs::rename(&draft, link))
        .expect("the link can be made");
}

fn remove(dir: PathBuf) {
    fs::remove_dir_all(&dir)
        .unwrap_or_else(|error| panic!("cannot remove {}: {error}", dir.display()));
}
