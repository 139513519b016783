# shellcheck shell=bash
# What the scripts that run in the guest share.
set -euo pipefail
trap 'echo "$0 failed at line $LINENO"; report' ERR
report() { tail -n 30 ./*.log; }

# Emulation on a busy machine is slow, so nothing is timed: everything is polled for.
eventually() {
    local deadline=$((SECONDS + 300))
    until "$@"; do
        if ((SECONDS > deadline)) || { [ -n "${daemon:-}" ] && ! kill -0 "$daemon"; }; then
            echo "gave up on: $*"
            report
            exit 1
        fi
        sleep 0.3
    done
}

stop() {
    local pid=$daemon
    daemon=
    kill -TERM "$pid"
    wait "$pid"
}

refused() { # NAME FLAGS...
    local status=0
    timeout 300 "$evenkeel" run "${@:2}" 2>"$1.log" || status=$?
    [ $status = 1 ]
}

# v4l2-ctl reports success whatever happens, so the file is what counts. It goes to memory first: a loopback device's
# writer does not wait for readers, and could fill the buffer again during a slow write to the host.
grab() { # DEVICE FILE
    rm -f /run/grabbed
    timeout 60 v4l2-ctl -d "$1" --stream-mmap --stream-count=1 --stream-to=/run/grabbed >/dev/null 2>&1
    [ -s /run/grabbed ] && cp /run/grabbed "$2"
}

# "No signal" ends in dark grey pixels, and the colour bars in black ones.
is_blank() { [[ $(tail -c 2 "$1" | od -An -tx1) == " 2"?" 80" ]]; }
no_signal() { grab "$loopback" "$1" && is_blank "$1"; }
picture() { grab "$loopback" "$1" && ! is_blank "$1"; }
