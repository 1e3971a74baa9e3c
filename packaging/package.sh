#!/bin/bash
# package.sh deb|rpm ARCH BUILT DIST
#
# Packs what build.sh left in BUILT, and writes the package into DIST. Needs no root.
set -euo pipefail
[ $# = 4 ] || { sed -n '2,4s/^# \{0,1\}//p' "$0" >&2; exit 2; }
format=$1 arch=$2 built=$3 dist=$(realpath -m "$4")
here=$(dirname "$(realpath "$0")")
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$here/../Cargo.toml")
# Unoptimised programs are large, and serve only tests, so they are packed in haste.
[ "${CARGO_PROFILE_RELEASE_OPT_LEVEL:-}" = 0 ] && xz_level=0 || xz_level=6
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
umask 022

deb() {
    local -A debian_name=([x86_64]=amd64 [aarch64]=arm64)
    mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
    mv "$root"/usr/share/doc/gpuvet/{LICENSE,copyright}
    mkdir "$root/DEBIAN"
    echo /etc/gpuvet/gpuvet.toml >"$root/DEBIAN/conffiles"
    (cd "$root" && find usr -type f -exec md5sum {} +) >"$root/DEBIAN/md5sums"
    sed -e "s/@VERSION@/$version/" -e "s/@ARCH@/${debian_name[$arch]}/" \
        -e "s/@SIZE@/$(du -sk "$root" | cut -f1)/" "$here/control" >"$root/DEBIAN/control"
    dpkg-deb --root-owner-group -Zxz -z"$xz_level" --build "$root" "$dist"
}

rpm() {
    rpmbuild --quiet -bb --target "$arch-linux" "$here/gpuvet.spec" --define "_topdir $work" \
        --define "_dbpath $work/db" --define "_rpmdir $dist" \
        --define "gpuvet_version $version" --define "gpuvet_root $root" --define "gpuvet_xz_level $xz_level"
    echo "built $dist/gpuvet-$version-1.$arch.rpm"
}

"$here/install.sh" "$built" /usr "$root"
"$here/check-elf.sh" "$root"
gzip -9n "$root"/usr/share/man/man?/*
mkdir -p "$dist"
"$format"
