//! The executor that acts on this machine and on Slurm.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::rc::Rc;
use std::thread::JoinHandle;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::syslog::Syslog;
use super::{Executor, errands, metrics, site, watcher};
use crate::host::hardware::Inspector;
use crate::host::store::{Store, history};
use crate::host::{Deadline, Lock, boot_clock, cuda, gpu_holders, gpu_processes, sysfs};
use crate::model::config::Config;
use crate::model::{HistoryEntry, Moment, SiteReport, State, printable};
use crate::policy::{self, Action, ActionError, Answer, Decision, Event, Facts, LockName, Task};

pub struct Real<'a> {
    pub(super) node: &'a str,
    pub(super) config: &'a Config,
    pub(super) config_is_broken: bool,
    /// The file that a repair or a watcher which we start must read too.
    pub(super) config_file: Option<PathBuf>,
    pub(super) store: Store,
    /// Whether every change so far will outlast a reboot.
    pub is_saved_for_good: bool,
    say: Box<dyn FnMut(&str) + 'a>,
    in_job_cgroup: bool,
    pub(super) inspector: Inspector<'a>,
    pub(super) locks: BTreeMap<LockName, Lock>,
    site_checks: Vec<JoinHandle<SiteReport>>,
    syslog: Syslog,
    complaints: HashSet<String>,
}

impl<'a> Real<'a> {
    pub fn new(node: &'a str, config: &'a Config, say: impl FnMut(&str) + 'a) -> Self {
        let paths = &config.paths;
        Self {
            node,
            config,
            config_is_broken: false,
            config_file: None,
            store: Store::new(paths),
            is_saved_for_good: true,
            say: Box::new(say),
            in_job_cgroup: sysfs::is_in_a_job_cgroup(paths),
            inspector: Inspector::new(config),
            locks: BTreeMap::new(),
            site_checks: Vec::new(),
            syslog: Syslog::new(paths.on_host("dev/log")),
            complaints: HashSet::new(),
        }
    }

    pub(super) fn facts(&self) -> Facts<'_> {
        let is_ours = self.locks.contains_key(&LockName::Repair);
        Facts {
            node: self.node,
            config: self.config,
            config_is_broken: self.config_is_broken,
            // An inspection reports it if the node has no clock.
            now: sysfs::now(&self.config.paths).unwrap_or_else(|_| Moment {
                wall: Timestamp::now(),
                ..Moment::default()
            }),
            clock: boot_clock(),
            zone: TimeZone::system,
            repair_is_running: !is_ours && Lock::is_held(&self.lock_file(LockName::Repair)),
            in_job_cgroup: self.in_job_cgroup,
        }
    }

    pub(super) fn complain(&mut self, trouble: impl Display) {
        let line = printable(&trouble.to_string());
        if self.complaints.insert(line.clone()) {
            self.syslog.trouble(&line);
            let _ = writeln!(io::stderr(), "gpuvet: {line}");
        }
    }

    fn lock_file(&self, name: LockName) -> PathBuf {
        self.config.paths.run_dir().join(match name {
            LockName::Turn => "slurm.lock",
            LockName::Repair => "repair.lock",
            LockName::Test => "test.lock",
            LockName::Rescue => "rescue.lock",
            LockName::DrainCommand => "drain-command.log",
        })
    }

    fn lock(&mut self, name: LockName, deadline: Deadline) -> Result<(), ActionError> {
        let lock =
            Lock::take(&self.lock_file(name), deadline).map_err(|error| match error.kind() {
                io::ErrorKind::TimedOut => ActionError::Refused(error.to_string()),
                _ => failed(format_args!("cannot take a lock: {error}")),
            })?;
        self.locks.insert(name, lock);
        Ok(())
    }

    fn save(&mut self, decision: &Decision, lock: io::Result<Lock>) {
        let entry = |record| HistoryEntry {
            version: history::VERSION,
            time: Timestamp::now(),
            node: self.node.to_owned(),
            record,
        };
        let entries: Vec<_> = decision.records.iter().cloned().map(entry).collect();
        self.is_saved_for_good &= self.store.save(decision.state.clone(), &entries, lock);
        entries.iter().for_each(|entry| self.syslog.record(entry));

        if let Some(path) = &self.config.paths.metrics_file
            && let Err(error) = metrics::write(path, &decision.state, &self.config.policy())
        {
            self.complain(format_args!("cannot write {}: {error}", path.display()));
        }
    }
}

