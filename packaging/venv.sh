#!/bin/bash
# venv.sh DIR REQUIREMENT...
#
# Makes DIR a Python virtual environment with these packages, unless it already is one.
set -euo pipefail
[ $# -ge 2 ] || { sed -n '2,4s/^# \{0,1\}//p' "$0" >&2; exit 2; }
dir=$1
shift

[ "$(cat "$dir/requirements" 2>/dev/null)" != "$*" ] || exit 0
python3 -m venv "$dir"
"$dir/bin/pip" install --quiet "$@"
echo "$*" >"$dir/requirements"
