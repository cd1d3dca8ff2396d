"""What this machine has and lacks."""

import importlib.metadata
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import NamedTuple

from edgecount import __version__
from edgecount.detection.cores import is_x86
from edgecount.engine.cache import cache_folder
from edgecount.engine.gpu import find_gpu, import_library, open_gpu
from edgecount.engine.machine import find_nvcc, has_nvidia_gpu, jetson_model, read_text
from edgecount.engine.native import find_cmake
from edgecount.errors import EdgecountError
from edgecount.sources import gstreamer
from edgecount.sources.opening import camera_names, csi_cameras

PROGRAM_TIMEOUT_S = 20


class Finding(NamedTuple):
    name: str
    status: str
    """`ok`, `absent` for something optional, or `problem`."""
    detail: str
    fix: str = ""


def examine() -> list[Finding]:
    return [*_software(), *_jetson(), *_gpu(), *_cameras()]


def power_mode() -> str | None:
    """A Jetson's."""
    mode = re.search(r"Power Mode: *(\S+)", _output("nvpmodel", "-q") or "")
    return mode and mode[1]


def _software() -> Iterator[Finding]:
    yield Finding("edgecount", "ok", __version__)
    cores = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    yield Finding("Python", "ok", f"{platform.python_version()} on {cores}")
    for name, module in (("NumPy", "numpy"), ("OpenCV", "cv2"), ("PyAV", "av")):
        yield Finding(name, "ok", importlib.import_module(module).__version__)
    yield _package("ONNX Runtime", "onnxruntime", "problem", "pip install onnxruntime")
    if is_x86():
        yield _package("OpenVINO", "openvino", "absent", "pip install openvino")
    yield _package("PyTorch, to train", "torch", "absent", "In edgecount's folder: pip install '.[train]'")


def _package(name: str, package: str, otherwise: str, fix: str) -> Finding:
    if not find_spec(package):
        return Finding(name, otherwise, "not installed", fix)
    providers = importlib.metadata.packages_distributions().get(package, [package])  # such as onnxruntime-gpu
    return Finding(name, "ok", importlib.metadata.version(providers[0]))


def _jetson() -> Iterator[Finding]:
    if (model := jetson_model()) is None:
        return
    release = re.search(r"R(\d+).*?REVISION: ([\d.]+)", read_text("etc/nv_tegra_release"))
    yield Finding("Jetson", "ok", f"{model}, Jetson Linux {'.'.join(release.groups()) if release else 'unknown'}")
    mode = power_mode()
    if mode and mode.startswith("MAXN"):
        yield Finding("Power mode", "ok", mode)
    else:
        fastest = re.findall(r"POWER_MODEL ID=(\d+) NAME=MAXN", read_text("etc/nvpmodel.conf"))
        fix = f"For full speed: sudo nvpmodel -m {fastest[-1]} && sudo jetson_clocks" if fastest else ""
        yield Finding("Power mode", "ok" if mode else "absent", mode or "unknown", fix)
    for name, element in (("Argus", "nvarguscamerasrc"), ("Video decoder", "nvv4l2decoder")):
        there = _output("gst-inspect-1.0", "--exists", element) is not None
        yield (
            Finding(name, "ok", element)
            if there
            else Finding(name, "problem", f"no {element}", "sudo apt install nvidia-l4t-gstreamer")
        )


def _gpu() -> Iterator[Finding]:
    if not has_nvidia_gpu():
        yield Finding("NVIDIA GPU", "absent", "none, so models run on the CPU")
        return
    pieces = [
        _attempt("TensorRT", lambda: import_library("tensorrt").__version__),
        _attempt("pycuda", lambda: import_library("pycuda").VERSION_TEXT),
        _attempt("cuda-bindings", lambda: import_library("cuda.bindings").__version__),
        _program(
            "nvcc", find_nvcc(), "sudo apt install nvidia-jetpack" if jetson_model() else "Install the CUDA toolkit"
        ),
        _program("CMake", find_cmake(), "pip install cmake"),
    ]
    yield from pieces
    if any(piece.status != "ok" for piece in pieces):
        return
    yield (device := _attempt("NVIDIA GPU", lambda: f"{find_gpu().name} (sm_{find_gpu().architecture})"))
    if device.status != "ok":
        return
    yield (kernels := _attempt("CUDA kernels", lambda: str(open_gpu().kernels.path)))
    if kernels.status == "ok":
        lack = open_gpu().why_no_plugin
        yield Finding("Plugin", "absent", "not loaded", lack) if lack else Finding("Plugin", "ok", "loaded")
        engines = len(list(cache_folder().glob("engines/*/*.engine")))
        yield (
            Finding("Engines", "ok", f"{engines} in {cache_folder()}")
            if engines
            else Finding("Engines", "absent", "none yet", "edgecount build")
        )


def _cameras() -> Iterator[Finding]:
    found = _program("GStreamer", shutil.which(gstreamer.LAUNCHER), gstreamer.INSTALL)
    yield found if found.status == "ok" or jetson_model() is not None else found._replace(status="absent")
    names, sensors = camera_names(), csi_cameras()
    for index, name in names.items():
        if index in sensors:
            yield Finding(f"--camera csi:{sensors.index(index)}", "ok", name)
        elif read_text(f"sys/class/video4linux/video{index}/index") not in ("", "0"):
            continue  # a USB camera's second device gives metadata, not pictures
        elif os.access(f"/dev/video{index}", os.R_OK | os.W_OK):
            yield Finding(f"--camera {index}", "ok", name)
        else:
            yield Finding(f"--camera {index}", "problem", f"{name}: no permission", "sudo usermod -aG video $USER")
    if not names:
        yield Finding("Cameras", "absent", "none", "Plug one in, or try `edgecount demo`")


def _attempt(name: str, describe: Callable[[], str]) -> Finding:
    try:
        return Finding(name, "ok", describe())
    except EdgecountError as error:
        cause, _, fix = str(error).rpartition(". ")
        return Finding(name, "problem", cause, fix)


def _program(name: str, path: str | None, fix: str) -> Finding:
    version = re.search(r"(?:release|version) ([\d.]+)", (path and _output(path, "--version")) or "")
    return Finding(name, "ok", version[1]) if version else Finding(name, "problem", "not found", fix)


def _output(*command: str) -> str | None:
    """None if the program is missing or fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=PROGRAM_TIMEOUT_S).stdout
    except (OSError, subprocess.SubprocessError):
        return None
