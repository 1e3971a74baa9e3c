//! A syslog daemon that has stopped reading.

use std::io::ErrorKind;
use std::os::unix::net::UnixDatagram;

use rig::Job;

use crate::{UNCONTAINED_ERROR, assert_turns_jobs_away, used_node};

#[test]
fn a_full_syslog_socket_holds_up_no_hook() {
    let node = used_node();
    let _never_read = node.syslog();
    // One sender runs out of buffer before the queue is full, so each line gets its own.
    let refusal = std::iter::repeat_with(|| {
        let sender = UnixDatagram::unbound()?;
        sender.set_nonblocking(true)?;
        sender.send_to(b"filler", node.root().join("dev/log"))
    })
    .find_map(Result::err);
    assert_eq!(refusal.unwrap().kind(), ErrorKind::WouldBlock);

    node.run_job(&Job::new(2).exit(1), || node.xid(0, 31))
        .success();
    node.xid(0, UNCONTAINED_ERROR);
    assert_turns_jobs_away(&node, "Xid 95 GPU0");
    let history = node.run(&["history"]).success();
    assert!(history.contains("Xid 95 GPU0"), "{history}");
}
