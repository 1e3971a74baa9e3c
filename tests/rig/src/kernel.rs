//! A node's boots, uptime and kernel log. Time passes only when a test says so.

use std::fs::File;
use std::io::Write;
use std::sync::MutexGuard;

use crate::Node;

const DAY: u64 = 86_400;
const KERNEL_WARNING: u32 = 4;

#[derive(Debug, Default)]
pub(crate) struct Kernel {
    boots: u32,
    uptime: u64,
    next_record: u64,
}

impl Node {
    /// Reboots, and lets a day pass: a new boot id and a fresh log. The GPUs stay as they are.
    pub fn boot(&self) {
        self.boot_ago(DAY);
    }

    /// Like [`Node::boot`], but the boot was only `seconds` ago.
    pub fn boot_ago(&self, seconds: u64) {
        let boots = self.kernel().boots + 1;
        *self.kernel() = Kernel {
            boots,
            ..Kernel::default()
        };
        let boot_id = format!("{boots:08x}-7c1e-4b0a-9d55-0123456789ab\n");
        self.write("proc/sys/kernel/random/boot_id", &boot_id);
        self.write("dev/kmsg", "");
        self.log("Linux version 6.8.0");
        self.later(seconds);
    }

    /// Lets `seconds` of uptime pass. For an old log line, log it and then call this.
    pub fn later(&self, seconds: u64) {
        let mut kernel = self.kernel();
        kernel.uptime += seconds;
        self.write("proc/uptime", &format!("{}.00 0.00\n", kernel.uptime));
    }

    /// Logs a line from the kernel.
    pub fn log(&self, text: &str) {
        self.log_with(KERNEL_WARNING, 0, text);
    }

    /// Logs a line dated `ago` seconds back. A `priority` above 7 is not the kernel's: it is how
    /// a line looks that a program wrote.
    pub fn log_with(&self, priority: u32, ago: u64, text: &str) {
        let mut kernel = self.kernel();
        let seconds = kernel
            .uptime
            .checked_sub(ago)
            .expect("that is before the boot");
        let sequence = kernel.next_record;
        let microseconds = seconds * 1_000_000 + sequence;
        kernel.next_record += 1;
        let record = format!("{priority},{sequence},{microseconds},-;{text}\n");
        File::options()
            .append(true)
            .open(self.root().join("dev/kmsg"))
            .and_then(|mut log| log.write_all(record.as_bytes()))
            .expect("the simulated kernel log is writable");
    }

    /// The log's ring buffer wraps: all records so far are gone, and `unseen` more after them.
    pub fn wrap_log(&self, unseen: u64) {
        self.kernel().next_record += unseen;
        self.write("dev/kmsg", "");
        self.log("eth0: link becomes ready");
    }

    /// Logs an Xid on a GPU, with wording that is usual for that code.
    pub fn xid(&self, gpu: usize, code: u32) {
        self.xid_ago(gpu, code, 0);
    }

    /// Like [`Node::xid`], dated `ago` seconds back.
    pub fn xid_ago(&self, gpu: usize, code: u32, ago: u64) {
        self.log_with(
            KERNEL_WARNING,
            ago,
            &self.xid_line(gpu, code, usual_text(code)),
        );
    }

    /// Logs an Xid on a GPU with this text after the process's name.
    pub fn xid_saying(&self, gpu: usize, code: u32, text: &str) {
        self.log(&self.xid_line(gpu, code, text));
    }

    fn xid_line(&self, gpu: usize, code: u32, text: &str) -> String {
        format!(
            "NVRM: Xid (PCI:{}): {code}, pid=31337, name=train, {text}",
            self.pci(gpu)
        )
    }

    fn kernel(&self) -> MutexGuard<'_, Kernel> {
        self.kernel
            .lock()
            .expect("no thread panicked while logging")
    }
}

fn usual_text(code: u32) -> &'static str {
    match code {
        13 => "Graphics SM Warp Exception on (GPC 1, TPC 0, SM 0): Misaligned Address",
        31 => {
            "Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS GPCCLIENT_T1_0 faulted \
             @ 0x7f3a_00200000. Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_WRITE"
        }
        48 => {
            "An uncorrectable double bit error (DBE) has been detected on GPU in the \
             framebuffer at partition 6, subpartition 0."
        }
        63 => {
            "Row Remapper: New row (0x0000000012c4e780) marked for remapping, reset gpu to activate."
        }
        64 => "Row Remapper Error: (0x0000000012c4e780) - All reserved rows for bank are remapped",
        74 => "NVLink: fatal error detected on link 5(0x10, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0)",
        79 => "GPU has fallen off the bus.",
        94 => "Contained: SM (0x1). RST: No, D-RST: No",
        95 => "Uncontained: FBHUB. RST: Yes, D-RST: No",
        109 => "Ch 00000008, errorString CTX SWITCH TIMEOUT, Info 0x3c008",
        119 => {
            "Timeout after 6s of waiting for RPC response from GPU0 GSP! \
             Expected function 76 (GSP_RM_CONTROL) (0x2080a026 0x214)."
        }
        _ => "Ch 00000008",
    }
}
