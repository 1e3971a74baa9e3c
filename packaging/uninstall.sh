#!/bin/bash
# uninstall.sh ROOT
#
# Removes what install.sh put under ROOT, which is its DESTDIR and PREFIX joined.
# The configuration and the history stay.
set -euo pipefail
[ $# = 1 ] || { sed -n '2,5s/^# \{0,1\}//p' "$0" >&2; exit 2; }
cd "$1"
[ -e bin/gpuvet ] || { echo "gpuvet is not installed under $1" >&2; exit 1; }

rm -f bin/gpuvet sbin/gpuvet-{prolog,epilog,healthcheck,step} share/man/man[18]/gpuvet*.[18] \
    share/{bash-completion/completions/gpuvet,fish/vendor_completions.d/gpuvet.fish,zsh/site-functions/_gpuvet}
rm -rf lib/gpuvet share/gpuvet share/doc/gpuvet
