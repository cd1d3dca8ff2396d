"""The machine that a figure comes from, and its power and temperature meanwhile."""

from __future__ import annotations

import math
import platform
import re
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from edgecount.detection.cores import usable_cores
from edgecount.doctor import power_mode
from edgecount.engine import machine
from edgecount.engine.gpu import find_gpu
from edgecount.errors import EdgecountError
from edgecount.types import Floats

READ_EVERY_S = 0.2
RAILS = "sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*/in[1-3]_label"
WHOLE_MODULE = (("VDD_IN",), ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"))
"""The rails that add up to a module's power: on an Orin Nano or NX, and on an AGX Orin."""


def describe_hardware() -> dict[str, Any]:
    cpu = re.search(r"model name\s*: (.*)", machine.read_text("proc/cpuinfo"))
    memory = re.search(r"MemTotal:\s*(\d+)", machine.read_text("proc/meminfo"))
    gpu, jetson = None, machine.jetson_model()
    with suppress(EdgecountError):
        gpu = find_gpu().name if machine.has_nvidia_gpu() else None
    return {
        "cpu": cpu[1] if cpu else platform.machine(),
        "cores": usable_cores(),
        "memory_gb": memory and round(int(memory[1]) / (1 << 20), 1),
        "system": platform.platform(),
        "python": platform.python_version(),
        "gpu": gpu,
        "jetson": jetson,
        "power_mode": None if jetson is None else power_mode(),
    }


class Sensors:
    """Reads a Jetson's sensors on a thread, for as long as the `with` block lasts."""

    def __init__(self) -> None:
        labels = {machine.read_text(path): path for path in machine.ROOT.glob(RAILS)}
        self._rails = next(
            ([labels[name] for name in names] for names in WHOLE_MODULE if labels.keys() >= {*names}), []
        )
        self._zones = list(machine.ROOT.glob("sys/class/thermal/thermal_zone*/temp"))
        self._rows: list[tuple[float, float, float]] = []
        self._done, self._thread = threading.Event(), threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Sensors:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    @property
    def readings(self) -> Floats:
        """Rows of time, watts and the hottest zone's degrees."""
        return np.array(self._rows).reshape(-1, 3)

    def _watch(self) -> None:
        while (self._rails or self._zones) and not self._done.wait(READ_EVERY_S):
            watts = [
                _thousandths(label.with_name(f"in{label.name[2]}_input"))
                * _thousandths(label.with_name(f"curr{label.name[2]}_input"))
                for label in self._rails
            ]
            degrees = [value for value in map(_thousandths, self._zones) if math.isfinite(value)]
            self._rows.append((time.monotonic(), sum(watts) if watts else math.nan, max(degrees, default=math.nan)))


def _thousandths(path: Path) -> float:
    """A zone whose engine is off gives no reading."""
    try:
        return int(path.read_bytes()) / 1000
    except (OSError, TypeError, ValueError):
        return math.nan
