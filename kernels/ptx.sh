#!/bin/bash
# ptx.sh build | check PTXAS
#
# `build` compiles kernels.c into kernels.ptx, which is checked in so that gpuvet's build needs no clang.
# `check` fails if kernels.ptx is out of date, or if PTXAS refuses it. $CLANG chooses the compiler.
set -euo pipefail
usage() { sed -n '2,5s/^# \{0,1\}//p' "$0" >&2; exit 2; }
die() { echo "$*" >&2; exit 1; }

here=$(dirname "$0")
shipped=$here/kernels.ptx
clang=${CLANG:-clang}
# PTX 6.3 for sm_70 loads on every driver and GPU that gpuvet supports.
flags=(-x cuda --cuda-device-only --cuda-gpu-arch=sm_70 -nocudainc -nocudalib
    -Xclang -target-feature -Xclang +ptx63 -O2 -ffp-contract=off -fno-unroll-loops -S)
targets=(70 75 80 86 89 90 100 120)

compile() {
    echo "// Made by kernels/ptx.sh. Do not edit."
    echo "// Source: $({ echo "${flags[*]}"; cat "$here/kernels.c"; } | sha256sum | cut -d' ' -f1)"
    echo "// Compiler: $("$clang" --version | head -1)"
    "$clang" "${flags[@]}" -o - - <"$here/kernels.c"
}

differs() { ! diff -u <(grep -E "$1" "$shipped") <(grep -E "$1" "$scratch/fresh.ptx"); }

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

case "${1:-} $#" in
    "build 1")
        compile >"$scratch/fresh.ptx"
        cp "$scratch/fresh.ptx" "$shipped"
        ;;
    "check 2")
        compile >"$scratch/fresh.ptx"
        # Another clang chooses other instructions, so then only the source's hash and the kernels' names must agree.
        if differs '^// Compiler:' >/dev/null; then compared='^// Source:|\.entry '; else compared='^'; fi
        if differs "$compared"; then die "$shipped is out of date: run \`make ptx\`"; fi
        for target in "${targets[@]}"; do
            "$2" "-arch=sm_$target" "$shipped" -o "$scratch/kernels.cubin"
        done
        ;;
    *) usage ;;
esac
