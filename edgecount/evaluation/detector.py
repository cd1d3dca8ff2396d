"""A simulated detector that errs as real ones do: for many frames on end."""

import math
from dataclasses import dataclass

import numpy as np

from edgecount.evaluation.render import View
from edgecount.types import Detections


@dataclass(frozen=True)
class Faults:
    """Scores are on a scale where 0.5 is the threshold for counting."""

    least_share: float = 0.12
    """A boll of which less shows is never found."""
    boll_spread: float = 0.06
    """Some bolls always score better than others."""
    score_drift: float = 0.1
    drift_s: float = 0.25
    blind_share: float = 0.1
    """The share of the time for which a visible boll is missed outright."""
    blind_s: float = 0.25
    edge_jitter: float = 0.035
    """Of each side of a box, as a share of its size. Half of its variance drifts, half is new each frame."""
    false_alarms_per_s: float = 4.0
    """Each sits on a leaf and moves with it."""
    false_alarm_s: float = 0.25
    false_score: tuple[float, float] = (0.15, 0.48)


class SimulatedDetector:
    def __init__(self, parts: int, seed: int, faults: Faults = Faults()) -> None:
        """`parts` is the number of parts in the crop, which bounds the ids in a view."""
        self._faults, self._rng = faults, np.random.default_rng([seed, 4])
        self._ease = self._rng.normal(0, faults.boll_spread, parts)
        self._drift = self._rng.standard_normal((parts, 5))
        self._blind = self._rng.random(parts) < faults.blind_share
        self._false_until_s, self._false_score = np.zeros(parts), np.zeros(parts)
        self._time_s = -1.0

    def detect(self, view: View) -> Detections:
        faults, rng, bolls, leaves = self._faults, self._rng, view.bolls, view.leaves
        step_s, self._time_s = min(view.time_s - self._time_s, 1.0), view.time_s
        ids = np.concatenate([bolls.ids, leaves.ids])
        memory = math.exp(-step_s / faults.drift_s)
        self._drift[ids] = memory * self._drift[ids] + math.sqrt(1 - memory**2) * rng.standard_normal((len(ids), 5))
        redrawn = bolls.ids[rng.random(len(bolls.ids)) > math.exp(-step_s / faults.blind_s)]
        self._blind[redrawn] = rng.random(len(redrawn)) < faults.blind_share
        if len(leaves.ids):
            fooled = rng.choice(leaves.ids, rng.poisson(faults.false_alarms_per_s * min(step_s, faults.false_alarm_s)))
            self._false_until_s[fooled] = view.time_s + rng.exponential(faults.false_alarm_s, len(fooled))
            self._false_score[fooled] = rng.uniform(*faults.false_score, len(fooled))

        middle, half = (leaves.boxes[:, :2] + leaves.boxes[:, 2:]) / 2, (leaves.boxes[:, 2:] - leaves.boxes[:, :2]) / 4
        boxes = np.concatenate([bolls.boxes, np.hstack([middle - half, middle + half])])
        scores = np.concatenate(
            [0.85 * np.tanh(bolls.share * 2.2) + self._ease[bolls.ids], self._false_score[leaves.ids]]
        )
        scores += faults.score_drift * self._drift[ids, 4] + rng.normal(0, 0.03, len(ids))
        found = np.concatenate(
            [
                (bolls.share >= faults.least_share) & ~self._blind[bolls.ids],
                self._false_until_s[leaves.ids] > view.time_s,
            ]
        )
        size = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1, keepdims=True))
        boxes += size * faults.edge_jitter * (self._drift[ids, :4] + rng.standard_normal((len(ids), 4))) / math.sqrt(2)
        boxes = boxes.clip(0, view.image.shape[1::-1] * 2)
        return Detections(boxes, scores.clip(0, 0.99))[
            found & (scores > 0.1) & ((boxes[:, 2:] - boxes[:, :2]).min(1) > 2)
        ]
