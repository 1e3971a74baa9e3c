#!/bin/bash
# boot.sh IMAGE BUILT PLUGIN GPUS
#
# Runs a guest until standard input ends. It has no network card, and IMAGE is never written.
#   IMAGE   a directory from mkimage.sh
#   BUILT   where cargo left gpuvet's programs
#   PLUGIN  libgpuvet.so, which `cargo test` leaves elsewhere
#   GPUS    a simulated node's directory, from tests/rig
# It first prints a directory, in which qemu makes console.log and the sockets agent and monitor.
set -euo pipefail
[ $# = 4 ] || { sed -n '2,9s/^# \{0,1\}//p' "$0" >&2; exit 2; }
here=$(dirname "$(realpath "$0")") image=$1 built=$2 plugin=$3 gpus=$4
dir=$(mktemp -d --tmpdir gpuvet-vm-XXXXXX)
files=$dir/files
umask 022

tidy_up() {
    [ -z "${qemu:-}" ] || kill -KILL "$qemu" || true
    rm -rf "$dir"
}
trap tidy_up EXIT

add_gpuvet() {
    mkdir "$dir/built"
    ln -sr "$built"/gpuvet* "$plugin" "$dir/built/"
    "$here/../../packaging/install.sh" "$dir/built" /usr "$files"
    cp "$files/usr/share/gpuvet/plugstack.conf" "$files/etc/slurm/"
    # The health check runs when slurmd starts, but a test's own timing decides who finds a fault.
    sed '/^HealthCheckInterval=/s/=.*/=7200/' "$files/usr/share/gpuvet/slurm.conf" >>"$files/etc/slurm/slurm.conf"
}

add_gpus() {
    local lib=$files/usr/lib/x86_64-linux-gnu
    mkdir -p "$files/opt/gpus" "$lib"
    cp -a "$gpus"/{root,nvml-scenario.json} "$files/opt/gpus/"
    cp "$gpus/libnvidia-ml.so.1" "$lib/"
    ln -s /run/nvml-scenario.json "$lib/"
}

choose_units() {
    local units=$files/etc/systemd/system unit
    mkdir -p "$units/multi-user.target.wants" "$files/var/log/journal"
    ln -s ../{gpus,agent}.service "$units/multi-user.target.wants/"
    # None of these bears on gpuvet, and udev alone would take half of each boot.
    for unit in {getty,timers}.target {e2scrub_reap,modprobe@,ldconfig}.service \
        systemd-{logind,udevd,udev-trigger,hwdb-update,firstboot}.service \
        systemd-{udevd-{control,kernel,varlink},logind-varlink}.socket \
        {dev-hugepages,dev-mqueue,sys-kernel-{debug,tracing}}.mount; do
        ln -s /dev/null "$units/$unit"
    done
}

cp -r "$here/guest" "$files"
add_gpuvet
add_gpus
choose_units
tar -cf "$dir/files.tar" -C "$files" --owner=0 --group=0 --mode=go+rX,go-w .

# With icount the guest's clock counts instructions, so a busy host makes gpuvet miss no deadline.
qemu-system-x86_64 -nodefaults -display none -nic none \
    -accel tcg -icount shift=0 -rtc clock=vm -cpu qemu64,+rdrand -m 1024 \
    -kernel "$image/vmlinuz" \
    -append 'root=/dev/nvme0n1 rootwait rw init=/sbin/unpack-and-boot console=ttyS0 quiet mitigations=off cryptomgr.notests' \
    -drive "id=system,if=none,format=raw,snapshot=on,file=$image/disk.img" -device nvme,serial=1,drive=system \
    -drive "if=virtio,format=raw,file=$dir/files.tar" \
    -serial "file:$dir/console.log" -monitor "unix:$dir/monitor,server=on,wait=off" \
    -chardev "socket,id=agent,path=$dir/agent,server=on,wait=off" \
    -device virtio-serial-pci -device virtserialport,chardev=agent </dev/null >&2 &
qemu=$!
disown
echo "$dir"
cat >/dev/null
