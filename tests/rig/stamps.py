"""stamps.py DEVICE DEVICE: reads two V4L2 devices until three timestamps have come from both, or gives up, and prints
how many have. v4l2-ctl hides timestamps that are flagged as copied, which they are from v4l2loopback 0.14."""

import fcntl
import mmap
import os
import select
import struct
import sys

# For x86-64, from videodev2.h.
REQBUFS, QUERYBUF, QBUF, DQBUF, STREAMON = 0xC0145608, 0xC0585609, 0xC058560F, 0xC0585611, 0x40045612
CAPTURE = MMAP = 1
BUFFER = struct.Struct("II16xqq20xII4xI12x")  # Index, type, seconds, microseconds, memory, offset, length.


def ask(device, request, index=0):
    return BUFFER.unpack(fcntl.ioctl(device, request, BUFFER.pack(index, CAPTURE, 0, 0, MMAP, 0, 0)))


stamps, mappings = {os.open(path, os.O_RDWR): set() for path in sys.argv[1:]}, []
for device in stamps:
    granted = fcntl.ioctl(device, REQBUFS, struct.pack("5I", 4, CAPTURE, MMAP, 0, 0))
    for index in range(struct.unpack("5I", granted)[0]):
        *_, offset, length = ask(device, QUERYBUF, index)
        mappings.append(mmap.mmap(device, length, offset=offset))
        ask(device, QBUF, index)
    fcntl.ioctl(device, STREAMON, struct.pack("I", CAPTURE))
for _ in range(1000):
    for device in select.select(list(stamps), [], [], 60)[0]:
        index, _, seconds, micros, *_ = ask(device, DQBUF)
        stamps[device].add((seconds, micros))
        ask(device, QBUF, index)
    shared = set.intersection(*stamps.values())
    if len(shared) >= 3:
        break
print(len(shared))
