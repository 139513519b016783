"""soak.py EVENKEEL MINUTES: runs the daemon under a mix of faults, and reports what it used at the start and the end.

Everything stays on loopback. The camera is a second daemon's RTSP stream; a second camera is absent, and a third ends
and freezes over and over. The first has an RTSP, an RTP, a publishing and a recording output. Frames are small and
slow, since what is looked for is what builds up.
"""

import contextlib
import random
import re
import resource
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

MEDIAMTX = Path(__file__).resolve().parents[2] / "build/mediamtx/bin/mediamtx"
FPS = 5
# A recovery that takes longer has failed.
LIMIT = 60


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def until(what: str, holds: Callable[[], object]) -> float:
    """Waits for something, and returns how long that took."""
    start = time.monotonic()
    while not holds():
        if time.monotonic() > start + LIMIT:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.05)
    return time.monotonic() - start


class Daemon:
    def __init__(self, evenkeel: Path, configuration: Path) -> None:
        command = [evenkeel, "run", "--config", configuration]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        self.lines: list[str] = []
        threading.Thread(target=self.listen, daemon=True).start()

    def listen(self) -> None:
        for line in self.process.stderr:
            self.lines.append(line)

    def expect(self, pattern: str, action: Callable[[], object]) -> float:
        """Acts, and returns how long the log then took to say something."""
        first = len(self.lines)
        action()
        return until(pattern, lambda: any(re.search(pattern, line) for line in self.lines[first:]))

    def counts(self) -> dict[str, int]:
        self.expect("running: camera=net", lambda: self.process.send_signal(signal.SIGUSR1))
        line = next(line for line in reversed(self.lines) if "running: camera=net" in line)
        return {name: int(value) for name, value in re.findall(r"(\S+)=(\d+)", line)}

    def usage(self) -> dict[str, float]:
        """The least of a few looks, since one camera is always being opened or closed."""
        folder, looks = Path(f"/proc/{self.process.pid}"), []
        for _ in range(20):
            status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
            memory, threads = int(status["VmRSS"].split()[0]) / 1024, int(status["Threads"])
            looks.append((memory, len(list((folder / "fd").iterdir())), threads))
            time.sleep(0.25)
        return dict(zip(["memory, MB", "descriptors", "threads"], map(min, zip(*looks, strict=True)), strict=True))


