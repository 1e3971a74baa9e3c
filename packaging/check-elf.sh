#!/bin/bash
# check-elf.sh ROOT
#
# Fails unless the programs and the plugin under ROOT/usr would load on a bare glibc 2.28, and the
# plugin is safe inside Slurm.
set -euo pipefail
[ $# = 1 ] || { sed -n '2,5s/^# \{0,1\}//p' "$0" >&2; exit 2; }
plugin=$1/usr/lib/gpuvet/spank_gpuvet.so
export LC_ALL=C

die() { echo "$*" >&2; exit 1; }

for file in "$1"/usr/{bin,sbin}/gpuvet* "$plugin"; do
    newest=$(readelf --version-info "$file" | grep -o 'GLIBC_[0-9A-Z_.]*' | sort -V | tail -1)
    printf '%s\n' "$newest" GLIBC_2.28 | sort -VC || die "$file needs $newest"

    others=$(readelf --dynamic "$file" | awk '/\(NEEDED\)/ && !/\[(lib(c|m|dl|rt|util|pthread)\.so|ld-linux)/')
    [ -z "$others" ] || die "$file needs more than glibc: $others"
done

[[ $(readelf --dynamic "$plugin") == *NODELETE* ]] || die "$plugin was linked without -z nodelete"

# Anything else, such as an unwinder, could take the place of Slurm's own.
strays=$(readelf --wide --dyn-syms "$plugin" |
    awk '$5 ~ /GLOBAL|WEAK/ && $7 != "UND" && $8 !~ /^(plugin|slurm_spank)_/ { print $8 }')
[ -z "$strays" ] || die "$plugin exports more than Slurm asks for: $strays"
