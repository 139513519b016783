#!/bin/busybox sh
# shellcheck shell=sh
# The guest's first process. The guest sees the host's files, with its own changes kept in memory, and the folder
# that it shares with the host at /run/shared. It runs /run/shared/start.sh, saves the exit status and powers off.
/bin/busybox --install -s /bin
export PATH=/bin

for module in /modules/*.ko; do
    [ -e "$module" ] && insmod "$module"
done

share() { mount -t 9p -o "trans=virtio,version=9p2000.L,msize=262144$3" "$1" "$2"; }
mkdir /host /changes /guest
share host /host ,ro,cache=loose
mount -t tmpfs changes /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work guest /guest
mount -t proc proc /guest/proc
mount -t sysfs sysfs /guest/sys
mount -t devtmpfs dev /guest/dev
ln -s /proc/self/fd /guest/dev/fd
mount -t tmpfs run /guest/run
mkdir /guest/run/shared
share shared /guest/run/shared
ip link set lo up

# systemd has to be the first process. It then does the rest.
[ -e /guest/run/shared/systemd.sh ] && exec switch_root /guest /bin/bash /run/shared/systemd.sh
chroot /guest /bin/bash /run/shared/start.sh
echo $? >/guest/run/shared/status
sync
poweroff -f
