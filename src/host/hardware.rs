//! Reads the GPUs and the kernel log together, as one observation of the node. It changes nothing.

use std::time::Duration;
use std::{io, thread};

use super::kmsg::Tail;
use super::sysfs::{self, NoClock};
use super::{KmsgReader, boot_clock, fabric_manager, gpu_processes, nvml};
use crate::checks;
use crate::model::config::Config;
use crate::model::{Depth, Hardware, Host, Moment, Observation, Probe, State};

pub struct Inspector<'a> {
    config: &'a Config,
    /// Open from the first probe on, since the device cannot seek.
    log: Option<KmsgReader<'a>>,
    follows_the_log: bool,
    hardware: Option<Hardware>,
}

impl<'a> Inspector<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self {
            config,
            log: None,
            follows_the_log: false,
            hardware: None,
        }
    }

    /// From now on the log stays open, and each observation goes on where the last one ended.
    pub fn follow_the_log(&mut self) {
        self.follows_the_log = true;
    }

    pub fn followed_log(&self) -> io::Result<Tail<'_>> {
        self.log.as_ref().ok_or(io::ErrorKind::NotFound)?.tail()
    }

    /// `None` on a node that has, had and expects no GPU. One slurm.conf serves nodes with and without.
    pub fn probe(
        &mut self,
        depth: Depth,
        state: &State,
    ) -> Result<Option<(Moment, Hardware)>, NoClock> {
        let paths = &self.config.paths;
        if !self.is_a_gpu_node(state) {
            return Ok(None);
        }
        let now = sysfs::now(paths)?;
        // In case the probe takes long, and the ring wraps meanwhile.
        self.log
            .get_or_insert_with(|| KmsgReader::open(paths, state, &now))
            .catch_up();
        let hardware = self.read_hardware(depth, state);
        Ok(Some((now, self.hardware.insert(hardware).clone())))
    }

    /// Reads the log to its end, since waking the driver is often what makes it notice a fault.
    pub fn observe(
        &mut self,
        time_for_old_gaps: Duration,
        state: &State,
    ) -> Result<Observation, NoClock> {
        let paths = &self.config.paths;
        let mut log = match self.log.take() {
            Some(log) => log,
            None => KmsgReader::open(paths, state, &sysfs::now(paths)?),
        };
        match self.follows_the_log {
            true => log.read_a_batch(),
            false => log.catch_up(),
        }
        let observation = Observation {
            hardware: self.hardware.take(),
            now: sysfs::now(paths)?,
            log: log.hand_over(state, time_for_old_gaps),
            site_checks: Vec::new(),
        };
        self.log = self.follows_the_log.then_some(log);
        Ok(observation)
    }

    pub fn is_a_gpu_node(&self, state: &State) -> bool {
        let has_a_past =
            !state.gpus.is_empty() || !state.holds.is_empty() || !state.our_drain.is_empty();
        has_a_past || self.expects_gpus(&sysfs::read(&self.config.paths, Depth::Gate), state)
    }

    fn expects_gpus(&self, host: &Host, state: &State) -> bool {
        checks::expected_gpus(host, &self.config.policy(), state) > 0
    }

    fn read_hardware(&self, wanted: Depth, state: &State) -> Hardware {
        // A link that has died no longer says where it led, so that is learnt while it is up.
        let has_unmapped_links = state
            .gpus
            .iter()
            .any(|gpu| gpu.links.values().any(Option::is_none));
        let depth = match state.gpus.is_empty() || has_unmapped_links {
            true => Depth::Survey,
            false => wanted,
        };
        let paths = &self.config.paths;
        let read_host = || sysfs::read(paths, wanted);
        let mut addresses = state.gpus.iter().filter_map(|gpu| gpu.id.pci);
        let is_sure_to_probe = self.config.expect.gpus != Some(0)
            && addresses.any(|pci| sysfs::has_nvidias_driver(paths, pci));
        let mut hardware = if is_sure_to_probe {
            // The bus cannot call this probe off, so it is read while the probe runs.
            thread::scope(|scope| {
                let mut reader = None;
                let probe = nvml::probe(self.config, depth, || {
                    reader = thread::Builder::new().spawn_scoped(scope, read_host).ok();
                });
                let host = reader.and_then(|reader| reader.join().ok());
                Hardware {
                    host: host.unwrap_or_else(read_host),
                    probe,
                }
            })
        } else {
            let host = read_host();
            let probe = match self.expects_gpus(&host, state) {
                true => nvml::probe(self.config, depth, || {}),
                false => Probe {
                    began: boot_clock(),
                    ..Probe::default()
                },
            };
            Hardware { host, probe }
        };

        checks::identify(&mut hardware, state);
        fabric_manager::look_for(paths, state, &mut hardware);
        gpu_processes::describe(paths, &mut hardware);
        hardware
    }
}
