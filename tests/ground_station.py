"""ground_station.py EVENKEEL udp|serial: runs a daemon in the current folder, and talks to it as a vehicle and its
ground station would. Everything stays on loopback or a pseudo-terminal."""

import math
import os
import random
import select
import socket
import subprocess
import sys
import termios
import time
import tty
from contextlib import contextmanager
from pathlib import Path

from pymavlink.dialects.v20 import common as mav

LIMIT = 120  # Only ends a hang.
PASSWORD = "tail/wind @1"
ACCEPTED, DENIED, UNSUPPORTED = mav.MAV_RESULT_ACCEPTED, mav.MAV_RESULT_DENIED, mav.MAV_RESULT_UNSUPPORTED


class Station:
    def __init__(self, descriptor):
        self.descriptor, self.vehicle, self.heard, self.waiting = descriptor, 1, b"", []
        self.codec = mav.MAVLink(self, 255, 190)

    def write(self, packet):
        os.write(self.descriptor, packet)

    def expect(self, kind, component=100, where=lambda _: True):
        deadline = time.monotonic() + LIMIT
        while True:
            while self.waiting:
                message = self.waiting.pop(0)
                sender = (message.get_srcSystem(), message.get_srcComponent())
                if message.get_type() == kind and sender == (self.vehicle, component) and where(message):
                    return message
            assert time.monotonic() < deadline, f"no {kind} came"
            if select.select([self.descriptor], [], [], 1)[0]:
                data = os.read(self.descriptor, 65536)
                self.heard += data
                self.waiting += self.codec.parse_buffer(data) or []

    def send(self, command, *parameters, component=100, system=None):
        padded = [*parameters, *[0] * (7 - len(parameters))]
        self.codec.command_long_send(system or self.vehicle, component, command, 0, *padded)

    def command(self, command, *parameters, component=100):
        self.send(command, *parameters, component=component)
        ack = self.expect("COMMAND_ACK", component)
        assert (ack.command, ack.target_system, ack.target_component) == (command, 255, 190), ack
        return ack.result

    def request(self, kind, index=0, component=100):
        number = getattr(mav, f"MAVLINK_MSG_ID_{kind}")
        assert self.command(mav.MAV_CMD_REQUEST_MESSAGE, number, index, component=component) == ACCEPTED
        return self.expect(kind, component)

    def text(self, component):
        chunks = [self.expect("STATUSTEXT", component)]
        while chunks[0].id and len(chunks[-1].text) == 50:
            chunks.append(self.expect("STATUSTEXT", component))
        assert [chunk.chunk_seq for chunk in chunks] == list(range(len(chunks)))
        return chunks[0].severity, "".join(chunk.text for chunk in chunks)

    def wait_for_text(self, words, component=100):
        while words not in (said := self.text(component))[1]:
            pass
        return said[0]


@contextmanager
def daemon(settings):
    Path("credentials").write_text(f"pilot:{PASSWORD}\n")
    Path("clip.y4m").write_bytes(clip())
    Path("evenkeel.toml").write_text(f"credentials_file = 'credentials'\n{settings}")
    with open("log", "w") as log:
        process = subprocess.Popen([sys.argv[1], "run", "--config", "evenkeel.toml"], stderr=log)
    try:
        yield
        process.terminate()
        assert process.wait() == 0 and "wind" not in Path("log").read_text()
    finally:
        process.kill()
        print(Path("log").read_text(), file=sys.stderr)


