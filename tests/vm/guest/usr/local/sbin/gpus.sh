#!/bin/sh
# Each boot starts with healthy GPUs. The kernel log, the uptime, the boot id and /run stay real.
set -e
insmod /opt/driver/nvidia.ko
for minor in 0 1 2 3; do mknod -m 666 /dev/nvidia$minor c 195 $minor; done
for tree in /proc/driver /sys/bus/pci; do mount --bind /opt/gpus/root$tree $tree; done
cp /opt/gpus/nvml-scenario.json /run/

# getaddrinfo(AI_ADDRCONFIG) finds nothing unless some address is not 127.0.0.1.
ip addr add 127.0.0.2/8 dev lo
