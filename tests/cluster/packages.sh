#!/bin/bash
# packages.sh check|install GROUP...
#
# Names the Debian or Ubuntu packages that this machine lacks. `check` then fails; `install`
# installs them, through sudo unless run as root, and neither starts nor enables any daemon.
# Groups: build, slurm, accounting, metrics, outages, roots, vm, lint, kernels, packages, aarch64, bench.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin
[ $# -ge 2 ] || { sed -n '2,6s/^# \{0,1\}//p' "$0" >&2; exit 2; }
verb=$1
shift

# PACKAGE:PROGRAM is satisfied by that program, wherever it came from.
declare -A groups=(
    [build]="gcc:cc binutils:nm libc6-dev"
    [slurm]="slurmctld:slurmctld slurmd:slurmd slurm-client:sbatch munge:munged iproute2:ip procps:ps"
    [accounting]="slurmdbd:slurmdbd mariadb-server:mariadbd"
    [metrics]="prometheus:promtool"
    [outages]="strace:strace faketime:faketime systemd:journalctl systemd-journal-remote"
    [roots]="debootstrap:debootstrap debian-archive-keyring"
    [vm]="qemu-system-x86:qemu-system-x86_64 e2fsprogs:mkfs.ext4"
    [lint]="shellcheck:shellcheck cppcheck:cppcheck libslurm-dev libclang-dev python3:python3 python3-venv"
    [kernels]="clang:clang python3:python3 python3-venv"
    [packages]="python3:python3 python3-venv rpm:rpmbuild dpkg:dpkg-deb"
    [aarch64]="qemu-user:qemu-aarch64 libc6-arm64-cross"
    [bench]="python3:python3 python3-venv time"
)
units=(slurmctld.service slurmd.service slurmdbd.service munge.service mariadb.service prometheus.service)

is_present() {
    case $1 in
        *:*) command -v "${1#*:}" >/dev/null ;;
        *) [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ] ;;
    esac
}

has_unit() { [ -e "/lib/systemd/system/$1" ]; }

install_quietly() {
    new_units=()
    for unit in "${units[@]}"; do has_unit "$unit" || new_units+=("$unit"); done

    # Packages ask policy-rc.d before they start a daemon. A site's own is set aside meanwhile.
    policy=/usr/sbin/policy-rc.d
    [ ! -e $policy ] || mv $policy $policy.gpuvet
    trap tidy_up EXIT
    printf '#!/bin/sh\nexit 101\n' >$policy
    chmod 755 $policy

    apt-get update
    DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 apt-get install -y --no-install-recommends "$@"
}

tidy_up() {
    rm -f "$policy"
    [ ! -e "$policy.gpuvet" ] || mv "$policy.gpuvet" "$policy"
    command -v systemctl >/dev/null || return 0
    for unit in "${new_units[@]}"; do
        if has_unit "$unit"; then systemctl disable "$unit"; fi
    done
}

lacking=()
for group in "$@"; do
    for need in ${groups[$group]:?no such group}; do
        is_present "$need" || lacking+=("${need%:*}")
    done
done
[ ${#lacking[@]} -gt 0 ] || exit 0
echo "This machine lacks these Debian or Ubuntu packages: ${lacking[*]}" >&2

if [ "$verb" != install ] || ! command -v apt-get >/dev/null; then
    echo "On Debian or Ubuntu, \`make test\` installs them." >&2
    exit 1
fi
[ "$(id -u)" = 0 ] || exec sudo "$0" install "$@"
install_quietly "${lacking[@]}"
