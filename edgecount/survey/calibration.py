"""The correction for what the camera cannot see, and yield.

The hand count is taken to be a factor times the camera's, with a variance that grows as the count does. That gives
the ratio estimator and its prediction intervals, as in Cochran's Sampling Techniques, chapter 6.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from edgecount.errors import EdgecountError
from edgecount.survey import values
from edgecount.survey.hand_counts import HandCount
from edgecount.survey.options import SurveyOptions
from edgecount.survey.results import COMPLETE, PlotResult
from edgecount.survey.tables import title_key
from edgecount.text import listed, one_line
from edgecount.types import Floats

LEVEL = 0.9
MIN_PLOTS = 2
LB_ACRE_PER_KG_HA = 0.40468564224 / 0.45359237
LOW_FACTOR = 0.8
ODD_RATIO = 2.0
"""A plot whose hand count is this many times more, or less, than the others predict may hold a typing mistake."""

Estimate = tuple[float, float, float]
"""A value, and the two ends of its interval."""


class Correction:
    def __init__(self, camera: Floats, hand: Floats) -> None:
        self.camera, self.hand = camera, hand
        self.factor = float(hand.sum() / camera.sum())
        variance = ((hand - self.factor * camera) ** 2 / camera).sum() / (len(camera) - 1)
        self._reach = float(stdtrit(len(camera) - 1, (1 + LEVEL) / 2)) * math.sqrt(variance)
        self.left_out = camera * (hand.sum() - hand) / (camera.sum() - camera)
        """Each plot as the others predict it."""

    @property
    def factor_interval(self) -> tuple[float, float]:
        half = self._reach / math.sqrt(self.camera.sum())
        return max(0.0, self.factor - half), self.factor + half

    @property
    def left_out_error(self) -> float:
        """The mean absolute error of `left_out`, as a share of the mean hand count."""
        return float(np.abs(self.left_out - self.hand).sum() / self.hand.sum())

    def predict(self, count: float) -> Estimate:
        """For a plot, or for the sum of several. One in which the camera saw nothing may still hold some."""
        size = max(count, 1.0)
        value, half = self.factor * count, self._reach * math.sqrt(size + size**2 / self.camera.sum())
        return value, max(0.0, value - half), value + half


@dataclass(frozen=True)
class Calibration:
    date: str | None
    plots: list[str]
    correction: Correction
    total: Estimate


def calibrate(results: Sequence[PlotResult], hand_counts: Sequence[HandCount], notes: list[str]) -> list[Calibration]:
    """Each day has its own, since what is hidden changes as the leaves fall. It fills in the results."""
    calibrations, unusable = [], []
    for day in dict.fromkeys(result.date for result in results):
        counted = [result for result in results if result.date == day and result.count is not None]
        usual_rows = Counter(len(result.rows) for result in counted).most_common(1)[0][0] if counted else 0
        pairs = []
        for hand in (hand for hand in hand_counts if hand.result.date == day):
            hand.result.hand_count = hand.total
            if camera := _comparable(hand, usual_rows):
                pairs.append((hand, camera))
            else:
                unusable.append(hand.result.name)
        if len(pairs) < MIN_PLOTS or not any(hand.total for hand, _ in pairs):
            notes += [f"Too few hand counts fit the runs of {day or 'no date'}, so those are not corrected."] * bool(
                counted
            )
            continue
        correction = Correction(*np.array([(camera, hand.total) for hand, camera in pairs]).T)
        for result in counted:
            result.corrected = correction.predict(result.count or 0)
        rest = sum(result.count or 0 for result in counted) - correction.camera.sum()
        value, low, high = correction.predict(rest) if rest > 0.5 else (0.0, 0.0, 0.0)
        known = float(correction.hand.sum())
        names = [hand.result.name for hand, _ in pairs]
        calibrations.append(Calibration(day, names, correction, (known + value, known + low, known + high)))
        notes += _doubts([hand for hand, _ in pairs], correction)
    left_out = f"Hand counts of {listed(unusable)} were not used: the camera missed part of the plot, or saw no crop."
    if not calibrations:
        raise EdgecountError(
            f"A correction needs hand counts above 0 of at least {MIN_PLOTS} plots that the camera covered on one day, "
            "and five or more are better." + (f"\n{left_out}" if unusable else "")
        )
    notes += [left_out] * bool(unusable)
    return calibrations


def _comparable(hand: HandCount, usual_rows: int) -> float | None:
    """What the camera counted on as much row as was counted by hand."""
    result = hand.result
    if any(row.partial for row in result.rows) or not result.count:
        return None
    if hand.length_m and result.per_m:
        return result.per_m * hand.length_m
    if hand.length_m:
        raise EdgecountError("The hand counts have a length, and the plots have none. Give --row-length.")
    return result.count if result.status == COMPLETE or len(result.rows) == usual_rows else None


def _doubts(used: Sequence[HandCount], correction: Correction) -> list[str]:
    ratios = correction.hand / correction.camera
    ratios = ratios / max(np.median(ratios), 1e-9)
    odd = [hand.result.name for hand, ratio in zip(used, ratios, strict=True) if not 1 / ODD_RATIO < ratio < ODD_RATIO]
    doubts = [f"The hand count of {listed(odd)} is far from what the others suggest. Check it."] * bool(odd)
    if correction.factor < LOW_FACTOR:
        doubts.append(
            "The hand counts are well below the camera's. If they are of part of a plot, add a Length column."
        )
    if any(hand.result.status != COMPLETE and not hand.length_m for hand in used):
        doubts.append("The camera passed only some rows of each plot. The hand counts are taken to be of those rows.")
    return doubts


def add_yields(results: Sequence[PlotResult], options: SurveyOptions, notes: list[str]) -> None:
    """From the density, so a plot that was partly covered has one too. A plot's own boll weight comes first."""
    if not options.row_spacing:
        return
    if options.boll_weight and not any(result.per_m is not None for result in results):
        raise EdgecountError("A yield needs the rows' length. Give --row-length, or a Length column in the field book.")
    for result in results:
        weight_g = _own_weight_g(result) or options.boll_weight
        if weight_g and result.per_m is not None and result.covered_m:
            kg_ha_per_m = weight_g / 1000 / options.row_spacing * 10_000
            if result.corrected:
                value, low, high = (count / result.covered_m * kg_ha_per_m for count in result.corrected)
                result.kg_ha = value, low, high
            else:
                result.kg_ha = result.per_m * kg_ha_per_m, None, None
    if any(result.kg_ha and not result.corrected for result in results):
        notes.append(
            "A yield with no correction from hand counts leaves out what the camera cannot see, and is too low."
        )


def _own_weight_g(result: PlotResult) -> float | None:
    cell = next((value for title, value in result.plot.columns.items() if title_key(title) == "bollweight"), None)
    text = str(cell or "").lower()
    try:
        weight_g = (
            None
            if text in values.MISSING
            else values.number(text.removesuffix("g").strip(), "," if "," in text else ".")
        )
    except ValueError:
        weight_g = -1
    if weight_g is not None and weight_g < 0:
        raise EdgecountError(
            f"The boll weight of {one_line(result.name)} is '{one_line(text)}'. Give it in grams, as in 4.5."
        )
    return weight_g
