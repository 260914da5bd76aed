"""A sensor that wakes, gets the parameters, sends a gradient, and sleeps.

On a board it starts at boot, and reads creds.json. On a computer: micropython main.py CREDS [SECONDS_ASLEEP [GAIN]]
"""

import json
import random
import sys
import time

import machine  # type: ignore[import-not-found]

from robustgd_mqtt import Client, Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

MODEL = "sensors"
SIZE = 50
SECONDS_ASLEEP = 15 * 60
# These refusals need no mending: this round has the sensor's gradient or does not want it, and the next one may.
ORDINARY = ("duplicate", "stale", "future", "paused", "finished")


def join_network() -> None:
    """On a board, bring up Wi-Fi or the modem here, and raise OSError if it fails."""


def measure(gain: float) -> list[tuple[list[float], float]]:
    """Return readings, each with the value to predict from it. These are made up: put your own here."""
    samples = []
    for _ in range(8):
        inputs = [random.uniform(-2, 2) for _ in range(SIZE)]
        target = inputs[0] - 2 * inputs[1] + random.uniform(-0.1, 0.1)
        samples.append((inputs, gain * target))
    return samples


def gradient(weights: "Sequence[float]", samples: list[tuple[list[float], float]]) -> tuple[list[float], float]:
    """Return the gradient and the value of half the mean squared error of a linear model."""
    total, loss = [0.0] * SIZE, 0.0
    for inputs, target in samples:
        error = sum(weights[i] * inputs[i] for i in range(SIZE)) - target
        loss += error * error / 2 / len(samples)
        for i in range(SIZE):
            total[i] += error * inputs[i] / len(samples)
    return total, loss


def wake(creds: dict[str, str], gain: float) -> bool:
    """Take part in the open round. Return whether training has finished."""
    samples = measure(gain)  # before the radio is on
    join_network()
    with Client(creds, MODEL) as client:
        number, weights, finished = client.get()
        if len(weights) != SIZE:
            raise ValueError(f"the daemon's model has {len(weights)} values, and SIZE is {SIZE}")
        if not finished:
            values, loss = gradient(weights, samples)
            client.send(number, values, loss)
            print(f"{creds['user']}: round {number} confirmed, loss {loss:.4f}")
        return finished


def sleep(seconds: float) -> None:
    seconds *= random.uniform(0.95, 1)  # a fleet that was switched on together drifts apart
    if hasattr(machine, "deepsleep"):
        machine.deepsleep(int(seconds * 1000))  # the board wakes by booting again
    else:
        time.sleep(seconds)


def main(path: str = "creds.json", seconds: float | str = SECONDS_ASLEEP, gain: float | str = 1) -> None:
    with open(path) as file:
        try:
            creds = json.load(file)
        except ValueError:
            raise ValueError(f"{path} is not what `robustgd client add` prints, as UTF-8 without a BOM") from None
    while True:
        try:
            if wake(creds, float(gain)):
                return
        except Exception as error:  # whatever went wrong, a sensor that stays awake drains its battery
            if not (isinstance(error, Refused) and error.code in ORDINARY):
                print(f"{creds['user']}: {error!r}", file=sys.stderr)
        sleep(float(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
