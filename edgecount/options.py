"""The choices that a run and a build take. It imports nothing heavy, so the command line can read it at once."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from edgecount.errors import EdgecountError
from edgecount.text import folded, without_secrets

RULES = ("map", "line", "ids")
PRECISIONS = ("fp32", "fp16", "int8")
DEFORM_FORMS = ("plugin", "nvidia", "gridsample")
MAX_SIDE_PX = 32768
MAX_NAMES_SHOWN = 80
MAX_FPS = 1000
MIN_TOKEN_LENGTH = 12
DEFAULT_ADDRESS = "127.0.0.1:8765"


@dataclass(frozen=True)
class RunOptions:
    """Each field is the `edgecount run` option of the same name."""

    model: str | Path = "cotton"
    backend: str = "auto"
    conf: float | None = None
    rule: str = "map"
    rows: str = "nearest"
    line: tuple[float, float, float, float] | None = None
    detections: str | Path | None = None
    size: tuple[int, int] | None = None
    fps: float | None = None
    realtime: bool = False
    save_video: bool = False
    hardware_decode: bool = False
    layout: str | None = None
    classes: Sequence[str | int] = ()
    topic: str | None = None
    precision: str = "auto"
    input_size: int | None = None
    threads: int | None = None
    exposure: float | None = None
    gain: float | None = None
    give_up: float | None = None
    resume: bool = False
    record: bool = False
    record_limit: float = 100.0
    segment_at: Sequence[float] = ()
    serve: str | None = None
    token: str | None = None
    jsonl: str | Path | None = None
    mqtt: str | None = None
    budget_ms: float = 33.0
    gps: str | Path | None = None
    start: str | None = None
    side: str | None = None
    antenna: tuple[float, float] | None = None
    row_distance: float | None = None
    gps_error: float | None = None

    def __post_init__(self) -> None:
        check_conf(self.conf)
        check_size(self.size)
        for wrong, message in (
            (self.rule not in RULES, f"There is no rule {self.rule}. Choose from: {', '.join(RULES)}."),
            (self.rows not in ("nearest", "all"), "--rows takes nearest or all."),
            (self.line and self.rule != "line", "--line is for the line rule. Add --rule line."),
            (self.fps is not None and not 0 < self.fps <= MAX_FPS, f"--fps must be above 0 and at most {MAX_FPS}."),
            (self.side not in (None, "left", "right"), "--side takes left or right, as seen when driving forward."),
            (not all(0 < time_s < math.inf for time_s in self.segment_at), "--segment-at takes seconds above 0."),
            (self.antenna and not all(map(math.isfinite, self.antenna)), "--antenna takes two lengths in metres."),
            (
                self.token is not None and len(self.token) < MIN_TOKEN_LENGTH,
                f"That token could be guessed. Give one of {MIN_TOKEN_LENGTH} characters or more.",
            ),
            (self.resume and self.save_video, "--save-video cannot be resumed. Use --record, and annotate it later."),
        ):
            if wrong:
                raise EdgecountError(message)
        for name in (
            "threads",
            "exposure",
            "record_limit",
            "budget_ms",
            "gps_error",
            "gain",
            "give_up",
            "row_distance",
        ):
            value, may_be_zero = getattr(self, name), name in ("gain", "give_up", "row_distance")
            if value is not None and not (0 < value < math.inf or (may_be_zero and value == 0)):
                raise EdgecountError(f"--{name.replace('_', '-')} must be {'0 or more' if may_be_zero else 'above 0'}.")

    def public(self) -> dict[str, Any]:
        """As JSON values, with no token or password."""
        values = asdict(self) | {"token": None}
        texts = {name: without_secrets(str(value)) for name, value in values.items() if isinstance(value, str | Path)}
        return (
            values
            | texts
            | {
                "segment_at": list(map(float, self.segment_at)),
                "classes": [self.classes] if isinstance(self.classes, str) else list(map(str, self.classes)),
            }
        )


@dataclass(frozen=True)
class BuildOptions:
    """Each field is the `edgecount build` option of the same name."""

    size: tuple[int, int] = (1280, 720)
    precision: str = "fp16"
    deform: str = "auto"
    calibration: Sequence[str | Path] = ()
    samples: Sequence[str | Path] = ()

    def __post_init__(self) -> None:
        check_size(self.size)
        if self.precision not in PRECISIONS:
            raise EdgecountError(f"--precision takes {', '.join(PRECISIONS)}, not {self.precision}.")
        if self.deform not in ("auto", *DEFORM_FORMS):
            raise EdgecountError(f"--deform takes auto, {', '.join(DEFORM_FORMS)}, not {self.deform}.")
        if bool(self.calibration) != (self.precision == "int8"):
            raise EdgecountError("--precision int8 and --calibration go together. Give both, with photos of your crop.")


def choose_classes(classes: Sequence[str | int], names: Sequence[str]) -> list[int]:
    """The numbers of classes that are given by name, in any letter case, or by number."""
    named: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        named.setdefault(folded(name), []).append(index)
    known = {str(index): [index] for index in range(len(names))} | named
    keys = [folded(str(given)) for given in ([classes] if isinstance(classes, str) else classes)]
    chosen = [part.strip() for key in keys for part in ([key] if key in known else key.split(","))]
    for key in chosen:
        if key not in known:
            listed = ", ".join(names[:MAX_NAMES_SHOWN]) + (", ..." if len(names) > MAX_NAMES_SHOWN else "")
            raise EdgecountError(f"There is no class {key}. Give --classes names or numbers from: {listed}.")
    return [index for key in chosen for index in known[key]]


def check_size(size: tuple[int, int] | None) -> None:
    if size and not all(0 < side <= MAX_SIDE_PX for side in size):
        raise EdgecountError(f"Each side of --size must be from 1 to {MAX_SIDE_PX}.")


def check_conf(conf: float | None) -> None:
    if conf is not None and not 0 < conf <= 1:
        raise EdgecountError(f"--conf must be above 0 and at most 1, not {conf:g}.")