impl Executor for Real<'_> {
    fn decide(&mut self, event: &Event, task: &Task) -> Decision {
        // Most decisions change nothing, and those need no lock. A step then never waits for a slow disk.
        let saved = self.store.read_shared();
        let mut decision = policy::decide(event, &saved.state, task, &self.facts());
        if decision.state != saved.state || !decision.records.is_empty() {
            let lock = self.store.lock();
            let latest = self.store.read_shared();
            if !Rc::ptr_eq(&latest, &saved) {
                decision = policy::decide(event, &latest.state, task, &self.facts());
            }
            self.save(&decision, lock);
        }
        for trouble in self.store.take_troubles() {
            self.complain(trouble);
        }
        decision
    }

    fn perform(&mut self, action: Action, state: &State) -> Option<Answer> {
        let site = site::Site {
            node: self.node,
            config: self.config,
            state,
        };
        let config_file = self.config_file.as_deref();
        Some(match action {
            Action::Probe(depth) => {
                let probed = self.inspector.probe(depth, state).map_err(failed);
                Answer::Probe(probed.map(|probed| probed.map(Rc::new)))
            }
            Action::Observe { time_for_old_gaps } => {
                let observation = self.inspector.observe(time_for_old_gaps, state);
                Answer::Observation(observation.map(Rc::new).map_err(failed))
            }
            Action::Test(trials) => Answer::Attempts(cuda::run(self.config, &trials)),
            Action::Sleep(pause) => {
                std::thread::sleep(pause);
                Answer::Done(Ok(()))
            }
            Action::Lock { name, patience } => {
                Answer::Done(self.lock(name, Deadline::after(patience)))
            }
            Action::Ask { question, deadline } => errands::ask(&question, &site, deadline.into()),
            Action::Order { order, deadline } => {
                Answer::Done(errands::order(&order, &site, deadline.into()))
            }
            Action::Page(holds) => {
                let output = self.lock_file(LockName::DrainCommand);
                Answer::Done(site.page(&holds, &output).map_err(failed))
            }
            Action::StartRepair => Answer::Done(site.start_repair(config_file).map_err(failed)),
            Action::StartWatcher if watcher::is_running(&self.config.paths) => return None,
            Action::StartWatcher => {
                if let Err(error) = site.start_watcher(config_file) {
                    self.complain(format_args!("could not start the watcher: {error}"));
                }
                return None;
            }
            Action::WakeWatcher => {
                watcher::wake(&self.config.paths);
                return None;
            }
            Action::Run { command, limit } => {
                let lock = self.locks.get(&LockName::Repair);
                Answer::Done(site.run(&command, limit, lock).map_err(failed))
            }
            Action::FindGpuHolders => Answer::GpuHolders(gpu_holders::find(&self.config.paths)),
            Action::Kill(victim) => {
                Answer::Done(gpu_processes::kill(&self.config.paths, victim).map_err(failed))
            }
            Action::StartSiteChecks(_) if !self.inspector.is_a_gpu_node(state) => return None,
            Action::StartSiteChecks(runs) => {
                for run in runs {
                    match site.start_check(run) {
                        Ok(started) => self.site_checks.push(started),
                        Err(error) => {
                            self.complain(format_args!("could not start a site check: {error}"))
                        }
                    }
                }
                return None;
            }
            Action::AwaitSiteChecks => {
                let started = self.site_checks.drain(..);
                Answer::SiteReports(started.filter_map(|check| check.join().ok()).collect())
            }
            Action::Unlock(name) => {
                self.locks.remove(&name);
                return None;
            }
            Action::Say(line) => {
                (self.say)(&line);
                return None;
            }
            Action::Complain(trouble) => {
                self.complain(trouble);
                return None;
            }
            Action::Exit(_) => return None,
        })
    }
}

fn failed(error: impl Display) -> ActionError {
    ActionError::Failed(error.to_string())
}
