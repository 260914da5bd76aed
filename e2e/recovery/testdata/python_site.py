"""The Python site of ../doc.go."""

import logging
import sys
import zlib

import numpy as np

import robustgd


def train(client):
    random = np.random.default_rng(zlib.crc32(client.name.encode()))
    for r in client.rounds():
        print("round", r.number, zlib.crc32(r.params), flush=True)
        while (command := sys.stdin.readline().strip()) != "next":
            match command:
                case "ramp":
                    gradient = np.arange(1, r.params.size + 1, dtype=np.float32)
                case "echo":
                    gradient = r.params.copy()
                case "noise":
                    gradient = r.params - 1 + random.random(r.params.size, np.float32) - 0.5
                case _:
                    return
            r.send(gradient, examples=7)
            gradient[:] = 1000  # it is the caller's again
            print("sent", flush=True)
    final = client.latest()
    print("finished", final.number, zlib.crc32(final.params))


logging.basicConfig(level=logging.INFO)
try:
    with robustgd.connect("m", sys.argv[1]) as connected:
        train(connected)
except Exception as error:
    print("error", repr(error))
