#!/bin/bash
# formats.sh EVENKEEL: runs in the guest. Reads the kernel's test camera in many formats, eight cameras to a daemon, and
# takes cameras away from a daemon that has several. It leaves logs and frames for tests/formats.rs to judge.
evenkeel=$1
# shellcheck source=guest.sh
. "$(dirname "$0")/guest.sh"

# Cameras 0 to 3 have the single-planar interface, 4 to 7 the multi-planar one. Input 0 is a webcam, 1 is television.
each() { printf "$1,%.0s" 1 2 3 4 5 6 7 && echo "$1"; }
modprobe vivid n_devs=8 node_types="$(each 1)" num_inputs="$(each 2)" input_types="$(each 8)" multiplanar=1,1,1,1,2,2,2,2 \
    ccs_cap_mode="$(each 0)"
modprobe v4l2loopback video_nr=10,11,12,13,14,15,16,17 max_buffers=8
v4l2-ctl -d 0 -v width=320,height=180,pixelformat=YUYV
grab 0 bars.yuyv

camera() { # NUMBER NAME KEYS...
    names[$1]=$2
    printf '%s\n' '[[camera]]' "name = '$2'" "backend = 'cpu'" "${@:3}"
    [[ $* == *input* ]] || echo "input = '/dev/video$1'"
    printf '%s\n' '[[camera.output.loopback]]' "device = '/dev/video1$1'" "picture = 'raw'"
    [[ $2 != absent ]] || echo "size = '320x180'"
}
small=("size = '320x180'" "fps = 1")
format() { camera "$1" "$2" "format = '${3:-$2}'" "${small[@]}"; }

start() { # NAME
    echo "$SECONDS s: $1"
    "$evenkeel" run --config "$1.toml" 2>"$1.log" &
    daemon=$!
}
look() { # NUMBER [NAME]
    loopback=/dev/video1$1
    eventually picture "${2:-${names[$1]}}.yuyv"
}

{
    format 0 I420 && format 1 UYVY && format 2 RGB && format 3 Y16
    format 4 NM12 && format 5 YM12 && format 6 BGR && format 7 NV16
} >first.toml
start first
for number in {0..7}; do look "$number"; done
stop

for number in 2 6; do v4l2-ctl -d $number -i 1 -s pal >/dev/null; done
{
    format 0 GREY && format 4 VYUY
    camera 1 turned "rotate = 90" "${small[@]}"
    camera 2 interlaced "format = 'YUYV'"
    camera 3 mirrored "${small[@]}" "controls = { horizontal_flip = true, osd_text_mode = 'None', contrast = 127 }"
    camera 5 wrong "size = '322x180'"
    camera 7 absent "input = '/dev/video99'"
} >second.toml
start second
for number in {0..4}; do look "$number"; done
eventually grep -q 'mirrored: .* repeats one picture' second.log
is_labelled() { picture frozen.yuyv && [ "$(head -c 2 frozen.yuyv | od -An -tx1)" = " 20 80" ]; }
loopback=/dev/video13
eventually is_labelled
v4l2-ctl -d 3 -C contrast >contrast.log
v4l2-ctl -d 3 -c osd_text_mode=0
eventually grep -q 'mirrored: .* is back' second.log
loopback=/dev/video17
eventually no_signal absent.yuyv
ln -s video6 /dev/video99
look 7 appeared
stop

for control in "brightness = 999" "test_pattern = 'sunset'" "exposure = 1"; do
    camera 0 control "controls = { $control }" >control.toml
    refused "${control%% *}" --config control.toml
done

# USB can't be emulated with a camera on it, so sysfs is made to say that two of the test cameras are on USB.
echo "$SECONDS s: by serial number and port"
mount -t tmpfs usb /sys/class/video4linux
plug() { # PORT SERIAL NUMBER
    local device=/run/usb1/$1 node=/run/usb1/$1/$1:1.0/video4linux/video$3
    mkdir -p "$node"
    echo 046d >"$device/idVendor" && echo "$2" >"$device/serial" && echo Camera >"$node/name" && echo 0 >"$node/index"
    ln -s "$node" /sys/class/video4linux/
}
plug 1-1 A100 1
plug 1-2 B200 0
{
    camera 0 serial "input = 'serial:A100'" "${small[@]}"
    camera 1 port "input = 'usb:1-2'" "${small[@]}"
} >usb.toml
start usb
eventually grep -q 'serial: input .* from' usb.log
eventually grep -q 'port: input .* from' usb.log
stop
echo "$SECONDS s: done"
