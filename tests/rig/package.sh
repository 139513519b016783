#!/bin/bash
# package.sh: runs in the guest, under systemd. Takes the Debian package and its service through their life, with the
# kernel's test camera, and ends by cutting the power. tests/package.rs provides the files and judges the disk.
# shellcheck source=guest.sh
. "$(dirname "$0")/guest.sh"
report() { journalctl --no-pager -o cat -n 60; }
step() { echo "$SECONDS s: $*"; }
show() { systemctl show --value -p "$1" evenkeel; }
says() { [[ $(show StatusText) == *"$1"* ]]; }
is() { [ "$(show "$1")" = "$2" ]; }
logged() { journalctl -o cat -u evenkeel | grep -F "$1" >/dev/null; }
configuration=/etc/evenkeel/evenkeel.toml

modprobe vivid node_types=0x1 num_inputs=1 input_types=0 vid_cap_nr=0
modprobe -a virtio_blk ext4 crc32c_generic
rm -f /usr/sbin/policy-rc.d /etc/dpkg/dpkg.cfg.d/*
# The host's manual pages would take minutes to index.
rm -f /var/lib/man-db/auto-update
mkdir -p /mnt/disk
mount /dev/vda /mnt/disk
cp registry.bin /run/

# Emulation is slow: it gets more time, and GStreamer's list of plugins ready made.
mkdir -p /run/systemd/system/evenkeel.service.d
cat >/run/systemd/system/evenkeel.service.d/rig.conf <<'END'
[Service]
TimeoutSec=300
WatchdogSec=300
Environment=GST_REGISTRY=/run/registry.bin GST_REGISTRY_UPDATE=no
END

step install, with no camera
echo vivid.0 >/sys/bus/platform/drivers/vivid/unbind
dpkg --install first.deb >/dev/null
is ActiveState active
is UnitFileState enabled
eventually says 'front: input "/dev/video0": No such file'
[ "$(ps -o user= -p "$(show MainPID)")" = evenkeel ]
[ "$(stat -c %a:%U:%G /etc/evenkeel/credentials)" = 640:root:evenkeel ]
login=$(cat /etc/evenkeel/credentials)
[[ $login =~ ^pilot:[a-z2-7]{16}$ ]]
zgrep -q '^.TH evenkeel' /usr/share/man/man1/evenkeel.1.gz
grep -q stabilize /usr/share/bash-completion/completions/evenkeel
[ "$(runuser -u evenkeel -- realpath /var/lib/evenkeel/.cache/evenkeel)" = /var/cache/evenkeel ]
describe() {
    exec 3<>/dev/tcp/127.0.0.1/8554
    printf 'DESCRIBE rtsp://127.0.0.1:8554/stabilized RTSP/1.0\r\nCSeq: 1\r\n\r\n' >&3
    head -n 1 <&3
}
[[ $(describe) == *401* ]]

step reload
echo 'crop = 7' >>$configuration
if systemctl reload evenkeel 2>/dev/null; then false; fi
eventually logged 'unknown key `crop`'
cat >$configuration <<'END'
credentials_file = "credentials"
[[camera]]
name = "front"
input = "/dev/video0"
size = "320x180"
fps = 1
[[camera.output.rtsp]]
address = "0.0.0.0:8554"
[[camera.output.record]]
folder = "/var/lib/evenkeel/recordings"
quota = "1 GB"
[[camera.output.loopback]]
device = "/dev/evenkeel"
END
MODPROBE_OPTIONS='' modprobe -d /run/rig -C /usr/share/evenkeel/v4l2loopback.conf v4l2loopback
eventually test -e /dev/evenkeel
echo vivid.0 >/sys/bus/platform/drivers/vivid/bind
pid=$(show MainPID)
systemctl reload evenkeel
eventually says 'front: stabilizing on cpu'
is MainPID "$pid"
loopback=/dev/evenkeel
eventually picture picture.yuyv
ffmpeg -nostdin -v error -rtsp_transport tcp -probesize 32 -i "rtsp://$login@127.0.0.1:8554/stabilized" -frames:v 1 -f null -

step upgrade
has_recording() { [ -n "$(find /var/lib/evenkeel/recordings -name '*.ts' -size +0)" ]; }
eventually has_recording
# Emulated, the networks take seconds over a frame, so the rest does without them.
sed -i "/^\[\[camera.output/a picture = 'raw'" $configuration
kept=$(cat /etc/evenkeel/* | sha256sum)
recording=$(find /var/lib/evenkeel/recordings -name '*.ts' | sed -n 1p)
sed -i '/^WatchdogSec/s/=.*/=20/' /run/systemd/system/evenkeel.service.d/rig.conf
dpkg --install second.deb >/dev/null
[ "$(show MainPID)" != "$pid" ]
eventually says 'front: live'
[ "$(cat /etc/evenkeel/* | sha256sum)" = "$kept" ]
[ -s "$recording" ]

