"""The choices that a run takes. This module imports nothing heavy, so the command line can read it at once."""

from dataclasses import dataclass
from pathlib import Path

from edgecount.errors import EdgecountError

RULES = ("map", "line", "ids")
MAX_SIDE_PX = 32768
MAX_FPS = 1000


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

    def __post_init__(self) -> None:
        check_conf(self.conf)
        for wrong, message in (
            (self.rule not in RULES, f"There is no rule {self.rule}. Choose from: {', '.join(RULES)}."),
            (self.rows not in ("nearest", "all"), "--rows takes nearest or all."),
            (self.line and self.rule != "line", "--line is for the line rule. Add --rule line."),
            (
                self.size and not all(0 < side <= MAX_SIDE_PX for side in self.size),
                f"Each side of --size must be from 1 to {MAX_SIDE_PX}.",
            ),
            (self.fps is not None and not 0 < self.fps <= MAX_FPS, f"--fps must be above 0 and at most {MAX_FPS}."),
        ):
            if wrong:
                raise EdgecountError(message)


def check_conf(conf: float | None) -> None:
    if conf is not None and not 0 < conf <= 1:
        raise EdgecountError(f"--conf must be above 0 and at most 1, not {conf:g}.")
