//! Outages of Slurm's daemons: `slurmctld`, `slurmdbd`, and the slurmds `n1`, `n2` and `n3`.

use std::fs;

use super::{Cluster, script};
use crate::{Node, files, run, until};

impl Cluster {
    /// Stops a daemon in good order.
    #[track_caller]
    pub fn stop_daemon(&self, name: &str) {
        run(script("stop", self.dir()).arg(name)).success();
    }

    /// Ends a daemon before it can save anything.
    #[track_caller]
    pub fn crash_daemon(&self, name: &str) {
        let process = format!("/proc/{}", self.signal(name, "KILL"));
        until(&format!("{name} is gone"), || {
            self.run(&["test", "-e", &process]).code != 0
        });
    }

    /// Starts a daemon again.
    #[track_caller]
    pub fn start_daemon(&self, name: &str) {
        run(script("start", self.dir()).arg(name)).success();
    }

    /// While `during` runs, the daemon takes connections and answers none.
    #[track_caller]
    pub fn with_frozen<T>(&self, name: &str, during: impl FnOnce() -> T) -> T {
        self.signal(name, "STOP");
        let result = during();
        self.signal(name, "CONT");
        result
    }

    /// Gives a node a new boot and an empty `/run`, and starts its slurmd afresh as having rebooted.
    #[track_caller]
    pub fn reboot(&self, node: &Node) {
        self.stop_daemon(node.name());
        node.boot();
        let _ = fs::remove_dir_all(node.root().join("run"));
        run(script("start", self.dir()).args([node.name(), "-b"])).success();
        until("the controller has seen the reboot", || {
            !self.state(node).contains("REBOOT_ISSUED")
        });
        // With -b the boot seems to move by a second between registrations. The controller would
        // take that for a second reboot, and set a node down that was resumed just before.
        self.stop_daemon(node.name());
        self.start_daemon(node.name());
    }

    /// A daemon's log so far.
    pub fn log(&self, daemon: &str) -> String {
        files::text(&self.dir().join(format!("log/{daemon}.log")))
    }

    /// Returns the daemon's pid, which has a meaning only inside the cluster.
    #[track_caller]
    fn signal(&self, name: &str, signal: &str) -> String {
        let pid = files::text(&self.dir().join(format!("run/{name}.pid")));
        self.out(&["kill", "-s", signal, pid.trim()]);
        pid.trim().to_owned()
    }
}
