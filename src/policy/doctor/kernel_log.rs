//! Whether Xids reach the kernel log, and stay there until a hook reads them.

use super::test::{Fix, Test, Topic};

const KIB: u64 = 1024;
/// Room for about 8,000 Xid lines. In a smaller ring, one burst can push out its own cause.
const ENOUGH: u64 = 1024 * KIB;
const COMMAND_LINE: &str = "the kernel's command line";

pub struct Log {
    pub unreadable: Option<String>,
    pub is_switched_off: bool,
    pub omits_xids: bool,
    pub ring_bytes: Option<u64>,
}

pub fn judge(log: &Log) -> [Test; 2] {
    [judge_access(log), judge_ring(log.ring_bytes)]
}

fn judge_access(log: &Log) -> Test {
    let topic = Topic::KernelLog;
    match &log.unreadable {
        Some(why) if log.is_switched_off => Test::fail(
            topic,
            why,
            Fix::put(COMMAND_LINE, "printk.devkmsg=ratelimit"),
        ),
        // Root is refused only by a container.
        Some(why) => Test::fail(
            topic,
            why,
            Fix::put(
                "the options of slurmd's container",
                "--device /dev/kmsg --cap-add SYSLOG",
            ),
        ),
        None if log.omits_xids => Test::fail(
            topic,
            "the driver was loaded with NVreg_RmLogonRC=0, so it logs no Xid",
            Fix::put(
                "/etc/modprobe.d/nvidia.conf",
                "options nvidia NVreg_RmLogonRC=1",
            ),
        ),
        None => Test::ok(topic, "readable"),
    }
}

fn judge_ring(bytes: Option<u64>) -> Test {
    match bytes {
        None => Test::skip(Topic::LogRing, "the kernel does not tell its size"),
        Some(bytes @ ENOUGH..) => Test::ok(Topic::LogRing, format!("{} KiB", bytes / KIB)),
        Some(bytes) => Test::warn(
            Topic::LogRing,
            format!(
                "only {} KiB, so a burst of errors can push out its own cause",
                bytes / KIB
            ),
            Fix::put(COMMAND_LINE, "log_buf_len=1M"),
        ),
    }
}
