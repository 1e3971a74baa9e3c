#!/bin/bash
# verify-bandwidth.sh FLOOR [NVBANDWIDTH]
#
# A repair.verify-command that fails unless every GPU reads from every other at FLOOR GB/s or
# more. nvbandwidth only measures, so this supplies the limit. See docs/reference/drains.md.
set -euo pipefail
[[ ${1:-} =~ ^[0-9]+(\.[0-9]+)?$ ]] || { echo "usage: $0 GB_PER_SECOND [NVBANDWIDTH]" >&2; exit 2; }

# A row of the matrix is a GPU's number and then a figure for each peer, or N/A where it has no
# access. Its own column is N/A too, which tells a row from the heading.
"${2:-nvbandwidth}" -t device_to_device_memcpy_read_ce | awk -v floor="$1" '
    $1 ~ /^[0-9]+$/ && $($1 + 2) == "N/A" {
        for (peer = 0; peer < NF - 1; peer++) {
            if (peer == $1) continue
            pairs++
            speed = $(peer + 2)
            if (speed + 0 < floor) slow = "GPU" $1 " and GPU" peer ": " speed " GB/s, below " floor
        }
    }
    END {
        if (!pairs) slow = "nvbandwidth measured no pair of GPUs"
        if (slow) { print slow > "/dev/stderr"; exit 1 }
    }'
