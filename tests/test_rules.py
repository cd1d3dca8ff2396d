import numpy as np
import pytest
from rows import SIZE, Result, plant_row, route, see

from edgecount import Detections, EdgecountError, IdentityCounter, LineCounter, MapCounter
from edgecount.running import LINE_REACH


def moving(xs, y=300, side=50, score=0.9):
    return [Detections([[x, y, x + side, y + side]], [score]) for x in xs]


def line_count(frames, line=None):
    return Result(frames, LineCounter(SIZE, line=line), reach=LINE_REACH).count


@pytest.mark.parametrize(
    ("xs", "count"),
    [
        pytest.param(np.arange(400, 900, 10), 1, id="across"),
        pytest.param(np.arange(900, 400, -10), 1, id="across the other way"),
        pytest.param(np.r_[400:615:5, [610, 620] * 40, 615:900:5], 1, id="trembles on the line"),
        pytest.param(np.r_[400:800:10, 800:400:-10], 0, id="across and back"),
        pytest.param(np.r_[400:800:10, 800:400:-10, 400:800:10], 1, id="across, back and across"),
        pytest.param(np.arange(100, 1200, 110), 1, id="never overlaps its last box"),
        pytest.param(np.arange(100, 500, 10), 0, id="never reaches the line"),
    ],
)
def test_line(xs, count):
    assert line_count(moving(xs)) == count


def test_the_default_line_lies_across_the_motion():
    frames = [see(plant_row(30, spacing_m=0.1), place) for place in route(0, 4.8)]
    upright = [Detections(seen.boxes[:, [1, 0, 3, 2]], seen.scores) for seen in frames]
    assert line_count(frames) == Result(upright, LineCounter(SIZE[::-1]), reach=LINE_REACH).count == 30


def test_backing_up_under_new_tracks_cancels_out():
    assert line_count([see(plant_row(30, spacing_m=0.1), place) for place in route(0, 3.5, 0.5, 4.8)]) == 30


def test_only_crossings_between_the_ends_count():
    assert [line_count(moving(range(400, 900, 10), y), (640, 0, 640, 200)) for y in (100, 400)] == [1, 0]


@pytest.mark.parametrize("line", [(2000, 0, 2000, 720), (5, 5, 5, 5), (0, 0, 0, 720), (np.nan, 0, 9, 9)])
def test_a_useless_line_is_refused(line):
    with pytest.raises(EdgecountError):
        LineCounter(SIZE, line=line)


def test_the_identity_rule_counts_a_broken_track_twice():
    frames = moving([100] * 10) + [Detections()] * 400 + moving([100] * 10)
    assert Result(frames, IdentityCounter()).count == 2


@pytest.mark.parametrize("counter", [lambda: MapCounter(SIZE), IdentityCounter])
@pytest.mark.parametrize(
    ("frames", "score", "count"), [(2, 0.99, 0), (3, 0.9, 1), (5, 0.65, 1), (60, 0.5, 1), (300, 0.49, 0)]
)
def test_what_counts_in_a_photo_counts_in_a_video_but_a_flicker_does_not(counter, frames, score, count):
    assert Result(moving([100] * frames, score=score), counter()).count == count


@pytest.mark.parametrize("counter", [lambda: MapCounter(SIZE), lambda: LineCounter(SIZE), IdentityCounter])
def test_the_class_is_a_vote_of_all_sightings(counter):
    frames = moving(range(400, 900, 10))
    for index, seen in enumerate(frames):
        seen.classes[:] = index + 3 if index < 6 else 2
    assert [found.class_index for found in Result(frames, counter()).counted] == [2]
