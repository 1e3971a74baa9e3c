#!/bin/bash
# test-aarch64.sh CARGO-TEST-ARGUMENT...
#
# Builds tests for aarch64 and runs them under qemu. A hook starts itself again for its probe, so
# the kernel must know the emulator. It is registered in a user namespace, which leaves the machine
# as it was and needs Linux 6.7.
set -euo pipefail
[ $# -ge 1 ] || { sed -n '2,6s/^# \{0,1\}//p' "$0" >&2; exit 2; }

if [ -z "${EMULATOR_SCRIPT:-}" ]; then
    # The probe's environment is empty, so qemu's options have to be in a script.
    script=$(mktemp)
    trap 'rm "$script"' EXIT
    printf '#!/bin/sh\nexec %s -L /usr/aarch64-linux-gnu "$@"\n' "$(command -v qemu-aarch64)" >"$script"
    chmod 755 "$script"
    EMULATOR_SCRIPT=$script unshare --user --map-root-user --mount "$0" "$@"
    exit
fi

binfmt=/proc/sys/fs/binfmt_misc
mount -t binfmt_misc binfmt_misc $binfmt
# Bytes 16 to 19 of an ELF header: a program (2) or a shared object (3), for machine 0xb7.
printf '%s\n' ":aarch64:M:16:\x02\x00\xb7\x00:\xfe\xff\xff\xff:$EMULATOR_SCRIPT:" >$binfmt/register
exec "$(dirname "$0")/build.sh" aarch64 test "$@"
