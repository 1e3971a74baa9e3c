#!/bin/bash
# check-infiniband.sh GBITS DEVICE[:PORT]...
#
# A site check that drains unless each port is active, and warns of one that is slower than GBITS Gb/s.
# The port defaults to 1. SYSFS stands in for /sys. See docs/checks.md.
set -u
[[ $# -ge 2 && $1 =~ ^[0-9]+$ ]] || { echo "usage: $0 GBITS DEVICE[:PORT]..."; exit 3; }
wanted=$1 slow=
shift

for name; do
    device=${name%%:*} port=1
    [[ $name == *:* ]] && port=${name#*:}
    folder=${SYSFS:-/sys}/class/infiniband/$device/ports/$port
    [ -d "$folder" ] || { echo "$device port $port is missing"; exit 2; }

    # The files read "4: ACTIVE" and "400 Gb/sec (4X NDR)".
    read -r _ state <"$folder/state" || exit 3
    [ "$state" = ACTIVE ] || { echo "$device port $port is $state"; exit 2; }
    read -r rate _ <"$folder/rate" || exit 3
    [ "${rate%.*}" -ge "$wanted" ] || slow="$device port $port runs at $rate Gb/s, not $wanted"
done
[ -z "$slow" ] || { echo "$slow"; exit 1; }
