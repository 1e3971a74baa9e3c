#!/bin/bash
# Runs the scripts that the tests send over a virtio port. Each field ends in a NUL.
# A boot is announced as "booted", and a script is answered with its status, output and errors.
export HOME=/root
modprobe -a virtio_pci virtio_console
until port=$(compgen -G '/dev/vport*p1'); do sleep 0.2; done
exec 3<>"$port"

printf 'booted\0' >&3
while :; do
    # Reading fails until the port is connected.
    IFS= read -r -d '' script <&3 || { sleep 0.2; continue; }
    timeout 120 bash -e -c "$script" </dev/null >/run/agent.out 2>/run/agent.err 3>&-
    printf '%s\0' $? "$(</run/agent.out)" "$(</run/agent.err)" >&3
done
