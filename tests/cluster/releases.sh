#!/bin/bash
# releases.sh ROOTS COMMAND...
#
# Runs COMMAND once for the Slurm of each of Debian 12, 13 and testing, with SLURM_ROOT naming a
# root that is built once and kept under ROOTS. This machine's own Slurm stands in for its suite.
# OTHERS_ONLY=1 leaves that one out.
# Debian testing is at times not installable; that is reported, and is no failure.
set -euo pipefail
[ $# -ge 2 ] || { sed -n '2,7s/^# \{0,1\}//p' "$0" >&2; exit 2; }
[ "$(id -u)" = 0 ] || { echo "other Slurm releases need root: use sudo" >&2; exit 1; }
roots=$1
shift

stable=(bookworm trixie)
testing=forky
own=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
summary=()
status=0

for suite in "${stable[@]}" $testing; do
    root=$roots/$suite
    if [ "$suite" = "$own" ]; then
        [ -z "${OTHERS_ONLY:-}" ] || continue
        root=
    elif ! "$(dirname "$0")/mkroot.sh" "$suite" "$root"; then
        summary+=("$suite: NOT TESTED, its root could not be built")
        [ "$suite" = $testing ] || status=1
        continue
    fi
    release="$suite, $(${root:+chroot "$root"} /usr/sbin/slurmd -V)"
    echo "== $release"
    if SLURM_ROOT=$root "$@"; then
        summary+=("$release: passed")
    else
        summary+=("$release: FAILED")
        status=1
    fi
done

printf '%s\n' "${summary[@]}"
exit $status
