//! The live `/dev/kmsg`, and the journal behind it.

use crate::*;

/// The ring holds about a thousand of the driver's filler records.
const RINGFUL: u32 = 1500;
/// More than the 20,000 records that gpuvet fetches for one gap.
const LONG_FLOOD: u32 = 24_000;

/// Pushes every Xid out of the ring, slowly enough for the journal to keep all the records.
fn wrap_ring(guest: &mut Guest, records: u32) {
    const BATCH: u32 = 500;
    for _ in 0..records / BATCH {
        guest.out(&format!(
            "echo {BATCH} >/sys/module/nvidia/parameters/flood; journalctl --sync"
        ));
    }
    assert_eq!(guest.out("dmesg | sed -n /Xid/p"), "", "still in the ring");
}

#[test]
#[ignore = "needs a guest: make test-vm"]
fn an_xid_forged_from_user_space_does_nothing() {
    let mut guest = Guest::take();
    let job = guest.start(4);
    let line = guest.xid_line(3, FELL_OFF_THE_BUS);
    guest.write("/dev/kmsg", &format!("<4>{line}"));
    assert_has(&guest.out("dmesg --facility=user"), &line);

    let told = guest.end(&job, 1);
    assert!(!told.contains("gpuvet"), "{told}");
    assert_eq!(guest.ask(&format!("job {job}"))["cause"], "none");
    assert_eq!(guest.state(), "idle");
}

#[test]
#[ignore = "needs a guest: make test-vm"]
fn a_wrapped_ring_with_only_a_forged_xid_in_it_drains_nothing() {
    let mut guest = Guest::take();
    guest.configure(NO_WATCHER);
    let job = guest.start(4);
    let line = guest.xid_line(3, FELL_OFF_THE_BUS);
    guest.write("/dev/kmsg", &format!("<4>{line}"));
    let logger = format!("logger -t kernel -p kern.warning '{line}'");
    guest.run_as_user(&logger).success();
    wrap_ring(&mut guest, RINGFUL);

    let told = guest.end(&job, 1);
    guest.healthcheck();
    assert!(!told.contains(VERDICT), "{told}");
    assert_eq!(guest.ask(&format!("job {job}"))["cause"], "none");
    assert_eq!(guest.state(), "idle");
}

#[test]
#[ignore = "needs a guest: make test-vm"]
fn a_fault_that_the_ring_has_lost_comes_from_the_journal() {
    let mut guest = Guest::take();
    guest.configure(NO_WATCHER);
    let job = guest.start(4);
    guest.xid(2, FELL_OFF_THE_BUS);
    wrap_ring(&mut guest, RINGFUL);

    assert_has(&guest.end(&job, 1), VERDICT);
    assert_has(&guest.reason(), "gpuvet: Xid 79 GPU2");
    assert_eq!(guest.ask(&format!("job {job}"))["cause"], "hardware");
}

#[test]
#[ignore = "needs a guest: make test-vm"]
fn a_long_flood_does_not_hide_the_fault_before_it() {
    let mut guest = Guest::take();
    guest.configure(NO_WATCHER);
    let job = guest.start(4);
    guest.xid(3, FELL_OFF_THE_BUS);
    wrap_ring(&mut guest, LONG_FLOOD);

    // A job's hooks may run out of time on so long a gap, and leave it to the health check.
    guest.end(&job, 1);
    guest.healthcheck();
    assert_has(&guest.reason(), "gpuvet: Xid 79 GPU3");
    assert_eq!(guest.ask(&format!("job {job}"))["cause"], "hardware");
}
