#!/bin/bash
# overlay.sh COMMAND...
#
# Runs a command that installs packages. Needs root, but leaves this machine as it was: /etc, /usr
# and /var are overlays that only the command sees. Their changes are in $SCRATCH_LAYERS.
set -euo pipefail
[ $# -ge 1 ] || { sed -n '2,5s/^# \{0,1\}//p' "$0" >&2; exit 2; }
[ "$(id -u)" = 0 ] || { echo "installing a package needs root: use sudo" >&2; exit 1; }

if [ -z "${SCRATCH_LAYERS:-}" ]; then
    layers=$(mktemp -d)
    trap 'rmdir "$layers"' EXIT
    SCRATCH_LAYERS=$layers unshare --mount "$0" "$@"
    exit
fi

mount -t tmpfs tmpfs "$SCRATCH_LAYERS"
for dir in etc usr var; do
    layer=$SCRATCH_LAYERS/$dir
    mkdir "$layer" "$layer.work"
    mount -t overlay overlay -o "lowerdir=/$dir,upperdir=$layer,workdir=$layer.work" "/$dir"
done
mount -t tmpfs tmpfs /run
# Minimal images leave manual pages out.
rm -f /etc/dpkg/dpkg.cfg.d/*
exec "$@"
