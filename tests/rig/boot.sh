#!/bin/bash
# boot.sh FOLDER COMMAND...: runs a command as root in an emulated machine with no network, and exits with its status.
# The command starts in FOLDER, the only place where what it writes reaches the host. Run prepare.sh first.
# With RIG_SYSTEMD=1 the command runs under systemd, and a file disk.img in FOLDER is the machine's /dev/vda.
set -euo pipefail

rig=$(cd "$(dirname "$0")/../.." && pwd)/build/rig
root=$rig/root
shared=$(realpath "$1")
shift

rm -f "$shared/status" "$shared/systemd.sh"
[ -z "${RIG_SYSTEMD:-}" ] || cp "$(dirname "$0")/systemd.sh" "$shared/"
disk=()
[ ! -e "$shared/disk.img" ] || disk=(-drive "if=virtio,format=raw,cache=unsafe,file=${shared//,/,,}/disk.img")
{
    echo 'export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/run'
    printf 'ln -s %q /run/rig\n' "$root"
    echo 'export MODPROBE_OPTIONS="-C /dev/null -d /run/rig"'
    echo 'cd /run/shared'
    printf '%q ' exec "$@"
} >"$shared/start.sh"

# A comma in an option's value is written twice. The time limit only ends a hang.
libraries=$root/usr/lib/x86_64-linux-gnu
LD_LIBRARY_PATH=$libraries QEMU_MODULE_DIR=$libraries/qemu timeout --foreground 1800 "$root/usr/bin/qemu-system-x86_64" \
    -nodefaults -no-reboot -display none -nic none -serial stdio \
    -accel tcg -cpu max -smp 2 -m 1536 -L "$root/usr/share/qemu" -L "$root/usr/share/seabios" \
    -kernel "$rig/kernel" -initrd "$rig/initramfs" -append 'console=ttyS0 quiet panic=-1 mitigations=off no_timer_check' \
    "${disk[@]}" -virtfs local,mount_tag=host,path=/,readonly=on,security_model=none,multidevs=remap \
    -virtfs "local,mount_tag=shared,path=${shared//,/,,},security_model=none" </dev/null

if [ ! -s "$shared/status" ]; then
    echo "error: the guest stopped before the command ended" >&2
    exit 125
fi
exit "$(cat "$shared/status")"
