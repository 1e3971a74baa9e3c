#!/bin/bash
# test-upgrade.sh OLD NEW TEST
#
# Runs the program TEST, which goes from package OLD to package NEW and back. Needs root, but leaves
# this machine as it was.
set -euo pipefail
[ $# = 3 ] || { sed -n '2,5s/^# \{0,1\}//p' "$0" >&2; exit 2; }
[ -n "${SCRATCH_LAYERS:-}" ] || exec "$(dirname "$0")/overlay.sh" "$0" "$@"

# The rig wants all the programs in one folder. These are whichever are installed at the time.
export GPUVET_BIN=$SCRATCH_LAYERS/bin
mkdir "$GPUVET_BIN"
ln -s /usr/bin/gpuvet /usr/sbin/gpuvet-{prolog,epilog,healthcheck} "$GPUVET_BIN"
"$3" "$1" "$2"
