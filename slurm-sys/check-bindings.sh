#!/bin/sh
# Fails if src/bindings.rs differs from bindgen's output; --update rewrites it instead.
# Needs libclang, and the headers of any supported Slurm in $SLURM_INCLUDE_DIR (/usr/include).
set -eu
cd "$(dirname "$0")"

fresh=$(cargo run --quiet --features regenerate --example print-bindings)

if [ "${1:-}" = --update ]; then
    printf '%s\n' "$fresh" >src/bindings.rs
elif ! printf '%s\n' "$fresh" | diff -u src/bindings.rs -; then
    echo "slurm-sys/src/bindings.rs differs from bindgen's output; run $0 --update" >&2
    exit 1
fi
