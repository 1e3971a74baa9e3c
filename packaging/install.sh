#!/bin/bash
# install.sh BUILT PREFIX [DESTDIR]
#
# Installs the programs and the plugin that cargo left in BUILT, with their pages and samples.
# `make install` and both packages get their layout from here. It changes nothing in Slurm.
# EMULATOR is the command that runs a program of another architecture.
set -euo pipefail
[ $# -ge 2 ] || { sed -n '2,6s/^# \{0,1\}//p' "$0" >&2; exit 2; }
built=$1 prefix=${2%/} destdir=${3:-}
source=$(dirname "$0")/..
root=$destdir$prefix
samples=$root/share/gpuvet
umask 022

if [[ $2 != /* || $2 == *[[:space:]#]* ]]; then
    echo "PREFIX goes into slurm.conf, so it must be an absolute path with no space or #" >&2
    exit 2
fi

if [ ! -e "$built/libgpuvet.so" ]; then
    echo "nothing is built in $built: run \`make build\` first" >&2
    exit 2
fi

# By a rename, since slurmd may start a hook at any moment, and half a prolog drains the node.
put() { # put MODE FROM TO
    install -D -m "$1" "$2" "$3.new"
    mv -f "$3.new" "$3"
}

put 755 "$built/gpuvet" "$root/bin/gpuvet"
for hook in prolog epilog healthcheck step; do
    put 755 "$built/gpuvet-$hook" "$root/sbin/gpuvet-$hook"
done
put 755 "$built/libgpuvet.so" "$root/lib/gpuvet/spank_gpuvet.so"
${EMULATOR:-} "$built/gpuvet" generate "$root/share"

install -D -m 644 -t "$samples" "$source"/etc/{gpuvet.toml,gpuvet.rules.yml,retry.sbatch}
install -m 755 -t "$samples" "$source"/etc/{verify-bandwidth,check-infiniband,check-mount}.sh
install -D -m 644 -t "$root/share/doc/gpuvet" "$source/LICENSE"
(cd "$source" && find . -name target -prune -o \( -path ./README.md -o -path './docs/*' \) -type f -print) |
    while read -r page; do install -D -m 644 "$source/$page" "$root/share/doc/gpuvet/$page"; done
sed -i 's|](\.\./etc/|](../../../gpuvet/|g' "$root"/share/doc/gpuvet/docs/*.md

# The snippets name the packages' paths. Anywhere else, the plugin must also be told its helper.
hooks=$(<"$source/etc/slurm.conf") plugin=$(<"$source/etc/plugstack.conf")
line="optional $prefix/lib/gpuvet/spank_gpuvet.so"
[ "$prefix" = /usr ] || line+=" gpuvet=$prefix/sbin/gpuvet-step"
echo "${hooks//=\/usr\/sbin\//"=$prefix/sbin/"}" >"$samples/slurm.conf"
echo "${plugin/optional \/usr\/lib\/gpuvet\/spank_gpuvet.so/"$line"}" >"$samples/plugstack.conf"

# The programs read /etc under any prefix, but only a system-wide installation may write there.
config=$destdir/etc/gpuvet/gpuvet.toml
if [[ $prefix =~ ^/usr(/local)?$ && ! -e $config ]]; then
    put 644 "$source/etc/gpuvet.toml" "$config"
fi