def clip():
    frames = (b"FRAME\n" + random.Random(index).randbytes(64 * 48 * 3 // 2) for index in range(4))
    return b"YUV4MPEG2 W64 H48 F4:1 C420\n" + b"".join(frames)


def camera(name, source, outputs):
    return f"[[camera]]\nname = '{name}'\ninput = '{source}'\nbackend = 'cpu'\n{outputs}\n"


def play(uri):
    player = ["ffmpeg", "-nostdin", "-v", "error", "-rtsp_transport", "tcp", "-probesize", "32", "-i", uri]
    subprocess.run([*player, "-frames:v", "1", "-f", "null", "-"], check=True, timeout=LIMIT)


def discovery(station, rtp_port):
    information = station.request("CAMERA_INFORMATION")
    assert bytes(information.model_name).rstrip(b"\0") == b"front" and information.resolution_h == 64
    wanted = mav.CAMERA_CAP_FLAGS_HAS_VIDEO_STREAM | mav.CAMERA_CAP_FLAGS_CAPTURE_VIDEO
    assert information.flags == wanted | mav.CAMERA_CAP_FLAGS_HAS_BASIC_ZOOM

    streams = [station.request("VIDEO_STREAM_INFORMATION")]
    streams += [station.expect("VIDEO_STREAM_INFORMATION") for _ in range(2)]
    found = [(stream.stream_id, stream.count, stream.type, stream.encoding, stream.bitrate) for stream in streams]
    assert found == [(1, 3, 0, 1, 2_000_000), (2, 3, 1, 2, 300_000), (3, 3, 0, 1, 2_000_000)], found
    assert streams[0].uri.endswith("/stabilized") and streams[2].uri.endswith("/raw") and "@" not in streams[0].uri
    assert streams[1].uri == str(rtp_port) and len({stream.name for stream in streams}) == 3
    play(streams[0].uri.replace("//", "//pilot:tail%2Fwind%20%401@"))
    status = station.request("VIDEO_STREAM_STATUS", 1)
    assert (status.flags, status.framerate, status.resolution_v) == (mav.VIDEO_STREAM_STATUS_FLAGS_RUNNING, 4, 48)
    assert station.command(mav.MAV_CMD_REQUEST_MESSAGE, mav.MAVLINK_MSG_ID_VIDEO_STREAM_STATUS, 4) == DENIED
    assert station.request("VIDEO_STREAM_INFORMATION", component=101).uri.endswith("/rear/stabilized")

    older = {521: "CAMERA_INFORMATION", 522: "CAMERA_SETTINGS", 525: "STORAGE_INFORMATION"}
    older |= {527: "CAMERA_CAPTURE_STATUS", 2504: "VIDEO_STREAM_INFORMATION", 2505: "VIDEO_STREAM_STATUS"}
    for command, kind in older.items():
        assert station.command(command, 1) == ACCEPTED
        station.expect(kind)


def zoom(station):
    def level(kind, value):
        assert station.command(mav.MAV_CMD_SET_CAMERA_ZOOM, kind, value) == ACCEPTED
        return station.expect("CAMERA_SETTINGS").zoomLevel

    assert math.isclose(level(mav.ZOOM_TYPE_RANGE, 50), 50, abs_tol=0.01) and "zoom=2.828" in Path("log").read_text()
    assert 55 < level(mav.ZOOM_TYPE_STEP, 1) < 65
    for kind, value in [(mav.ZOOM_TYPE_RANGE, 101), (mav.ZOOM_TYPE_STEP, math.nan), (mav.ZOOM_TYPE_FOCAL_LENGTH, 35)]:
        assert station.command(mav.MAV_CMD_SET_CAMERA_ZOOM, kind, value) == DENIED
    assert math.isclose(level(mav.ZOOM_TYPE_STEP, -1), 50, abs_tol=0.01)
    level(mav.ZOOM_TYPE_CONTINUOUS, -1)
    station.expect("CAMERA_SETTINGS", where=lambda settings: settings.zoomLevel == 0)
    level(mav.ZOOM_TYPE_CONTINUOUS, 0.05)
    station.expect("CAMERA_SETTINGS", where=lambda settings: settings.zoomLevel > 0)
    stopped = level(mav.ZOOM_TYPE_CONTINUOUS, 0)
    station.expect("HEARTBEAT")
    station.expect("HEARTBEAT")
    assert station.request("CAMERA_SETTINGS").zoomLevel == stopped
    assert station.request("CAMERA_SETTINGS", component=101).zoomLevel == 0


def recording(station):
    assert station.request("CAMERA_CAPTURE_STATUS").video_status == 0 and not list(Path().glob("flights/*"))
    assert station.request("STORAGE_INFORMATION").available_capacity > 0
    assert station.command(mav.MAV_CMD_VIDEO_START_CAPTURE, 0, 1) == ACCEPTED
    station.expect("CAMERA_CAPTURE_STATUS", where=lambda status: status.video_status and status.recording_time_ms)
    assert station.command(mav.MAV_CMD_VIDEO_STOP_CAPTURE) == ACCEPTED
    station.expect("CAMERA_CAPTURE_STATUS", where=lambda status: not status.video_status)
    assert Path("flights/front-stabilized-000001.ts").stat().st_size > 1000
    assert station.command(mav.MAV_CMD_VIDEO_START_CAPTURE, component=101) == DENIED


def strangers(station, daemon_address):
    """The next acknowledgement is for the last command, so none of those before it was taken."""
    with socket.socket(type=socket.SOCK_DGRAM) as other:
        other.bind(("127.0.0.1", 0))
        other.connect(daemon_address)
        stranger = Station(other.fileno())
        stranger.send(mav.MAV_CMD_SET_CAMERA_ZOOM, mav.ZOOM_TYPE_RANGE, 100, system=station.vehicle)
    station.send(mav.MAV_CMD_SET_CAMERA_ZOOM, mav.ZOOM_TYPE_RANGE, 100, system=9)
    station.send(mav.MAV_CMD_SET_CAMERA_ZOOM, mav.ZOOM_TYPE_RANGE, 100, component=1)
    station.send(mav.MAV_CMD_COMPONENT_ARM_DISARM, component=0)
    station.write(b"")
    assert station.command(mav.MAV_CMD_IMAGE_START_CAPTURE) == UNSUPPORTED
    assert station.request("CAMERA_SETTINGS").zoomLevel < 100


def udp():
    link, video = socket.socket(type=socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
    for each in link, video:
        each.bind(("127.0.0.1", 0))
    rtp_port = video.getsockname()[1]
    outputs = f"""output.rtsp = [{{ address = '0', picture = 'raw' }}, {{ address = '0' }}]
        output.rtp = {{ peer = '127.0.0.1:{rtp_port}', codec = 'h265', bitrate = 300 }}
        output.record = {{ folder = 'flights', quota = '1 GB', autostart = false }}"""
    Path("rear.y4m").write_bytes(clip())
    cameras = camera("front", "clip.y4m", outputs) + camera("rear", "rear.y4m", "output.rtsp.address = '0'")
    with daemon(f"[mavlink]\nudp = '127.0.0.1:{link.getsockname()[1]}'\n{cameras}"):
        assert select.select([link], [], [], LIMIT)[0]
        link.connect(link.recvfrom(1, socket.MSG_PEEK)[1])
        station = Station(link.fileno())
        beat = station.expect("HEARTBEAT")
        assert (beat.type, beat.autopilot, beat.get_msgbuf()[0]) == (mav.MAV_TYPE_CAMERA, 8, 0xFD)
        station.codec.heartbeat_send(mav.MAV_TYPE_GCS, mav.MAV_AUTOPILOT_INVALID, 0, 0, 0)
        for system in 7, 9:
            mav.MAVLink(station, system, 1).heartbeat_send(mav.MAV_TYPE_QUADROTOR, mav.MAV_AUTOPILOT_PX4, 0, 0, 0)
        station.vehicle = 7
        station.expect("HEARTBEAT", component=101)

        discovery(station, rtp_port)
        zoom(station)
        recording(station)
        strangers(station, link.getpeername())
        Path("rear.y4m").rename("away")
        assert station.wait_for_text("rear.y4m", component=101) == mav.MAV_SEVERITY_WARNING
        Path("away").rename("rear.y4m")
        station.wait_for_text("rear: all is well again", component=101)
        assert b"wind" not in station.heard


def serial():
    table = (
        "[mavlink]\nserial = 'port'\nbaud = 57600\nsystem_id = 3\ncomponent_id = 104\nadvertise_credentials = true\n"
    )
    # The port is missing at the start, and is then plugged in twice.
    with daemon(table + camera("front", "clip.y4m", "output.rtsp.address = '0'")):
        deadline = time.monotonic() + LIMIT
        while "No such file" not in Path("log").read_text():
            assert time.monotonic() < deadline
            time.sleep(0.05)
        for _ in range(2):
            ours, theirs = os.openpty()
            tty.setraw(theirs)
            Path("port").symlink_to(os.ttyname(theirs))
            station = Station(ours)
            station.vehicle = 3
            station.expect("HEARTBEAT", 104)
            assert termios.tcgetattr(theirs)[4] == termios.B57600
            # The zeros end whatever packet the noise seemed to begin.
            station.write(random.Random(1).randbytes(3000) + bytes(300))
            request = station.codec.command_long_encode(3, 104, 2504, 0, 1, 0, 0, 0, 0, 0, 0)
            for byte in request.pack(station.codec, force_mavlink1=True):
                station.write(bytes([byte]))
                time.sleep(0.01)
            play(station.expect("VIDEO_STREAM_INFORMATION", 104).uri)
            Path("port").unlink()
            os.close(ours)
            os.close(theirs)


{"udp": udp, "serial": serial}[sys.argv[2]]()
