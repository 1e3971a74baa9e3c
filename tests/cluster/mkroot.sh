#!/bin/bash
# mkroot.sh SUITE DIR [PACKAGE...]
#
# Builds a Debian root that holds SUITE's Slurm, for ROOT= in cluster.sh. Needs real root.
# It also holds each PACKAGE, or if none is named, what accounting needs.
# DIR appears only once it is complete; if it is already there, nothing is done.
# DEBIAN_MIRROR replaces debootstrap's default mirror.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin
[ $# -ge 2 ] || { sed -n '2,7s/^# \{0,1\}//p' "$0" >&2; exit 2; }
suite=$1 dir=$(realpath -m "$2")
partial=$dir.partial
shift 2
[ $# -gt 0 ] || set -- slurmdbd mariadb-server

[ ! -d "$dir" ] || exit 0
[ "$(id -u)" = 0 ] || { echo "building a Debian root needs root: use sudo" >&2; exit 1; }

mkdir -p "$(dirname "$dir")"
exec 9>"$dir.lock"
flock 9
[ ! -d "$dir" ] || exit 0
rm -rf --one-file-system "$partial"

# Each step mounts in a namespace of its own, so an interrupted build leaves no mount behind.
# "sid" names the generic script: an older debootstrap does not know newer suites.
unshare --mount debootstrap --variant=minbase "$suite" "$partial" "${DEBIAN_MIRROR:-}" sid

printf '#!/bin/sh\nexit 101\n' >"$partial/usr/sbin/policy-rc.d" # installing starts no daemon
chmod +x "$partial/usr/sbin/policy-rc.d"
echo force-unsafe-io >"$partial/etc/dpkg/dpkg.cfg.d/fast"
DEBIAN_FRONTEND=noninteractive unshare --mount-proc="$partial/proc" \
    chroot "$partial" apt-get install -y --no-install-recommends \
    slurmctld slurmd slurm-client munge iproute2 procps "$@"
chroot "$partial" apt-get clean

mv "$partial" "$dir"
