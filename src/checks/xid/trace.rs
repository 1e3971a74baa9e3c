//! The shapes of the lines in a call trace. Each is matched whole, so no process name passes for one.

const DRIVER_MODULES: [&str; 5] = [
    "nvidia",
    "nvidia_uvm",
    "nvidia_modeset",
    "nvidia_drm",
    "nvidia_peermem",
];

/// Whether the line ends with an error code, a count of oopses and the kernel's options.
pub fn ends_as_an_oops(line: &str) -> bool {
    let Some((what, rest)) = line.split_once(" [#") else {
        return false;
    };
    let is_an_option = |c: char| c.is_ascii_uppercase() || c == '_' || c == ' ';
    let has_a_code = what.rsplit_once(": ").is_some_and(|(_, code)| is_hex(code));
    let has_options = rest
        .split_once(']')
        .is_some_and(|(count, options)| is_hex(count) && options.chars().all(is_an_option));
    has_a_code && has_options && !what.contains('[')
}

/// The driver's function in the line that says where the processor was, on x86 or on Arm.
pub fn driver_location(line: &str) -> Option<&str> {
    let place = line.strip_prefix("RIP: 0010:");
    driver_frame(place.or(line.strip_prefix("pc : "))?)
}

/// The driver's function in a frame such as `uvm_mem_alloc+0x1f0/0x420 [nvidia_uvm]`.
///
/// A frame that opens with `? ` is a stale guess, and does not count.
pub fn driver_frame(line: &str) -> Option<&str> {
    let (place, module) = without_addresses(line).split_once(" [")?;
    let (function, offset) = place.split_once("+0x")?;
    let (offset, size) = offset.split_once("/0x")?;
    let module = module.trim_end_matches(" (P)").strip_suffix(']')?;
    let (module, build_id) = module.split_once(' ').unwrap_or((module, "0"));

    let is_a_symbol = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.';
    let has_numbers = [offset, size, build_id].into_iter().all(is_hex);
    let is_a_frame = function.chars().all(is_a_symbol) && has_numbers;
    (is_a_frame && DRIVER_MODULES.contains(&module)).then_some(function)
}

/// Old kernels put `[<ffffffffc0a1b2c3>]` before a function.
fn without_addresses(mut line: &str) -> &str {
    while let Some((digits, rest)) = line.strip_prefix("[<").and_then(|it| it.split_once(">]"))
        && is_hex(digits)
    {
        line = rest.trim_start();
    }
    line
}

fn is_hex(digits: &str) -> bool {
    !digits.is_empty() && digits.chars().all(|c| c.is_ascii_hexdigit())
}
