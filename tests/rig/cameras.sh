#!/bin/bash
# cameras.sh EVENKEEL: runs in the guest. Takes the daemon through its life with the kernel's test camera and
# v4l2loopback, and leaves logs and frames in the shared folder for tests/v4l2.rs to judge.
evenkeel=$1
# shellcheck source=guest.sh
. "$(dirname "$0")/guest.sh"
camera=/dev/video0 loopback=/dev/video10
vivid=/sys/bus/platform/drivers/vivid

# Emulated, the networks take seconds over a frame. So most of this looks at the raw picture, which needs none.
start() { # NAME PICTURE INPUT KEYS...
    log=$1.log
    echo "$SECONDS s: $1"
    printf '%s\n' '[[camera]]' "backend = 'cpu'" "input = '$3'" "${@:4}" \
        '[camera.output.loopback]' "device = '$loopback'" "picture = '$2'" >"$1.toml"
    "$evenkeel" run --config "$1.toml" 2>"$log" &
    daemon=$!
    eventually grep -qs writing "$log"
}

another_picture() { picture "$1" && ! cmp -s "$1" "$2"; }
is_longer() { (($(stat -c %s "$1") > $2)); }
control() { v4l2-ctl -d $camera -c "$1"; }

# Plays a camera that vivid can't be: sends the files, in turn and for ever, through another loopback device.
feed() { # FOURCC FILE...
    exec 5>"$relay"
    v4l2-ctl -d "$relay" --set-fmt-video-out="width=320,height=180,pixelformat=$1"
    dd if="$2" bs=1M status=none >&5
    while true; do for file in "${@:2}"; do
        sleep 0.2 5>&-
        dd if="$file" bs=1M status=none >&5
    done; done &
    feeder=$!
    exec 5>&-
}

modprobe vivid node_types=0x1 num_inputs=1 input_types=0 vid_cap_nr=0
modprobe v4l2loopback video_nr=10,11,12 exclusive_caps=1,0,0 max_buffers=8
v4l2-ctl -d $camera -v width=320,height=180,pixelformat=YUYV -c osd_text_mode=1
grab $camera camera.yuyv
small=("size = '320x180'" 'fps = 5')

refused no-such-mode --input $camera --size 322x180 --loopback $loopback
refused not-a-loopback --input sim --size 16x16 --loopback $camera

start stabilized stabilized $camera "size = '320x180'" 'fps = 1'
is_cropped() { picture stabilized.yuyv && [ "$(head -c 2 stabilized.yuyv | od -An -tx1)" != " 20 80" ]; }
eventually is_cropped
stop

# A camera that is plugged in again has forgotten its controls, and would write all over its picture.
start first raw $camera "${small[@]}" 'controls = { osd_text_mode = 1 }'
eventually picture first.yuyv
eventually another_picture second.yuyv first.yuyv
v4l2-ctl -d $loopback --info --get-fmt-video >reader.log
(
    loopback=/dev/video11
    start busy raw $camera
    eventually grep -qs 'another program is using it' busy.log
    stop
)
refused second-writer --input sim --size 320x180 --loopback $loopback
for _ in 1 2 3 4 5; do
    control inject_v4l2_buf_flag_error=1
    sleep 0.4
done

# A program that holds on to the old node makes the camera come back under another number.
exec 6<$camera
echo vivid.0 >$vivid/unbind
eventually no_signal unplugged.yuyv
eventually grep -q 'No such file' first.log
echo vivid.0 >$vivid/bind
exec 6<&-
camera=/dev/video1
eventually picture replugged.yuyv

# A reader stays attached while the daemon is away, which pins the format, and gets frames again when it is back.
v4l2-ctl -d $loopback --stream-mmap --stream-to=/run/held.yuyv >/dev/null 2>&1 &
reader=$!
eventually test -s /run/held.yuyv
stop
refused other-size --input $camera --loopback $loopback
control y_cbcr_encoding=2,quantization=1 # BT.709, full range
control percentage_of_dropped_buffers=100
start restarted raw $camera "${small[@]}"
held=$(stat -c %s /run/held.yuyv)
eventually is_longer /run/held.yuyv $((held + 500000))
kill $reader
wait $reader || true
eventually no_signal stalled.yuyv
control percentage_of_dropped_buffers=0
eventually picture recoloured.yuyv
control percentage_of_dropped_buffers=100
eventually no_signal stalled.yuyv
stop

number=11
for format in MJPG UYVY; do
    relay=/dev/video$((number++))
    head -c "$(($(stat -c %s bars.$format) / 2))" bars.$format >short.$format
    frames=(bars.$format short.$format)
    [ $format = UYVY ] || frames+=(corrupt.MJPG)
    feed $format "${frames[@]}"
    start $format raw "$relay"
    eventually picture $format.yuyv
    eventually grep -q 'repeats one picture' $format.log
    [ $format = MJPG ] || ffmpeg -nostdin -v error -f v4l2 -i $loopback -frames:v 1 -c copy -f rawvideo ffmpeg.yuyv
    stop
    kill $feeder
done
echo "$SECONDS s: done"
