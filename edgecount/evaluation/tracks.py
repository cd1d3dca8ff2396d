"""Scoring tracks and counts against ground truth: HOTA, IDF1, MOTA, and where the count went wrong."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgecount._native.matching import match
from edgecount.types import Flags, Floats, Ints

MATCH_IOU = 0.5
HOTA_IOUS = np.arange(1, 20) / 20
_EPSILON = 1e-12


class Trajectories(NamedTuple):
    """A row per box."""

    frames: Ints
    ids: Ints
    boxes: Floats
    """x1, y1, x2, y2."""


@dataclass(frozen=True)
class TrackScores:
    count: int
    true_count: int
    count_error: float
    """Signed, as a share of the true count. It equals (doubled + false - missed) / true_count."""
    missed: int
    """True objects that no identity stands for."""
    doubled: int
    """Further identities on an object that already has one."""
    false: int
    """Identities that mostly lie on no true object."""
    hota: float
    idf1: float
    mota: float


class _Overlaps(NamedTuple):
    """Every pair of a true and a found box that overlap, in order of the true box."""

    true_box: Ints
    found_box: Ints
    iou: Floats

    def where(self, which: Flags | slice) -> "_Overlaps":
        return _Overlaps(self.true_box[which], self.found_box[which], self.iou[which])


def score_tracks(truth: Trajectories, found: Trajectories) -> TrackScores:
    """The truth needs at least one box."""
    truth, found = _renumbered(truth), _renumbered(found)
    true_lengths, found_lengths = np.bincount(truth.ids), np.bincount(found.ids)
    overlaps = _overlaps(truth, found)
    # A link is a true identity and a found one whose boxes overlap at some time.
    width = max(len(found_lengths), 1)
    keys, link = np.unique(truth.ids[overlaps.true_box] * width + found.ids[overlaps.found_box], return_inverse=True)
    link_true, link_found = keys // width, keys % width
    close = overlaps.iou >= MATCH_IOU - _EPSILON
    shared = np.bincount(link, close, len(keys)).astype(np.float64)
    identified = shared[match(link_true, link_found, shared)].sum()

    # A weak overlap will do to tell which object an identity stands for: boxes of half-hidden objects differ a lot.
    paired = match(overlaps.true_box, overlaps.found_box, overlaps.iou - 0.2)
    together = np.bincount(link[paired], minlength=len(keys))
    real = np.bincount(link_found, together, len(found_lengths)) >= 0.3 * np.minimum(found_lengths, 30)
    stands_for = (together >= np.minimum(3, found_lengths[link_found])) & real[link_found]
    covered = int(match(link_true, link_found, stands_for.astype(np.float64)).sum())
    return TrackScores(
        count=len(found_lengths),
        true_count=len(true_lengths),
        count_error=len(found_lengths) / len(true_lengths) - 1,
        missed=len(true_lengths) - covered,
        doubled=int(real.sum()) - covered,
        false=int((~real).sum()),
        hota=_hota(
            overlaps, link, true_lengths[link_true] + found_lengths[link_found], len(truth.ids) + len(found.ids)
        ),
        idf1=float(2 * identified / (len(truth.ids) + len(found.ids))),
        mota=_mota(truth, found, overlaps.where(close)),
    )


def _renumbered(tracks: Trajectories) -> Trajectories:
    order = np.argsort(tracks.frames, kind="stable")
    return Trajectories(tracks.frames[order], np.unique(tracks.ids[order], return_inverse=True)[1], tracks.boxes[order])


def _runs(frames: Ints) -> Iterator[tuple[int, int, int]]:
    """Each frame number, with the start and end of its rows."""
    numbers, starts, lengths = np.unique(frames, return_index=True, return_counts=True)
    return zip(numbers.tolist(), starts.tolist(), (starts + lengths).tolist(), strict=True)


def _overlaps(truth: Trajectories, found: Trajectories) -> _Overlaps:
    parts = []
    for frame, start, end in _runs(truth.frames):
        first, last = np.searchsorted(found.frames, (frame, frame + 1))
        a, b = truth.boxes[start:end, None], found.boxes[None, first:last]
        shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
        union = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1) - shared
        rows, columns = np.nonzero(shared > 0)
        parts.append((rows + start, columns + first, shared[rows, columns] / union[rows, columns]))
    return _Overlaps(*map(np.concatenate, zip(*parts, strict=True)))


def _hota(overlaps: _Overlaps, link: Ints, link_lengths: Ints, boxes: int) -> float:
    """Luiten et al. 2021. `link_lengths` holds the boxes of each link's two identities together."""
    true_box, found_box, iou = overlaps
    share = iou / (np.bincount(true_box, iou)[true_box] + np.bincount(found_box, iou)[found_box] - iou)
    potential = np.bincount(link, share, len(link_lengths))
    paired = match(true_box, found_box, (potential / (link_lengths - potential))[link] * iou)
    scores = []
    for least in HOTA_IOUS:
        hits = np.bincount(link[paired & (iou >= least - _EPSILON)], minlength=len(link_lengths))
        scores.append(np.sqrt((hits**2 / (link_lengths - hits)).sum() / (boxes - hits.sum())))
    return float(np.mean(scores))


def _mota(truth: Trajectories, found: Trajectories, close: _Overlaps) -> float:
    """CLEAR MOT (Bernardin and Stiefelhagen 2008): a pairing from the frame before is kept while it overlaps."""
    partner = np.full(truth.ids.max() + 1, -1)
    partner_step = np.full(truth.ids.max() + 1, -2)
    steps = np.intersect1d(truth.frames, found.frames)
    hits = switches = 0
    for frame, start, end in _runs(truth.frames[close.true_box]):
        step = np.searchsorted(steps, frame)
        true_box, found_box, iou = close.where(slice(start, end))
        true_id, found_id = truth.ids[true_box], found.ids[found_box]
        continued = (partner[true_id] == found_id) & (partner_step[true_id] == step - 1)
        paired = match(true_box - true_box[0], found_box - found_box.min(), iou + 1000.0 * continued)
        true_id, found_id = true_id[paired], found_id[paired]
        hits += len(true_id)
        switches += int(((partner[true_id] >= 0) & (partner[true_id] != found_id)).sum())
        partner[true_id], partner_step[true_id] = found_id, step
    return (2 * hits - len(found.ids) - switches) / len(truth.ids)
