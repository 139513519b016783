#!/bin/bash
# loopback.sh EVENKEEL [MODULE...]: runs in the guest. Writes to the distribution's v4l2loopback, and then to each other
# build of it that is named. Each leaves its logs in a numbered folder, for tests/loopback.rs to judge.
# shellcheck source=tests/rig/guest.sh
. "$(dirname "$0")/guest.sh"
evenkeel=$1 loopback=/dev/video10 raw=/dev/video11
options=(video_nr=10,11 exclusive_caps=1,1 max_buffers=4)

start() { # NAME
    "$evenkeel" run --config evenkeel.toml 2>"$1.log" &
    daemon=$!
    eventually grep -qs "writing.*$raw" "$1.log"
}

is_longer() { (($(stat -c %s "$1") > $2)); }

exercise() {
    cat /sys/module/v4l2loopback/version >version.log 2>/dev/null || true
    cp ../evenkeel.toml .
    start first
    eventually picture stabilized.yuyv
    v4l2-ctl -d $loopback --info --get-fmt-video >reader.log
    refused second-writer --input sim --size 96x64 --loopback $loopback

    python3 "$(dirname "$0")/stamps.py" $loopback $raw >shared-stamps.log
    # This reader asks for fewer buffers than the writer has.
    timeout 200 v4l2-ctl -d $raw --stream-mmap=3 --stream-count=8 --stream-to=raw.yuyv >/dev/null 2>&1

    # A reader stays attached while the daemon is killed, and gets frames again when it is back.
    v4l2-ctl -d $loopback --stream-mmap --stream-to=/run/held.yuyv >/dev/null 2>&1 &
    local reader=$!
    eventually test -s /run/held.yuyv
    kill -KILL "$daemon"
    wait "$daemon" || true
    start killed
    eventually is_longer /run/held.yuyv $(($(stat -c %s /run/held.yuyv) + 100000))
    kill $reader
    wait $reader || true
    rm /run/held.yuyv
    stop

    start restarted
    eventually picture restarted.yuyv
    stop
}

cat >evenkeel.toml <<EOT
[[camera]]
input = "/dev/video0"
size = "320x180"
fps = 5
backend = "cpu"
output.loopback = [{ device = "$loopback", size = "96x54" }, { device = "$raw", picture = "raw" }]
EOT
# Loading every GStreamer plugin would take the doctor minutes here.
export GST_PLUGIN_SYSTEM_PATH_1_0=/run/none
modprobe vivid node_types=0x1 num_inputs=1 input_types=0 vid_cap_nr=0
"$evenkeel" doctor >doctor-before.log || true
modprobe v4l2loopback "${options[@]}"
"$evenkeel" doctor >doctor.log || true
cp "$evenkeel" /run/evenkeel
setpriv --reuid 65534 --regid 65534 --clear-groups /run/evenkeel doctor >doctor-nobody.log || true
mkdir 0
(cd 0; exercise)

number=1
for module in "${@:2}"; do
    rmmod v4l2loopback
    insmod "$module" "${options[@]}"
    mkdir $number
    (cd $number; exercise)
    number=$((number + 1))
done
