#!/bin/bash
# run.sh ROOTS SUITES COMMAND...
#
# Runs COMMAND once for each Debian release in SUITES, with VM_IMAGE naming a guest that is made
# once and kept under ROOTS. A release whose guest cannot be made is reported, and fails the run.
set -euo pipefail
[ $# -ge 3 ] || { sed -n '2,5s/^# \{0,1\}//p' "$0" >&2; exit 2; }
[ "$(id -u)" = 0 ] || { echo "making a guest needs root: use sudo" >&2; exit 1; }
[ "$(uname -m)" = x86_64 ] || { echo "the guest needs an x86_64 host" >&2; exit 1; }
roots=$1 suites=$2
shift 2

summary=()
status=0
for suite in $suites; do
    echo "== $suite"
    if ! "$(dirname "$0")/mkimage.sh" "$suite" "$roots/$suite-vm"; then
        summary+=("$suite: NOT TESTED, its guest could not be made")
        status=1
    elif VM_IMAGE=$(realpath "$roots/$suite-vm") "$@"; then
        summary+=("$suite: passed")
    else
        summary+=("$suite: FAILED")
        status=1
    fi
done

printf '%s\n' "${summary[@]}"
exit $status
