//! How the kernel's log ring is set up.

use std::os::unix::fs::FileTypeExt;

use super::sysfs::attribute;
use crate::model::config::Paths;

const SYSLOG_ACTION_SIZE_BUFFER: libc::c_int = 10;

/// In bytes. A container may forbid asking, and then only the size chosen at boot is known.
pub fn size(paths: &Paths) -> Option<u64> {
    let kmsg = paths.on_host("dev/kmsg").metadata();
    let is_the_device = kmsg.is_ok_and(|file| file.file_type().is_char_device());
    is_the_device
        .then(ask_the_kernel)
        .flatten()
        .or_else(|| chosen_at_boot(&attribute(&paths.host_root, "proc/cmdline")?))
}

/// Whether `printk.devkmsg=off` keeps even root out.
pub fn is_switched_off(paths: &Paths) -> bool {
    attribute(&paths.host_root, "proc/sys/kernel/printk_devkmsg").as_deref() == Some("off")
}

#[allow(unsafe_code)]
fn ask_the_kernel() -> Option<u64> {
    // SAFETY: this action only returns a number, and does not touch the buffer.
    let bytes = unsafe { libc::klogctl(SYSLOG_ACTION_SIZE_BUFFER, std::ptr::null_mut(), 0) };
    bytes.try_into().ok()
}

fn chosen_at_boot(command_line: &str) -> Option<u64> {
    let mut words = command_line.split_whitespace().rev();
    let size = words.find_map(|word| word.strip_prefix("log_buf_len="))?;
    let digits = size.trim_end_matches(char::is_alphabetic);
    let unit = match &size[digits.len()..] {
        "" => 1,
        "k" | "K" => 1 << 10,
        "m" | "M" => 1 << 20,
        "g" | "G" => 1 << 30,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_size_on_the_command_line_counts() {
        assert_eq!(
            chosen_at_boot("log_buf_len=512k ro log_buf_len=4M quiet"),
            Some(4 << 20)
        );
        assert_eq!(chosen_at_boot("log_buf_len=262144"), Some(256 << 10));
        assert_eq!(chosen_at_boot("ro quiet"), None);
    }
}
