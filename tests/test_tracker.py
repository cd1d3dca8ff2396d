import numpy as np
import pytest
from peers import Peer, trajectories
from scipy.optimize import linear_sum_assignment

from edgecount import ByteTracker, Detections, TrackerSettings
from edgecount._native.matching import match
from edgecount.evaluation.files import read_trajectories
from edgecount.evaluation.tracks import score_tracks
from edgecount.sources.mot import MotFile
from edgecount.types import Expected

REFERENCE = {"track_high_thresh": 0.5, "track_low_thresh": 0.1, "new_track_thresh": 0.6}


@pytest.mark.parametrize("seed", range(40))
def test_matching_is_optimal(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 40, 2)
    gains = rng.normal(0.3, 1, shape).round(rng.integers(0, 4)) * (rng.random(shape) < rng.uniform(0.05, 1))
    rows, columns = map(np.ascontiguousarray, np.nonzero(gains))
    chosen = match(rows, columns, gains[rows, columns])
    assert len(set(rows[chosen])) == len(set(columns[chosen])) == chosen.sum()
    assert gains[rows, columns][chosen].sum() == pytest.approx(
        gains.clip(0)[linear_sum_assignment(gains.clip(0), maximize=True)].sum()
    )


def both_trackers(frames):
    ours, peer, rows = ByteTracker(), Peer("bytetrack", (640, 480), **REFERENCE), ([], [])
    for number, detections in enumerate(frames, 1):
        tracks = ours.update(detections, number / 30)
        results = (
            (tracks.smoothed[tracks.confirmed], tracks.ids[tracks.confirmed]),
            peer.update(peer.prepare(detections)),
        )
        for kept, (boxes, ids) in zip(rows, results, strict=True):
            kept.append((number, ids, boxes))
    return [trajectories(kept) for kept in rows]


@pytest.mark.parametrize("name", ["TUD-Campus", "TUD-Stadtmitte"])
def test_within_a_point_of_an_independent_bytetrack(data, name):
    boxes, truth = MotFile(data / "tracks" / name / "det.txt"), read_trajectories(data / "tracks" / name / "gt.txt")
    ours, theirs = (
        score_tracks(truth, found)
        for found in both_trackers(boxes.rows[boxes.frames == n] for n in range(1, boxes.frames.max() + 1))
    )
    assert ours.mota > 0.5
    assert (ours.mota, ours.idf1) == pytest.approx((theirs.mota, theirs.idf1), abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_same_tracks_as_an_independent_bytetrack_on_random_walkers(seed):
    rng = np.random.default_rng(seed)
    starts, steps, sizes = rng.uniform(0, 500, (15, 2)), rng.normal(0, 2, (15, 2)), rng.uniform(30, 70, (15, 2))
    frames = []
    for number in range(120):
        corners = starts + number * steps + rng.normal(0, 1.5, (15, 2))
        frames.append(Detections(np.hstack([corners, corners + sizes]), rng.uniform(0.3, 1, 15))[rng.random(15) > 0.1])
    ours, theirs = both_trackers(frames)
    assert score_tracks(theirs, ours).hota > 0.98


def box(x, score=0.9):
    return Detections([[x, 0, x + 40, 40]], [score])


def test_timestamps_drive_the_prediction():
    tracker = ByteTracker()
    for number in range(20):
        tracker.update(box(10 * number), number / 30)
    assert tracker.update(box(340), 34 / 30).ids.tolist() == [1]


def test_a_weak_box_carries_a_track_on_but_starts_none():
    tracker = ByteTracker()
    assert [tracker.update(box(0, score), n / 30).ids.tolist() for n, score in enumerate((0.2, 0.9, 0.9, 0.2))] == [
        [],
        [1],
        [1],
        [1],
    ]


def test_a_lost_track_is_forgotten_after_its_memory():
    for blank_frames, expected in ((25, 1), (35, 2)):
        tracker = ByteTracker()
        for number, detections in enumerate([box(0)] * 3 + [Detections()] * blank_frames + [box(0)]):
            tracks = tracker.update(detections, number / 30)
        assert tracks.ids.tolist() == [expected]


def test_an_expected_box_replaces_the_prediction():
    tracker = ByteTracker(TrackerSettings.for_threshold(0.5))
    tracker.update(box(0), 0)
    assert tracker.update(
        box(300), 1 / 30, Expected(np.array([1, 99]), np.array([[298.0, 0, 338, 40]] * 2))
    ).ids.tolist() == [1]


def test_detections_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match="shapes"):
        Detections([[0, 0, 1, 1]], [0.5, 0.6])
