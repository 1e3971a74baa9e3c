//! Observes the node, and takes the observation into its state.

use std::thread;
use std::time::Duration;

use super::LocalNode;
use crate::checks::{self, LogCoverage, NodeFacts};
use crate::host::sysfs::{self, NoClock};
use crate::host::{Deadline, boot_clock};
use crate::host::{KmsgReader, nvml};
use crate::model::{
    Depth, Finding, Hardware, Host, Mode, Moment, Observation, Probe, Remedy, Signal, State,
};
use crate::policy::{self, Plan, Trigger};

const SECOND_LOOK_AFTER: Duration = Duration::from_millis(250);
/// A healthy driver answers well within this. A slow one is not asked twice, to stay inside Slurm's limits.
const TIME_FOR_LOOKING_AGAIN: Duration = Duration::from_secs(5);
const WAIT_POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effort {
    /// No probe. Steps use this, since they run beside the job and may not see every GPU.
    LogOnly,
    Quick,
    /// Also waits a little for what should clear by itself.
    QuickWithRetry,
    Full,
}

impl Effort {
    fn depth(self) -> Depth {
        match self {
            Self::Full => Depth::Survey,
            Self::LogOnly | Self::Quick | Self::QuickWithRetry => Depth::Gate,
        }
    }
}

impl LocalNode {
    /// Whether there is anything to look at. One slurm.conf serves nodes with and without GPUs.
    fn expects_gpus(&self, host: &Host) -> bool {
        checks::expected_gpus(host, &self.config.policy(), &self.state()) > 0
    }

    /// Changes nothing. `None` on a node that has, had and expects no GPU.
    pub fn observe(&self, effort: Effort) -> Result<Option<Observation>, NoClock> {
        let paths = &self.config.paths;
        let state = self.state();
        let reads_hardware = effort != Effort::LogOnly;
        let has_a_past =
            !state.gpus.is_empty() || !state.holds.is_empty() || !state.our_drain.is_empty();
        if reads_hardware && !has_a_past && !self.expects_gpus(&sysfs::read(paths, Depth::Gate)) {
            return Ok(None);
        }

        let mut now = sysfs::now(paths)?;
        let mut log = KmsgReader::open(paths, &state, &now);
        let hardware = reads_hardware.then(|| self.read_hardware(effort, &now));
        if reads_hardware {
            // Waking the driver is often what makes it notice a fault.
            log.catch_up();
            now = sysfs::now(paths)?;
        }
        Ok(Some(Observation {
            log: log.finish(&state, &now),
            hardware,
            now,
        }))
    }

    fn read_hardware(&self, effort: Effort, now: &Moment) -> Hardware {
        let deadline = Deadline::after(TIME_FOR_LOOKING_AGAIN);
        let mut hardware = self.probe(effort);
        let mut findings = self.live_findings(&hardware, now);

        if findings
            .iter()
            .any(|finding| self.needs_confirming(finding))
            && deadline.sleep_if_time_left(SECOND_LOOK_AFTER)
        {
            hardware = self.probe(effort);
            findings = self.live_findings(&hardware, now);
        }
        let is_only_waiting = |findings: &[Finding]| {
            findings
                .iter()
                .filter_map(|finding| Some(finding.drain?.remedy))
                .max()
                == Some(Remedy::Wait)
        };
        let is_patient = effort == Effort::QuickWithRetry
            && self.state().mode(&self.config.policy()) == Mode::Enforce;
        while is_patient && is_only_waiting(&findings) && deadline.sleep_if_time_left(WAIT_POLL) {
            hardware = self.probe(effort);
            findings = self.live_findings(&hardware, now);
        }
        hardware
    }

    fn probe(&self, effort: Effort) -> Hardware {
        let state = self.state();
        // A link that has died no longer says where it led, so that is learnt while it is up.
        let has_unmapped_links = state
            .gpus
            .iter()
            .any(|gpu| gpu.links.values().any(Option::is_none));
        let depth = match state.gpus.is_empty() || has_unmapped_links {
            true => Depth::Survey,
            false => effort.depth(),
        };
        let paths = &self.config.paths;
        let read_host = || sysfs::read(paths, effort.depth());
        let mut addresses = state.gpus.iter().filter_map(|gpu| gpu.id.pci);
        let is_sure_to_probe = self.config.expect.gpus != Some(0)
            && addresses.any(|pci| sysfs::has_nvidias_driver(paths, pci));
        let mut hardware = if is_sure_to_probe {
            // The bus cannot call this probe off, so it is read while the probe runs.
            thread::scope(|scope| {
                let mut reader = None;
                let probe = nvml::probe(&self.config, depth, || {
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
            let probe = match self.expects_gpus(&host) {
                true => nvml::probe(&self.config, depth, || {}),
                false => Probe {
                    began: boot_clock(),
                    ..Probe::default()
                },
            };
            Hardware { host, probe }
        };

        checks::identify(&mut hardware, &state);
        if checks::depends_on_fabric_manager(&hardware) {
            hardware.host.fabric_manager_running =
                Some(sysfs::fabric_manager_is_running(&self.config.paths));
        }
        hardware
    }

    fn live_findings(&self, hardware: &Hardware, now: &Moment) -> Vec<Finding> {
        let facts = NodeFacts {
            now,
            hardware: Some(hardware),
            policy: &self.config.policy(),
            state: &self.state(),
        };
        checks::judge(facts, &LogCoverage::default(), &[]).findings
    }

    /// A link can blink and a clock can dip, so the first sight of either is checked.
    fn needs_confirming(&self, Finding { symptom, drain }: &Finding) -> bool {
        let state = self.state();
        let is_news = match drain {
            Some(_) => !state
                .holds
                .iter()
                .chain(&state.dry_run_holds)
                .any(|hold| hold.symptom.is_the_same_fault(symptom)),
            None => !state.has_warned_of(symptom),
        };
        is_news
            && matches!(
                symptom.signal,
                Signal::Links | Signal::PeerAccess | Signal::Throttling
            )
    }

    /// Observes and saves. `None` if there was nothing to judge.
    pub fn look(&self, effort: Effort, trigger: &Trigger) -> Option<Plan> {
        let observation = self.or_complain("look at the node", self.observe(effort))??;
        Some(self.take_in(&observation, trigger))
    }

    pub fn take_in(&self, observation: &Observation, trigger: &Trigger) -> Plan {
        let policy = self.config.policy();
        let plan = self.update(|state, records| {
            let plan = policy::advance(state, observation, &policy, trigger, &self.name);
            records.clone_from(&plan.records);
            plan
        });
        plan.results
            .blind_spots()
            .for_each(|why| self.complain(why));
        if plan.mode == Mode::Enforce && !plan.new_holds.is_empty() {
            self.or_complain("start drain.command", self.page(&plan.new_holds));
        }
        plan
    }

    /// For a dry run: a copy of the state, less the holds that the next hook would find resumed.
    pub fn state_after_any_resume(&self) -> State {
        let mut state = self.state().clone();
        if state.holds.iter().any(|hold| hold.shown_by.is_some())
            && let Ok(view) = self.slurm.node(&self.name)
        {
            policy::drain::accept_resume(&mut state, &view);
        }
        state
    }

    /// An NVML client would make a GPU reset fail, and the hold decides anyway.
    pub fn unless_repairing(&self, effort: Effort) -> Effort {
        if !self.state().holds.is_empty() && self.repair_is_running() {
            Effort::LogOnly
        } else {
            effort
        }
    }
}