step hang
fed=$(show WatchdogTimestampMonotonic)
is_fed() { ! is WatchdogTimestampMonotonic "$fed"; }
eventually is_fed
pid=$(show MainPID)
kill -STOP "$pid"
is_new() { ! is MainPID "$pid" && is ActiveState active && says "$1"; }
eventually is_new 'front: live'
logged 'Watchdog timeout'
sed -i '/^WatchdogSec/s/=.*/=300/' /run/systemd/system/evenkeel.service.d/rig.conf

step Argus
cat >/run/systemd/system/nvargus-daemon.service <<'END'
[Service]
ExecStartPre=rm -f /tmp/argus_socket
ExecStart=/usr/bin/perl -MIO::Socket::UNIX -e 'umask 0; $$socket = IO::Socket::UNIX->new(Local => "/tmp/argus_socket", Listen => 9); sleep'
END
cat >$configuration <<'END'
[[camera]]
input = "csi:1"
size = "64x48"
fps = 2
controls = { sensor_mode = 3, exposuretimerange = "13000 4000000" }
output.loopback = { device = "/dev/evenkeel", picture = "raw" }
END
systemctl daemon-reload
systemctl reload evenkeel
eventually says 'nvargus-daemon, is not running'
systemctl start nvargus-daemon
eventually says 'camera: live'
for setting in sensor-id=1 sensor-mode=3 'exposuretimerange="13000 4000000"'; do logged "stand-in: $setting"; done
pid=$(show MainPID)
systemctl kill --signal KILL nvargus-daemon
eventually is_new 'camera: live'
logged 'the Argus daemon has been restarted'
if logged "${login#*:}"; then false; fi

step remove and purge
dpkg --remove evenkeel >/dev/null
if pgrep -x evenkeel; then false; fi
[ -e $configuration ] && [ ! -e /usr/bin/evenkeel ] || false
dpkg --purge evenkeel >/dev/null
[ ! -e /etc/evenkeel ] && [ ! -e /var/cache/evenkeel ] && [ -s "$recording" ] || false
[ -z "$(find /etc/systemd/system -name 'evenkeel*')" ]

step power cut
report() { tail -n 30 /run/cut.log; }
cat >/mnt/disk/evenkeel.toml <<'END'
[[camera]]
input = "/dev/video0"
size = "320x180"
fps = 5
backend = "cpu"
[[camera.output.record]]
folder = "recordings"
picture = "raw"
quota = "1 GB"
END
sync /mnt/disk/evenkeel.toml /mnt/disk
GST_REGISTRY=/run/registry.bin GST_REGISTRY_UPDATE=no "$1" run --config /mnt/disk/evenkeel.toml 2>/run/cut.log &
daemon=$!
has_written() { kill -USR1 $daemon && sleep 0.2 && [[ $(tail -n 1 /run/cut.log) =~ record.written=([0-9]+) ]] && ((BASH_REMATCH[1] > $1)); }
eventually grep -q ' fps' /run/cut.log
eventually has_written 20
# The engines are written last, so that nothing but the cache's own care can have put them on the disk.
# shellcheck disable=SC2046
env $(cat gpu.env) CACHE_DIRECTORY=/mnt/disk/cache "$1" prepare
eventually has_written 20
echo "${BASH_REMATCH[1]}" >written
step cut
echo b >/proc/sysrq-trigger
