#!/bin/bash
# test.sh DEB RPM JOB
#
# Installs DEB, runs the program JOB against it, upgrades it and removes it. Does the same with RPM
# in an empty root, short of the job. Needs root, but leaves this machine as it was.
set -euo pipefail
[ $# = 3 ] || { sed -n '2,5s/^# \{0,1\}//p' "$0" >&2; exit 2; }
[ -n "${SCRATCH_LAYERS:-}" ] || exec "$(dirname "$0")/overlay.sh" "$0" "$@"
export LC_ALL=C

deb=$(realpath "$1") rpm=$(realpath "$2") job=$(realpath "$3")
config=/etc/gpuvet/gpuvet.toml
history=/var/lib/gpuvet/n1/history.jsonl # JOB leaves it
contents=(
    /usr/bin/gpuvet /usr/sbin/gpuvet-{prolog,epilog,healthcheck,step} /usr/lib/gpuvet/spank_gpuvet.so
    "$config" /usr/share/gpuvet/{slurm.conf,plugstack.conf,gpuvet.rules.yml}
    /usr/share/man/{man1/gpuvet{,-check,-doctor}.1,man8/gpuvet-{prolog,epilog,healthcheck,step}.8}.gz
    /usr/share/bash-completion/completions/gpuvet
)

say() { echo "== $*"; }
die() { echo "FAILED: $*" >&2; exit 1; }

expect_installed() { # expect_installed ROOT
    for file in "${contents[@]}"; do
        [ -s "$1$file" ] || die "$file is not installed"
        [ -z "$(find "$1$file" ! -user root -o -perm /022)" ] || die "others can write $file"
    done
    "$1/usr/bin/gpuvet" --version
}

expect_removed() { # expect_removed ROOT
    for file in "${contents[@]}"; do
        [ ! -e "$1$file" ] || die "$file is left"
    done
    [ -s "$1$history" ] || die "removal took the history"
}

test_deb() {
    say "deb: install"
    dpkg --no-triggers --install "$deb"
    expect_installed ""
    # The upper layer holds whatever has changed.
    [ "$(find etc -type f)" = "${config#/}" ] || die "installing changed more of /etc: $(find etc -type f)"

    say "deb: a GPU fails under a job"
    "$job"

    say "deb: upgrade"
    cp "$config" edited.toml
    dpkg-deb --raw-extract "$deb" next
    sed -i '/^Version:/s/$/+next/' next/DEBIAN/control
    dpkg-deb -Znone --build next next.deb
    dpkg --no-triggers --install next.deb
    cmp "$config" edited.toml || die "the upgrade replaced the configuration"

    say "deb: remove, then purge"
    dpkg --no-triggers --remove gpuvet
    cmp "$config" edited.toml || die "removal took the configuration"
    dpkg --no-triggers --purge gpuvet
    expect_removed ""
}

test_rpm() {
    say "rpm: requirements"
    local root=$PWD/rpm-root requires
    local in_root=(rpm --root "$root" --nodeps)
    requires=$(rpm --root "$root" -qp --requires "$rpm" | grep -v -e '^rpmlib(' -e '^config(gpuvet)')
    echo "$requires" | grep -F 'libc.so.6(GLIBC_2.28)' || die "glibc 2.28 is not required: $requires"
    if echo "$requires" | grep -E -v '^(rtld\(GNU_HASH\)|[a-z0-9-]+\.so\.[0-9]\((GLIBC_2\.(1?[0-9]|2[0-8])(\.[0-9])?)?\)\(64bit\))$'; then
        die "the rpm requires more than glibc 2.28"
    fi
    [ -z "$(rpm --root "$root" -qp --scripts "$rpm")" ] || die "the rpm runs scripts"

    say "rpm: install, reinstall, remove"
    "${in_root[@]}" --install "$rpm"
    expect_installed "$root"
    install -D "$history" "$root$history"
    cp edited.toml "$root$config"
    "${in_root[@]}" --upgrade --replacepkgs "$rpm"
    cmp "$root$config" edited.toml || die "reinstalling replaced the configuration"
    [ "$(rpm --root "$root" -qc --qf '[%{FILEFLAGS:fflags}\n]' gpuvet | grep -cx cn)" = 1 ] ||
        die "an upgrade would replace the configuration"
    "${in_root[@]}" --erase gpuvet
    expect_removed "$root"
}

cd "$SCRATCH_LAYERS"
test_deb
test_rpm
say "both packages passed"
