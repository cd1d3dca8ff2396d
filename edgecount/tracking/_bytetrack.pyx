"""ByteTrack's association. `bytetrack.py` documents the settings."""

import numpy as np

cimport cython
from libcpp.algorithm cimport lower_bound
from libcpp.vector cimport vector

from edgecount._native.boxes cimport Box, around, box_at, iou, usable
from edgecount._native.clock cimport Clock, new_clock, tick
from edgecount._native.matching cimport BoxIndex, Matcher
from edgecount.tracking._kalman cimport BoxFilter, advance, correct, estimate, start

cdef double DUPLICATE_IOU = 0.85


cdef struct Settings:
    double strong_score, weak_score, new_track_score
    double strong_cost, weak_cost, new_track_cost
    bint fuse_score
    double memory_s, fps, reach


cdef enum State:
    NEW = 1     # seen once
    FOLLOWED = 2
    LOST = 4
    ENDED = 8


cdef struct Track:
    long long id
    State state
    BoxFilter filter
    Box box             # where to look for it in this frame
    int row             # its detection in this frame, or -1
    double born_s, seen_s


cdef struct Sighting:
    Box box
    double score
    int row
    bint taken


@cython.final
cdef class Core:
    cdef Settings settings
    cdef Clock clock
    cdef long long last_id, frames
    cdef vector[Track] tracks  # in order of id
    cdef vector[long long] ids
    cdef vector[Sighting] strong, weak
    cdef vector[int] seekers
    cdef BoxIndex index
    cdef Matcher matcher

    def __init__(self, settings):
        self.settings = settings
        self.clock = new_clock(1 / self.settings.fps)
        self.index, self.matcher = BoxIndex(), Matcher()

    def update(self, const double[:, ::1] boxes, const double[::1] scores, double time_s,
               const long long[::1] expected_ids, const double[:, ::1] expected_boxes):
        if expected_boxes.shape[0] != expected_ids.shape[0] or expected_boxes.shape[1] != 4:
            raise ValueError("expected needs one box of four numbers per id")
        with nogil:
            self.sort_detections(boxes, scores)
            self.predict(tick(&self.clock, time_s), expected_ids, expected_boxes)
            self.associate(FOLLOWED | LOST, &self.strong, self.settings.strong_cost, self.settings.fuse_score, 0)
            self.associate(FOLLOWED, &self.weak, self.settings.weak_cost, False, 0)
            self.associate(NEW, &self.strong, self.settings.new_track_cost, self.settings.fuse_score,
                           self.settings.reach)
            self.age()
            self.start_tracks()
            self.drop_duplicates()
            self.frames += 1
        return self.seen_tracks()

    cdef void sort_detections(self, const double[:, ::1] boxes, const double[::1] scores) noexcept nogil:
        cdef Sighting sighting
        cdef int row
        self.strong.clear()
        self.weak.clear()
        for row in range(boxes.shape[0]):
            sighting = Sighting(box_at(boxes, row), scores[row], row, False)
            if not usable(sighting.box, sighting.score):
                continue
            if sighting.score >= self.settings.strong_score:
                self.strong.push_back(sighting)
            elif sighting.score >= self.settings.weak_score:
                self.weak.push_back(sighting)

    cdef void predict(self, double step_s, const long long[::1] ids, const double[:, ::1] boxes) noexcept nogil:
        cdef size_t i, kept = 0
        cdef Py_ssize_t row
        cdef Track* track
        self.ids.clear()
        for i in range(self.tracks.size()):
            track = &self.tracks[i]
            # The step is left out so that a slow source, such as a photo every two seconds, keeps its tracks.
            if track.state == ENDED or self.clock.now_s - step_s - track.seen_s > self.settings.memory_s + 1e-6:
                continue
            if track.state == LOST:
                track.filter.axes[3].rate = 0
            if track.state != NEW or self.settings.reach > 0:
                advance(&track.filter, step_s * self.settings.fps)
            track.box, track.row = estimate(&track.filter), -1
            self.ids.push_back(track.id)
            self.tracks[kept] = track[0]
            kept += 1
        self.tracks.resize(kept)
        for row in range(ids.shape[0]):
            i = lower_bound(self.ids.begin(), self.ids.end(), ids[row]) - self.ids.begin()
            if i < kept and self.ids[i] == ids[row] and usable(box_at(boxes, row), 1):
                track = &self.tracks[i]
                track.box = box_at(boxes, row)
                track.filter.axes[0].value = (track.box.x1 + track.box.x2) / 2
                track.filter.axes[1].value = (track.box.y1 + track.box.y2) / 2

    cdef void associate(self, int states, vector[Sighting]* pool, double max_cost, bint fuse,
                        double reach) noexcept nogil:
        """One pass, between the unmatched tracks in `states` and the pool's free detections."""
        cdef Sighting* sightings = pool.data()
        cdef Track* track
        cdef Box window
        cdef size_t i
        cdef int column
        self.seekers.clear()
        for i in range(self.tracks.size()):
            if self.tracks[i].state & states and self.tracks[i].row < 0:
                self.seekers.push_back(i)
        if self.seekers.empty():
            return
        self.index.clear()
        for i in range(pool.size()):
            self.index.add(grown(sightings[i].box, reach))
        self.index.build()
        self.matcher.clear()
        for i in range(self.seekers.size()):
            window = grown(self.tracks[self.seekers[i]].box, reach)
            self.index.search(window)
            for column in self.index.found:
                if not sightings[column].taken:
                    self.matcher.offer(column, 1 - max_cost - iou(window, self.index.boxes[column])
                                       * (sightings[column].score if fuse else 1))
            self.matcher.end_row()
        self.matcher.solve(pool.size())
        for i in range(self.seekers.size()):
            column = self.matcher.column_of[i]
            if column >= 0:
                track = &self.tracks[self.seekers[i]]
                if reach > 0:  # its velocity was a guess: let the second box set it
                    track.filter.axes[0].rate += 0.8 * self.surprise(track, 0, sightings[column].box)
                    track.filter.axes[1].rate += 0.8 * self.surprise(track, 1, sightings[column].box)
                correct(&track.filter, sightings[column].box)
                track.state, track.row, track.seen_s = FOLLOWED, sightings[column].row, self.clock.now_s
                sightings[column].taken = True

    cdef double surprise(self, Track* track, int axis, Box box) noexcept nogil:
        """Move the track onto the box along one axis, and return that move per frame."""
        cdef double error = (box.y1 + box.y2 if axis else box.x1 + box.x2) / 2 - track.filter.axes[axis].value
        track.filter.axes[axis].value += error
        return error / max(0.1, (self.clock.now_s - track.seen_s) * self.settings.fps)

    cdef void age(self) noexcept nogil:
        cdef size_t i
        for i in range(self.tracks.size()):
            if self.tracks[i].row < 0:
                self.tracks[i].state = ENDED if self.tracks[i].state == NEW else LOST

    cdef void start_tracks(self) noexcept nogil:
        cdef Track track
        cdef size_t i
        cdef double rate_x = 0, rate_y = 0, followed = 0
        if self.settings.reach > 0:
            for i in range(self.tracks.size()):
                if self.tracks[i].state == FOLLOWED:
                    followed += 1
                    rate_x += (self.tracks[i].filter.axes[0].rate - rate_x) / followed
                    rate_y += (self.tracks[i].filter.axes[1].rate - rate_y) / followed
        for i in range(self.strong.size()):
            if not self.strong[i].taken and self.strong[i].score >= self.settings.new_track_score:
                self.last_id += 1
                track.id, track.row, track.box = self.last_id, self.strong[i].row, self.strong[i].box
                track.state = FOLLOWED if self.frames == 0 and self.settings.reach == 0 else NEW
                track.born_s = track.seen_s = self.clock.now_s
                start(&track.filter, track.box)
                track.filter.axes[0].rate, track.filter.axes[1].rate = rate_x, rate_y
                self.tracks.push_back(track)

    cdef void drop_duplicates(self) noexcept nogil:
        """Where a lost track lies on a seen one, only the one with the longer history stays."""
        cdef size_t i
        cdef int other
        cdef Track* seen
        cdef Track* lost
        self.index.clear()
        self.seekers.clear()
        for i in range(self.tracks.size()):
            if self.tracks[i].state == LOST:
                self.seekers.push_back(i)
                self.index.add(self.tracks[i].box)
        self.index.build()
        for i in range(self.tracks.size()):
            seen = &self.tracks[i]
            if seen.row >= 0:
                self.index.search(estimate(&seen.filter))
                for other in self.index.found:
                    lost = &self.tracks[self.seekers[other]]
                    if iou(estimate(&seen.filter), lost.box) > DUPLICATE_IOU:
                        if seen.seen_s - seen.born_s > lost.seen_s - lost.born_s:
                            lost.state = ENDED
                        else:
                            seen.state, seen.row = ENDED, -1

    cdef tuple seen_tracks(self):
        cdef Py_ssize_t n = 0
        cdef size_t i
        for i in range(self.tracks.size()):
            n += self.tracks[i].row >= 0
        result = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.bool_), np.empty((n, 4))
        cdef long long[::1] rows = result[0], ids = result[1]
        cdef unsigned char[::1] confirmed = result[2]
        cdef double[:, ::1] smoothed = result[3]
        n = 0
        for i in range(self.tracks.size()):
            if self.tracks[i].row >= 0:
                rows[n], ids[n], confirmed[n] = self.tracks[i].row, self.tracks[i].id, self.tracks[i].state != NEW
                (<Box*>&smoothed[n, 0])[0] = estimate(&self.tracks[i].filter)
                n += 1
        return result


cdef inline Box grown(Box box, double reach) noexcept nogil:
    """Two equal boxes that are grown like this keep an IoU of a third until they are `reach` sizes apart."""
    if reach == 0:
        return box
    return around((box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2,
                  2 * reach * (box.x2 - box.x1), 2 * reach * (box.y2 - box.y1))
