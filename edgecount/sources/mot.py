"""MOTChallenge text files: frame, id, left, top, width, height, score, class, and columns that are ignored."""

import re
from pathlib import Path

import numpy as np

from edgecount.errors import EdgecountError
from edgecount.types import Detections, Floats, Ints

MAX_FILE_BYTES = 2 << 30
MAX_FRAMES = 10_000_000
MAX_BOXES_PER_FRAME = 5000
MAX_CLASSES = 1000
_FIRST_ROW = re.compile(r"""^[ \t"]*[-+]?\d[\d.,e+]*"?[ \t,;|]+"?[-+]?\d""", re.MULTILINE)
_EMPTY_CELL = re.compile(r'([,;|\t]) *\1 *"?[-\d]')
_COLUMNS = "frame, id, left, top, width, height, score"


class MotFile:
    """Its rows in order of frame."""

    def __init__(self, path: str | Path) -> None:
        path = Path(path)
        table, lines = _read_table(path)
        frames, scores = table[:, 0], table[:, 6]
        for wrong, problem in (
            (
                ~((frames >= 1) & (frames <= MAX_FRAMES) & (frames == frames.round())),
                f"frames are numbered from 1 to {MAX_FRAMES:,}",
            ),
            ((scores > 1) & (scores < np.inf), "scores run from 0 to 1"),
        ):
            if wrong.any():
                raise EdgecountError(f"{path}, line {lines[wrong.argmax()]}: {problem}. The columns are {_COLUMNS}.")
        table = table[np.argsort(frames, kind="stable")]
        self.frames: Ints = table[:, 0].astype(np.int64)
        if len(table) and np.bincount(self.frames).max() > MAX_BOXES_PER_FRAME:
            raise EdgecountError(
                f"{path} has over {MAX_BOXES_PER_FRAME:,} boxes in one frame. Apply NMS or a threshold first."
            )
        self.ids: Ints = np.nan_to_num(table[:, 1], nan=-1, posinf=-1, neginf=-1).astype(np.int64)
        labels = table[:, 7]
        # The eighth column is -1, or in old files a world coordinate, when it is not a class.
        self.has_classes = bool(len(labels) and np.isin(labels, np.arange(MAX_CLASSES)).all())
        with np.errstate(invalid="ignore"):
            boxes = np.hstack([table[:, 2:4], table[:, 2:4] + table[:, 4:6]])
        unscored = (table[:, 6] == -1).all()
        self.rows = Detections(boxes, None if unscored else table[:, 6], labels if self.has_classes else None)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(map(str, range(self.rows.classes.max() + 1))) if self.has_classes else ("object",)

    def detect(self, frame: int) -> Detections:
        return self.rows[slice(*np.searchsorted(self.frames, (frame, frame + 1)))]


def _read_table(path: Path) -> tuple[Floats, list[int]]:
    """Eight columns, with -1 where the file has fewer, and each row's line number."""
    if not path.is_file():
        raise EdgecountError(f"There is no file {path}. Give a MOT-format text file.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise EdgecountError(f"{path} is over {MAX_FILE_BYTES >> 30} GB. Split it.")
    text = path.read_text("utf-8-sig", "replace")
    first = _FIRST_ROW.search(text)  # what comes before it is a title or a header
    if not first:
        if text.strip() and not re.search(r"\bframe", text[:1000], re.IGNORECASE):
            raise EdgecountError(
                f"{path} is not a MOT-format file. It should be UTF-8 text with the columns {_COLUMNS}."
            )
        return np.zeros((0, 8)), []
    skipped, text = text.count("\n", 0, first.start()), text[first.start() :]
    row = text.partition("\n")[0]
    if row.count(",") < 5 or re.search(r'[;|]|\d\t|"-?\d+,\d+"', row):  # commas do not separate the columns
        text = re.sub(r'"(-?\d+),(\d+)"', r"\1.\2", text) if re.search(r'",|,"', row) else text.replace(",", ".")
    if gap := _EMPTY_CELL.search(text):  # the columns after it would shift
        number = skipped + 1 + text.count("\n", 0, gap.start())
        raise EdgecountError(f"{path}, line {number}: a cell is empty. Write -1 where there is no id or score.")
    numbered = [
        (number, line)
        for number, line in enumerate(text.translate(str.maketrans(',;|"', "    ")).split("\n"), skipped + 1)
        if line.strip() and not line.startswith("#")
    ]
    width = len(numbered[0][1].split())
    table = np.full((len(numbered), 8), -1.0)
    try:
        values = np.loadtxt([line for _, line in numbered], ndmin=2)
    except ValueError:
        values = table[:, :0]
    if values.shape[1] < 6:
        number = next((number for number, line in numbered if not _is_row(line, width)), numbered[0][0])
        raise EdgecountError(f"{path}, line {number}: expected {max(width, 6)} numbers, starting with {_COLUMNS}.")
    table[:, : min(width, 8)] = values[:, :8]
    return table, [number for number, _ in numbered]


def _is_row(line: str, width: int) -> bool:
    try:
        return len(list(map(float, line.split()))) == width
    except ValueError:
        return False
