"""The latency plots. Pillow draws them, since a robot has no matplotlib."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edgecount.bench.comparing import Comparison
from edgecount.bench.measuring import Benchmark

WIDTH, MARGIN, RIGHT, ROW = 1200, 300, 1100, 34
INK, GRID, GOOD, PALE, BAD = "#222222", "#dddddd", "#1f6fb2", "#a9cbe8", "#c62828"
SERIES_HEIGHT = 300


class _Canvas:
    def __init__(self, height: int, title: str) -> None:
        self.image = Image.new("RGB", (WIDTH, height), "white")
        self.draw, self._font = ImageDraw.Draw(self.image), ImageFont.load_default(17)
        self.text(30, 28, title, "lm")

    def text(self, x: float, y: float, text: str, anchor: str = "mm", colour: str = INK) -> None:
        self.draw.text((x, y), text, colour, self._font, anchor)

    def bars(self, top: int, rows: Sequence[tuple[str, dict[str, float]]], budget_ms: float | None) -> None:
        """Each row's p50, and behind it its p99."""
        ticks, bottom = _ticks(max(budget_ms or 0, *(times["p99"] for _, times in rows))), top + ROW * len(rows)
        scale = (RIGHT - MARGIN) / ticks[-1]
        for tick in ticks:
            self.draw.line((MARGIN + tick * scale, top, MARGIN + tick * scale, bottom), GRID)
            self.text(MARGIN + tick * scale, bottom + 14, f"{tick:g}")
        self.text((MARGIN + RIGHT) / 2, bottom + 40, "ms: p50 (dark) and p99 (pale)")
        for index, (name, times) in enumerate(rows):
            y = top + ROW * (index + 0.5)
            self.text(MARGIN - 12, y, name, "rm")
            for key, colour in (("p99", PALE), ("p50", GOOD)):
                self.draw.rectangle((MARGIN, y - 10, MARGIN + times[key] * scale, y + 10), colour)
            self.text(MARGIN + times["p99"] * scale + 8, y, f"{times['p99']:.1f}", "lm")
        if budget_ms:
            self.draw.line((MARGIN + budget_ms * scale, top - 4, MARGIN + budget_ms * scale, bottom), BAD, 2)
            self.text(MARGIN + budget_ms * scale, top - 16, "budget", colour=BAD)


def plot_benchmark(result: Benchmark, path: Path) -> None:
    (times_s, latency_ms, dropped), left, top = result.paced.series.T, 90, 70
    stages, bottom = list(result.paced.stages_ms.items()), top + SERIES_HEIGHT
    title = "Arrival to count, paced, in ms: {backend}, {precision}, {input_size} px".format(**result.setting)
    canvas = _Canvas(bottom + 150 + ROW * len(stages), title + ". Dropped frames are red." * bool(dropped.any()))
    across, up = _ticks(times_s.max()), _ticks(max(latency_ms.max(), 1.1 * result.budget_ms))
    per_s, per_ms = (RIGHT - left) / across[-1], SERIES_HEIGHT / up[-1]
    for tick in up:
        canvas.draw.line((left, bottom - tick * per_ms, RIGHT, bottom - tick * per_ms), GRID)
        canvas.text(left - 10, bottom - tick * per_ms, f"{tick:g}", "rm")
    for tick in across:
        canvas.text(left + tick * per_s, bottom + 16, f"{tick:g} s")
    budget_y = bottom - result.budget_ms * per_ms
    canvas.draw.line((left, budget_y, RIGHT, budget_y), BAD, 2)
    canvas.text(RIGHT + 8, budget_y, "budget", "lm", BAD)
    dots = np.column_stack([left + times_s * per_s, bottom - latency_ms * per_ms, dropped]).round()
    for x, y, was_dropped in np.unique(dots, axis=0).tolist():
        canvas.draw.ellipse((x - 2, y - 2, x + 2, y + 2), BAD if was_dropped else GOOD)
    canvas.bars(bottom + 70, stages, None)
    canvas.image.save(path)


def plot_comparison(comparison: Comparison, path: Path) -> None:
    timed = [candidate.benchmark for candidate in comparison.candidates]
    rows = [("{backend}, {precision}, {input_size} px".format(**one.setting), one.paced.latency_ms) for one in timed]
    canvas = _Canvas(160 + ROW * len(rows), "Arrival to count, paced")
    canvas.bars(80, rows, timed[0].budget_ms)
    canvas.image.save(path)


def _ticks(most: float) -> list[float]:
    """Round steps from 0 to `most` or just past it."""
    rough = max(most, 0.01) / 7
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    return [step * index for index in range(math.ceil(7 * rough / step) + 1)]
