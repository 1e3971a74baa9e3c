//! Power cuts, and slurmd restarting under systemd.

use crate::*;

/// No reboot repairs this.
const NO_AUXILIARY_POWER: u32 = 54;
const UNCONTAINED_ERROR: u32 = 95;

#[test]
#[ignore = "needs a guest: make test-vm"]
fn a_hold_that_slurm_never_heard_of_survives_a_power_cut() {
    let mut guest = Guest::take();
    guest.configure("timeouts.slurm = '1s'");
    guest.out("systemctl stop slurmctld; sync");
    guest.xid(2, NO_AUXILIARY_POWER);
    guest.healthcheck();

    guest.cut_power();
    guest.configure("");
    guest.healthcheck();
    assert_eq!(guest.ask("status")["holds"][0]["remedy"], "service");
    assert_has(&guest.reason(), "gpuvet: Xid 54 GPU2");
}

#[test]
#[ignore = "needs a guest: make test-vm"]
fn a_run_that_a_power_cut_left_open_is_attributed_from_the_journal() {
    let mut guest = Guest::take();
    guest.configure(NO_WATCHER);
    let job = guest.start(4);
    // A real controller is on another machine, and would remember the job.
    guest.out("systemctl stop slurmctld; sync");
    guest.xid(1, FELL_OFF_THE_BUS);
    // Left to itself, journald syncs a warning only after some minutes.
    guest.out("journalctl --sync");

    guest.cut_power();
    guest.healthcheck();
    let verdict = guest.ask(&format!("job {job}"));
    assert_eq!(verdict["cause"], "hardware");
    assert_eq!(verdict["root"]["code"], FELL_OFF_THE_BUS);
    assert_eq!(guest.ask("status")["held"], false, "the boot repaired it");

    guest.out(&format!("scancel {job}"));
    guest.await_end(&job);
}

#[test]
#[ignore = "needs a guest: make test-vm"]
fn a_reset_outlives_a_restart_of_slurmd() {
    let mut guest = Guest::take();
    guest.write_script(
        "/usr/local/sbin/reset-gpus",
        "echo began >>/run/resets
        until [ -e /run/reset.may-end ]; do sleep 0.5; done
        echo ended >>/run/resets",
    );
    guest.configure("repair = { allow = 'reset', reset-command = ['/usr/local/sbin/reset-gpus'] }");
    guest.xid(1, UNCONTAINED_ERROR);

    // slurmd runs the health check as it starts, so the reset begins in slurmd's cgroup.
    guest.out("systemctl restart slurmd");
    guest.until("[ -e /run/resets ]");
    guest.out("systemctl restart slurmd");
    assert_has(&guest.reason(), "gpuvet: Xid 95 GPU1");

    guest.out("touch /run/reset.may-end");
    guest.await_idle();
    assert_eq!(guest.out("cat /run/resets"), "began\nended");
}
