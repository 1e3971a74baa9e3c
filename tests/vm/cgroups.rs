//! `ConstrainDevices`, and what has to run outside a step's cgroup.

use crate::*;

const DOUBLE_BIT_ERROR: u32 = 48;
const LIST_GPUS_THAT_OPEN: &str =
    "for gpu in /dev/nvidia?; do if true <$gpu; then echo $gpu; fi; done";

#[test]
#[ignore = "needs a guest: make test-vm"]
fn a_users_job_can_open_only_its_own_gpu() {
    let mut guest = Guest::take();
    assert_eq!(guest.out("stat -f -c %T /sys/fs/cgroup"), "cgroup2fs");
    let srun = format!("srun --gres=gpu:1 sh -c 'id -un; {LIST_GPUS_THAT_OPEN}'");
    let outcome = guest.run_as_user(&srun);
    assert_eq!(outcome.success(), "alice\n/dev/nvidia0");
    assert_eq!(outcome.stderr.matches("not permitted").count(), 3);
}

#[test]
#[ignore = "needs a guest: make test-vm"]
fn a_users_job_is_told_of_its_fault_under_constrain_devices() {
    let mut guest = Guest::take();
    let job = guest.start(1);
    guest.xid(0, DOUBLE_BIT_ERROR);

    let told = guest.end(&job, 1);
    assert_has(&told, VERDICT);
    assert_has(&told, "New jobs will avoid n1");
    assert_has(&guest.reason(), "gpuvet: Xid 48 GPU0");
    assert_eq!(guest.out("find /var/lib/gpuvet -perm /077"), "");
}

#[test]
#[ignore = "needs a guest: make test-vm"]
fn drain_command_runs_outside_the_step_that_found_the_fault() {
    let mut guest = Guest::take();
    let page = format!("{LIST_GPUS_THAT_OPEN} >/run/page.gpus; echo $$ >>/run/page.pid");
    guest.write_script("/usr/local/sbin/page", &format!("{page}; exec sleep 3600"));
    guest.configure(&format!(
        "{NO_WATCHER}\ndrain.command = ['/usr/local/sbin/page']"
    ));
    let job = guest.start_script(1, "srun train.sh step; train.sh rest");

    // The command never ends by itself, so a step that waited for it would not get this far.
    guest.xid(0, FELL_OFF_THE_BUS);
    guest.finish_part(&job, "step", 1);
    guest.await_part(&job, "rest");
    assert_eq!(guest.state(), "draining", "the step did not drain the node");
    assert_has(&guest.reason(), "gpuvet: Xid 79 GPU0");

    guest.finish_part(&job, "rest", 1);
    guest.await_end(&job);
    guest.until("[ -s /run/page.pid ]");
    guest.healthcheck();
    assert_eq!(guest.out("wc -l </run/page.gpus"), "4", "GPUs that it sees");
    let pid = guest.out("cat /run/page.pid");
    assert_eq!(pid.lines().count(), 1, "times that it was started");
    let cgroup = guest.out(&format!("cat /proc/{pid}/cgroup"));
    assert!(!cgroup.contains("/step_"), "it is in {cgroup}");
    assert_has(&guest.reason(), "gpuvet: Xid 79 GPU0");

    guest.out(&format!("kill -TERM {pid}"));
    guest.until(&format!("[ ! -e /proc/{pid} ]"));
}

#[test]
#[ignore = "needs a guest: make test-vm"]
fn the_watcher_sleeps_outlasts_slurmd_and_stops_a_hung_step() {
    let mut guest = Guest::take();
    guest.configure("jobs.stop-grace = '1s'");
    let job = guest.start_script(
        1,
        "srun --gpuvet-on-fault=stop train.sh step; train.sh rest",
    );
    let watcher = guest.out("pgrep -x gpuvet-watcher");
    let cgroup = guest.out(&format!("cat /proc/{watcher}/cgroup"));
    assert!(!cgroup.contains("/job_"), "it is in {cgroup}");
    guest.out("systemctl restart slurmd");

    // Whether it wakes, over several seconds in which the kernel says nothing.
    let wake_ups = format!("grep ^voluntary /proc/{watcher}/status");
    guest.until(&format!(
        r#"before=$({wake_ups}); sleep 3; [ "$({wake_ups})" = "$before" ]"#
    ));

    guest.xid(0, FELL_OFF_THE_BUS);
    guest.await_part(&job, "rest");
    assert_has(&guest.reason(), "gpuvet: Xid 79 GPU0");
    guest.finish_part(&job, "rest", 0);
    guest.await_end(&job);
    let told = guest.out(&format!("cat /home/alice/{job}.out"));
    assert_has(&told, "Stopping step");
    assert_eq!(told.matches(VERDICT).count(), 1, "{told}");
    guest.until("! pgrep -x gpuvet-watcher");
}
