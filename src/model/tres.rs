//! Slurm's lists of trackable resources, such as `cpu=64,gres/gpu=8,mem=500G`.

const GPU: &str = "gres/gpu";

/// `gres/gpu=8` is the total. Some sites track only its parts, such as `gres/gpu:h100=8`, and some no GPUs.
pub fn gpus_in_tres(tres: &str) -> Option<u32> {
    let mut sum_of_parts = None;
    for (model, amount) in tres.split(',').filter_map(gpu_resource) {
        if model.is_empty() {
            return Some(amount);
        }
        sum_of_parts = Some(amount.saturating_add(sum_of_parts.unwrap_or(0)));
    }
    sum_of_parts
}

/// What follows `gres/gpu` in its name, and its amount. `gres/gpumem` is not a number of GPUs.
fn gpu_resource(item: &str) -> Option<(&str, u32)> {
    let (kind, rest) = item.trim().split_at_checked(GPU.len())?;
    if !kind.eq_ignore_ascii_case(GPU) || !rest.starts_with(['=', ':']) {
        return None;
    }
    let (model, amount) = rest.split_once('=')?;
    Some((model, amount.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_total_is_preferred_to_its_parts() {
        for (tres, gpus) in [
            ("cpu=64,gres/gpu:h100=8,gres/gpu=8,mem=500G", Some(8)),
            ("gres/gpu:a100=2, GRES/GPU:h100=4", Some(6)),
            ("cpu=4,gres/gpumem=80,gres/gpuutil=97", None),
        ] {
            assert_eq!(gpus_in_tres(tres), gpus, "{tres}");
        }
    }
}
