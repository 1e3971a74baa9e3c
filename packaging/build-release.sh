#!/bin/bash
# build-release.sh COMMIT DIR
#
# Leaves DIR/gpuvet.deb and DIR/gpuvet.rpm, built from an earlier commit by its own Makefile, unless
# they are there already. They are not optimised, since they serve only to test an upgrade.
set -euo pipefail
[ $# = 2 ] || { sed -n '2,5s/^# \{0,1\}//p' "$0" >&2; exit 2; }
commit=$1 dir=$(realpath -m "$2")
repository=$(realpath "$(dirname "$0")/..")

mkdir -p "$dir"
# What is found here is installed as root, and anyone can make a folder in /var/tmp.
[ -O "$dir" ] || { echo "$dir belongs to another user" >&2; exit 1; }
[ ! -e "$dir/gpuvet.rpm" ] || exit 0

if ! git -C "$repository" cat-file -e "$commit^{commit}"; then
    echo "this needs commit $commit: clone the repository with its whole history" >&2
    exit 1
fi
mkdir -p "$dir/source"
git -C "$repository" archive "$commit" | tar -x -C "$dir/source"

unset CARGO_TARGET_DIR MAKEFLAGS
export CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16
DPKG_DEB_COMPRESSOR_LEVEL=0 make -C "$dir/source" deb rpm
mv "$dir"/source/dist/*.deb "$dir/gpuvet.deb"
mv "$dir"/source/dist/*.rpm "$dir/gpuvet.rpm"
rm -rf "$dir/source"