class Soak:
    def __init__(self, evenkeel: Path, folder: Path, cleanup: contextlib.ExitStack) -> None:
        self.evenkeel, self.folder, self.cleanup = evenkeel, folder, cleanup
        self.recoveries: dict[str, list[float]] = {}
        self.camera_port, self.port, self.server_port = free_port(), free_port(), free_port()
        self.peer = cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self.peer.bind(("127.0.0.1", 0))
        shaky = f"testsrc2=s=352x208:r={FPS}:d=10,crop=320:180:16+9*sin(2*n):14+7*cos(3*n),noise=alls=9:allf=t"
        subprocess.run(
            ["ffmpeg", "-nostdin", "-v", "error", "-f", "lavfi", "-i", shaky, folder / "shaky.y4m"], check=True
        )
        (folder / "camera.toml").write_text(f"""
            [[camera]]
            input = "shaky.y4m"
            output.rtsp = [{{ address = "127.0.0.1:{self.camera_port}", picture = "raw" }}]""")
        (folder / "soak.toml").write_text(f"""
            [[camera]]
            name = "net"
            input = "rtsp://127.0.0.1:{self.camera_port}/raw"
            output.rtsp = [{{ address = "127.0.0.1:{self.port}" }}]
            output.rtp = [{{ peer = "127.0.0.1:{self.peer.getsockname()[1]}" }}]
            output.publish = [{{ url = "rtsp://127.0.0.1:{self.server_port}/soak" }}]
            output.record = [{{ folder = "recordings", quota = "100 MB", segment_seconds = 10 }}]
            [[camera]]
            name = "absent"
            input = "serial:none"
            [[camera]]
            name = "still"
            input = "gst:videotestsrc is-live=true pattern=smpte75 num-buffers=8 ! video/x-raw,width=64,framerate=1/1"
            """)
        self.start_camera()
        self.start_server()
        self.daemon = Daemon(evenkeel, folder / "soak.toml")
        self.own(self.daemon.process)
        until("the first frames", lambda: any("net: input" in line and " fps" in line for line in self.daemon.lines))

    def own(self, process: subprocess.Popen) -> subprocess.Popen:
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.kill)
        return process

    def start_camera(self) -> None:
        self.camera = Daemon(self.evenkeel, self.folder / "camera.toml")
        self.own(self.camera.process)
        until("the camera", lambda: any("serving" in line for line in self.camera.lines))

    def start_server(self) -> None:
        settings = f"rtspAddress: '127.0.0.1:{self.server_port}', rtspTransports: [tcp], paths: {{all_others: {{}}}}"
        (self.folder / "mediamtx.yml").write_text(f"{{{settings}, rtmp: no, hls: no, webrtc: no, srt: no}}")
        self.server = self.own(subprocess.Popen([MEDIAMTX], cwd=self.folder, stdout=subprocess.DEVNULL))

    def client(self) -> socket.socket:
        """A client that asks for the stream and then reads no more."""
        connection, session = socket.create_connection(("127.0.0.1", self.port), LIMIT), ""
        url, answers = f"rtsp://127.0.0.1:{self.port}/stabilized", connection.makefile("rb", buffering=0)
        for request in [f"SETUP {url}/stream=0", f"PLAY {url}"]:
            header = f"Session: {session}" if session else "Transport: RTP/AVP/TCP;unicast;interleaved=0-1"
            connection.sendall(f"{request} RTSP/1.0\r\nCSeq: 1\r\n{header}\r\n\r\n".encode())
            answer = b";".join(iter(lambda: answers.readline().strip(), b"")).decode(errors="replace")
            assert "200 OK" in answer, answer
            session = session or re.search(r"Session: ([^;]+)", answer)[1]
        answers.close()
        return connection

    def outage(self, name: str, fail: Callable[[], object], mend: Callable[[], object], part: str) -> None:
        noticed = self.daemon.expect(f"warning: net: .*{part}", fail)
        time.sleep(random.uniform(1, 6))
        back = self.daemon.expect(f"net: .*{part}.* is back", mend)
        self.recoveries.setdefault(f"{name}: noticed", []).append(noticed)
        self.recoveries.setdefault(f"{name}: back", []).append(back)

    def camera_dies(self) -> None:
        self.outage("camera dies", self.camera.process.kill, self.start_camera, "input")

    def camera_stalls(self) -> None:
        send = self.camera.process.send_signal
        self.outage("camera stalls", lambda: send(signal.SIGSTOP), lambda: send(signal.SIGCONT), "input")

    def server_dies(self) -> None:
        self.outage("publish server dies", self.server.kill, self.start_server, "publish")

    def disk_fills(self) -> None:
        def limit(size: int) -> None:
            resource.prlimit(self.daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        self.outage("disk fills", lambda: limit(0), lambda: limit(resource.RLIM_INFINITY), "record")

    def clients_stop_reading(self) -> None:
        with contextlib.ExitStack() as clients:
            for _ in range(20):
                clients.enter_context(self.client())
            time.sleep(10)

    def clients_reconnect(self) -> None:
        for _ in range(20):
            self.client().close()

    def request_is_malformed(self) -> None:
        with socket.create_connection(("127.0.0.1", self.port), LIMIT) as connection:
            connection.sendall(random.randbytes(2000) + b"\r\n\r\n")

    def round(self) -> None:
        """Every fault once, in any order, and then the proof that the stream still plays."""
        faults = [self.camera_dies, self.camera_stalls, self.server_dies, self.disk_fills]
        faults += [self.clients_stop_reading, self.clients_reconnect, self.request_is_malformed]
        for fault in random.sample(faults, len(faults)):
            fault()
            time.sleep(10)
        play = f"ffmpeg -nostdin -v error -rtsp_transport tcp -probesize 32 -i rtsp://127.0.0.1:{self.port}/stabilized"
        subprocess.run(
            [*play.split(), "-frames:v", "5", "-vf", "setpts=N/TB", "-f", "null", "-"], check=True, timeout=LIMIT
        )

    def figures(self) -> dict[str, float]:
        counts = self.daemon.counts()
        names = {"rtp": "capture to output", "stabilizer": "stabilizer", "handover": "rings and threads"}
        times = {
            f"{words}, {p}, ms": counts[f"{key}.{p}_us"] / 1000 for key, words in names.items() for p in ["p50", "p99"]
        }
        return self.daemon.usage() | times | {"frames stabilized": counts["stabilized"]}


def main() -> None:
    evenkeel, end = Path(sys.argv[1]).resolve(), time.monotonic() + 60 * float(sys.argv[2])
    random.seed(1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as cleanup:
        soak, rounds = Soak(evenkeel, Path(folder), cleanup), []
        try:
            while len(rounds) < 2 or time.monotonic() < end:
                soak.round()
                rounds.append(soak.figures())
                print(f"round {len(rounds)}:", *(f"{value:.4g}" for value in rounds[-1].values()), flush=True)
        except Exception:
            print(*soak.daemon.lines[-40:], sep="", file=sys.stderr)
            raise
    print(f"\n{'':32}{'first round':>12}{'last round':>12}")
    for name, first in rounds[0].items():
        print(f"{name:32}{first:12.2f}{rounds[-1][name]:12.2f}")
    print(f"\n{'seconds':32}{'median':>12}{'longest':>12}")
    for name, times in sorted(soak.recoveries.items()):
        print(f"{name:32}{statistics.median(times):12.2f}{max(times):12.2f}")


if __name__ == "__main__":
    main()
