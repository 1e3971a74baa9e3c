//! Whether a process waits on the kernel log while jobs run.

use super::test::{Fix, Test, Topic};
use crate::model::State;
use crate::model::config::Config;
use crate::policy::needs_watcher;

pub fn judge(is_running: bool, state: &State, config: &Config) -> Test {
    const MEANWHILE: &str = "so a hung job's fault waits for the health check";
    let topic = Topic::Watcher;
    if !config.jobs.watch {
        Test::skip(
            topic,
            format!("not watched: jobs.watch is off, {MEANWHILE}"),
        )
    } else if is_running {
        Test::ok(topic, "watched: a process is waiting on the kernel log")
    } else if needs_watcher(state, config) {
        let message = format!("not watched, though jobs are running, {MEANWHILE}");
        Test::warn(topic, message, Fix::run("gpuvet-healthcheck"))
    } else {
        Test::ok(topic, "no job is running, and the next one will be watched")
    }
}
