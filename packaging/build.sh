#!/bin/bash
# build.sh ARCH build|test [CARGO-ARGUMENT...]
#
# Runs cargo for ARCH (x86_64 or aarch64) with zig as the linker, which can link against an older
# glibc than this machine's. RHEL 8 has 2.28, and a prolog that cannot load drains its node.
set -euo pipefail
[ $# -ge 2 ] || { sed -n '2,5s/^# \{0,1\}//p' "$0" >&2; exit 2; }
arch=$1 verb=$2
shift 2

tools=$(realpath -m "${CARGO_TARGET_DIR:-target}/tools/zig")
"$(dirname "$0")/venv.sh" "$tools" cargo-zigbuild==0.24.1 ziglang==0.17.1
PATH=$tools/bin:$PATH exec cargo-zigbuild "$verb" --locked --target "$arch-unknown-linux-gnu.2.28" "$@"
