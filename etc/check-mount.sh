#!/bin/bash
# check-mount.sh SECONDS FOLDER...
#
# A site check that drains unless each folder is a mount point that answers within SECONDS. gpuvet
# drains nothing for a check that runs out of time, so this keeps its own limit. See docs/checks.md.
set -u
[[ $# -ge 2 && $1 =~ ^[1-9][0-9]*$ ]] || { echo "usage: $0 SECONDS FOLDER..."; exit 3; }
limit=$1
shift

for folder; do
    # statfs goes to the server, and the dot makes an automounter mount the folder.
    timeout --signal=KILL "$limit" stat --file-system "$folder/." >/dev/null &&
        timeout --signal=KILL "$limit" mountpoint -q "$folder"
    case $? in
    0) ;;
    124 | 137) echo "$folder does not answer"; exit 2 ;;
    125 | 126 | 127) exit 3 ;;
    *) echo "$folder is not mounted"; exit 2 ;;
    esac
done
