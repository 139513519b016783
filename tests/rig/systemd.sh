#!/bin/bash
# The guest's first process when it is to run systemd. The guest has the host's files, so everything that the host
# would mount or start is hidden first. Then one unit runs /run/shared/start.sh, saves its status and powers off.
set -eu
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
rm -f /.dockerenv
: >/etc/fstab
for folder in /etc/systemd/system /lib/systemd/system-generators /lib/systemd/system/*.target.wants /etc/udev/rules.d; do
    [ ! -d "$folder" ] || mount -t tmpfs -o mode=755 hidden "$folder"
done
chmod 755 /run
mkdir -p /run/systemd/system
cat >/run/systemd/system/rig.service <<'END'
[Unit]
Wants=systemd-journald.service systemd-udevd.service
After=systemd-journald.service systemd-udevd.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
Type=oneshot
ExecStart=/bin/bash -c '/bin/bash /run/shared/start.sh; echo $$? >/run/shared/status; sync'
StandardOutput=file:/dev/console
END
exec /lib/systemd/systemd --unit=rig.service --show-status=false --log-level=warning
