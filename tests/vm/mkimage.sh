#!/bin/bash
# mkimage.sh SUITE DIR
#
# Makes a guest's disk and kernel in DIR, from that Debian release. Needs real root.
# The disk has systemd, Slurm and the stand-in driver, but nothing of gpuvet.
# It is made again only when this script or the driver has changed.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin
[ $# = 2 ] || { sed -n '2,6s/^# \{0,1\}//p' "$0" >&2; exit 2; }
here=$(dirname "$(realpath "$0")") suite=$1 dir=$(realpath -m "$2")
root=$dir/root
recipe=$(cat "$0" "$here"/driver/* | sha256sum)

mkdir -p "$dir"
exec 9>"$dir/lock"
flock 9
! grep -qsxF "$recipe" "$dir/recipe" || exit 0
rm -rf --one-file-system "$root" "$dir"/{recipe,disk.img}

# The cloud kernel has NVMe and ext4 built in, so it needs no initrd.
INITRD=No "$here/../cluster/mkroot.sh" "$suite" "$root" \
    systemd systemd-sysv dbus kmod make linux-{image,headers}-cloud-amd64
release=$(ls "$root/lib/modules")
cp "$root/boot/vmlinuz-$release" "$dir/vmlinuz"

cp -r "$here/driver" "$root/opt/driver"
env -i PATH=/usr/sbin:/usr/bin unshare --mount-proc="$root/proc" chroot "$root" \
    make -C "/lib/modules/$release/build" M=/opt/driver modules
chroot "$root" useradd --create-home alice

# The first boot unpacks the second disk, on which boot.sh puts all that is under test.
install /dev/stdin "$root/sbin/unpack-and-boot" <<'END'
#!/bin/sh -e
if [ ! -e /unpacked ]; then
    mountpoint -q /dev || mount -t devtmpfs devtmpfs /dev
    /sbin/modprobe -a virtio_pci virtio_blk
    until [ -e /dev/vda ]; do sleep 0.1; done
    tar -xf /dev/vda -C / --keep-directory-symlink --no-overwrite-dir --touch
    touch /unpacked
    sync
fi
exec /sbin/init
END

rm -rf "$root"/{usr/src,usr/lib/gcc,var/lib/apt/lists}/*
mkfs.ext4 -q -E lazy_itable_init=0,lazy_journal_init=0 -d "$root" "$dir/disk.img" 4G
rm -rf --one-file-system "$root"
echo "$recipe" >"$dir/recipe"
