"""The landmark map's work in each frame. docs/counting.md gives the method, and `landmarks.py` the settings."""

import numpy as np

cimport cython
from libc.math cimport INFINITY, M_PI, exp, fabs, log, log1p, sqrt
from libc.string cimport memset
from libcpp.algorithm cimport sort
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from edgecount._native.boxes cimport Box, around, box_at, usable
from edgecount._native.clock cimport Clock, new_clock, tick
from edgecount._native.matching cimport BoxIndex, Matcher
from edgecount.counting cimport _evidence
from edgecount.counting._archive cimport Archive
from edgecount.counting._bundle cimport STATES, Bundle
from edgecount.counting._camera cimport Motion
from edgecount.counting._corners cimport Corners
from edgecount.counting._landmark cimport (
    Landmark, Population, enrol, ever_together, guess_nearness, new_population, separation,
)
from edgecount.counting._model cimport (
    BEARING, CAMERA_STATES, DISTORTION, NEARNESS, POSITION, SHAKE, SWAY, VELOCITY,
    Camera, Residual, Seen, Settings, View, dot, mahalanobis, project, spread, square,
)
from edgecount.counting._point cimport compare, learn_noise, observe, place, relax, resize, size_odds, variance
from edgecount.counting._pose cimport PoseFinder

cdef double FOCAL = 0.8
"""The guessed focal length, as a share of the longer side: a field of view of 64 degrees."""
cdef double EDGE = 0.004
"""A box this near the frame's edge, in picture coordinates, is cut by it."""
cdef double OUT_OF_VIEW = 0.3
"""How far past the edge a landmark is archived. Within it, a drifted map can still find it."""
cdef size_t MAX_VOTERS = 48
cdef size_t CROWDED = 4000
"""Past this many landmarks in view, which takes a fixed camera and passing objects, the long unseen are dropped."""


ctypedef long long longlong


cdef struct Report:
    long long id, class_index
    double confidence, width, height, time_s, distance, depth
    int stretch


cdef enum Event:
    NEW_STRETCH
    REJOINED


@cython.final
cdef class Core:
    cdef Settings settings
    cdef _evidence.Standard standard
    cdef double focal_px, half_width, half_height
    cdef Clock clock
    cdef long long frame, last_id
    cdef double step_s, odometer, started_s
    cdef readonly double distance
    cdef bint located, predicted

    cdef Motion motion
    cdef Bundle bundle
    cdef PoseFinder finder
    cdef Corners corners
    cdef Population population
    cdef vector[Landmark] landmarks     # in or near the picture
    cdef vector[View] views             # theirs, at this frame's pose
    cdef Archive archive

    # The stretch before this one, kept in case the camera turns out to be still there.
    cdef vector[Landmark] adrift
    cdef Archive adrift_archive
    cdef double adrift_variance
    cdef int stretch, last_stretch, adrift_stretch
    cdef bint stretch_announced
    cdef double doubt
    cdef readonly long long counted, slipped

    cdef vector[Seen] seen
    cdef vector[int] rows, owners
    cdef vector[pair[double, int]] ranking
    cdef BoxIndex index
    cdef Matcher matcher
    cdef vector[Report] reports
    cdef vector[pair[longlong, longlong]] merges
    cdef vector[int] events

    def __init__(self, settings, standard, width, height):
        self.settings, self.standard = settings, standard
        self.focal_px = FOCAL * max(width, height)
        self.half_width, self.half_height = width / 2 / self.focal_px, height / 2 / self.focal_px
        self.clock = new_clock(1.0 / 30)
        self.motion, self.corners = Motion(settings), Corners()
        self.bundle = Bundle()
        self.bundle.pull = self.settings.pull
        self.bundle.reset(&self.motion.camera)
        self.finder = PoseFinder(settings, self.half_width, self.half_height)
        self.population = new_population()
        self.archive, self.adrift_archive = Archive(), Archive()
        self.index, self.matcher = BoxIndex(), Matcher()
        self.stretch = self.last_stretch = 1
        self.stretch_announced = True

    @property
    def debug(self):
        return dict(x=self.motion.camera.x, located=self.located, near=self.motion.nearness, n=self.landmarks.size(),
                    pop=self.population, cn=self.corners.noise, agreed=self.finder.agreed.size(), ao=np.round(list(self.bundle.x)[3:10],3).tolist(), d=self.motion.direction, doubt=self.doubt,
                    var=self.motion.travel_variance(), adrift=self.adrift.size())

    def predict(self, double time_s, const long long[::1] corner_ids, const double[:, ::1] corner_points,
                const double[:, ::1] boxes, const double[::1] scores, double min_score):
        cdef Py_ssize_t row
        if corner_points.shape[0] != corner_ids.shape[0] or corner_points.shape[1] != 2:
            raise ValueError("flow needs one point of two numbers per id")
        with nogil:
            self.advance(time_s)
            self.corners.begin()
            for row in range(corner_ids.shape[0]):
                if fabs(corner_points[row, 0]) + fabs(corner_points[row, 1]) < 1e7:
                    self.corners.add(corner_ids[row], corner_points[row, 0] / self.focal_px - self.half_width,
                                     corner_points[row, 1] / self.focal_px - self.half_height)
            self.finder.clear_boxes()
            for row in range(boxes.shape[0]):
                if usable(box_at(boxes, row), scores[row]) and scores[row] >= min_score:
                    self.finder.add_box(self.to_picture(box_at(boxes, row)))
            self.finder.index.build()
            self.locate()
            self.relocate()
            self.motion.settle()
            self.corners.update(self.motion, self.located)
            self.keep_distance()
            self.look()
        return self.expected()

    def update(self, const double[:, ::1] boxes, const double[::1] scores, const long long[::1] classes,
               const long long[::1] tracks):
        """For each box its landmark's id, whether that is counted, and whether it was recognised again."""
        cdef Py_ssize_t n = boxes.shape[0]
        if tracks.shape[0] != n:
            raise ValueError("tracks need one id per box")
        if self.views.size() != self.landmarks.size() or not self.predicted:
            raise RuntimeError("call predict before each update")
        result = np.zeros(n, np.int64), np.zeros(n, np.bool_), np.zeros(n, np.bool_)
        cdef long long[::1] ids = result[0]
        cdef unsigned char[::1] counted = result[1], recognised = result[2]
        cdef Landmark* landmark
        cdef size_t i
        cdef int row
        with nogil:
            self.predicted = False
            self.associate(boxes, scores, tracks)
            for i in range(self.seen.size()):
                row = self.rows[i]
                if self.owners[i] < 0:
                    self.owners[i] = self.found(self.seen[i])
                else:
                    self.follow(self.owners[i], self.seen[i], tracks[row])
                landmark = &self.landmarks[self.owners[i]]
                landmark.track = tracks[row]
                _evidence.witness(&landmark.evidence, &self.standard, scores[row], classes[row],
                                  boxes[row, 2] - boxes[row, 0], boxes[row, 3] - boxes[row, 1])
            for i in range(self.seen.size()):
                self.absorb_double(self.owners[i])
                self.review(self.owners[i])
                landmark, row = &self.landmarks[self.owners[i]], self.rows[i]
                ids[row], counted[row], recognised[row] = landmark.id, landmark.reported, landmark.recognised
            self.tidy()
            if self.doubt >= self.settings.doubt_limit:
                self.disown_the_past()
        return result

    def finish(self):
        cdef size_t i
        for i in range(self.landmarks.size()):
            if self.landmarks[i].reported:
                self.report(&self.landmarks[i])

    def take_news(self):
        """The reports, merges and events since the last call."""
        news = self.reports, self.merges, [("new_stretch", "rejoined")[event] for event in self.events]
        self.reports.clear()
        self.merges.clear()
        self.events.clear()
        return news

    # Where is the camera?

    cdef void advance(self, double time_s) noexcept nogil:
        self.step_s = tick(&self.clock, time_s)
        self.frame += 1
        self.predicted = True
        if self.frame == 1:
            self.started_s = self.clock.now_s
        else:
            self.motion.advance(self.bundle.x, self.bundle.P, STATES, self.step_s)
            self.motion.advance(self.motion.camera.x, self.motion.camera.P, CAMERA_STATES, self.step_s)
        cdef double kept = exp(-self.step_s / self.settings.sway_s), moved = fabs(self.motion.step)
        cdef double ahead = self.motion.speed() * min(self.step_s, 3.0)
        cdef size_t i, awake = self.landmarks.size()
        cdef Landmark* landmark
        self.archive.take(self.motion.travel + ahead, -0.05, &self.landmarks)
        for i in range(self.landmarks.size()):
            landmark = &self.landmarks[i]
            if i < awake:
                self.age(landmark, kept, moved)
            else:
                self.wake(landmark)

    cdef void age(self, Landmark* landmark, double kept, double moved) noexcept nogil:
        relax(&landmark.point, kept, self.population.noise.sway * landmark.point.width * landmark.point.height,
              square(self.settings.map_drift) * moved,
              square(self.settings.depth_drift * landmark.point.x[NEARNESS]) * moved)

    cdef void wake(self, Landmark* landmark) noexcept nogil:
        self.age(landmark, 0, min(self.odometer - landmark.odometer, 4.0))
        landmark.since_return, landmark.missed, landmark.track = 0, 0, 0

    cdef void locate(self) noexcept nogil:
        cdef double shift[CAMERA_STATES]
        cdef double wide_shift[CAMERA_STATES]
        cdef Camera wide = self.motion.camera
        cdef double odds, wide_odds, unsure = self.motion.travel_variance()
        cdef int sure, axis
        self.finder.clear_voters()
        self.corners.enlist(self.finder, self.motion, self.step_s)
        sure = self.enlist(&self.landmarks, unsure)
        odds = self.finder.vote(&self.motion.camera, shift)
        self.located = odds > (0 if unsure < square(self.settings.lost_sd) else 1.5)
        cdef bint contradicted = sure >= 4 and self.finder.boxes.size() >= 4 and odds < 0.5 * sure
        if contradicted:  # a jolt, or frames lost with no gap in the timestamps
            self.motion.widen(&wide, square(0.25), square(0.04))
            wide_odds = self.finder.vote(&wide, wide_shift)
            if wide_odds > max(odds, 0.0) + self.settings.relocate_odds:
                self.motion.camera, shift, self.located = wide, wide_shift, True
                self.bundle.reset(&self.motion.camera)
            else:
                self.finder.pair_up(&self.motion.camera)
        if self.located:
            wide = self.motion.camera
            self.finder.refine(&self.motion.camera, shift)
            for axis in range(CAMERA_STATES):
                shift[axis] = self.motion.camera.x[axis] - wide.x[axis]
            self.bundle.update(self.finder, self.motion, shift)
            self.bundle.steer(&self.motion.camera)
        elif contradicted:
            self.lose_place(unsure + square(0.4))
        elif unsure > square(self.settings.lost_sd) and not (self.finder.boxes.empty() and self.corners.corners.empty()):
            self.lose_place(unsure)

    cdef int enlist(self, vector[Landmark]* landmarks, double unsure) noexcept nogil:
        """Make voters of the landmarks likeliest to show. Return how many of them are all but certain to."""
        cdef Landmark* landmark
        cdef View view
        cdef double outside
        cdef size_t i
        cdef int sure = 0
        self.ranking.clear()
        for i in range(landmarks.size()):
            landmark = &landmarks[0][i]
            project(&landmark.point, self.motion.camera.x, &view)
            outside = self.outside(&view)
            if outside < 0.05 + 2.5 * sqrt(unsure):
                # The jitter spreads the choice over the picture, and lets a failed vote try others next time.
                self.ranking.push_back(pair[double, int](
                    0.15 * ((landmark.id * 37 + (self.frame * 11 if landmarks == &self.adrift else 0)) % 64) / 64 - chance(landmark)
                    + (0.3 if outside > 2 * sqrt(unsure) else 0), i))
        sort(self.ranking.begin(), self.ranking.end())
        for i in range(min(self.ranking.size(), MAX_VOTERS)):
            landmark = &landmarks[0][self.ranking[i].second]
            self.finder.add_object(&landmark.point, self.population.noise, min(chance(landmark), 0.8))
            sure += landmark.reported and landmark.track != 0 and landmark.missed == 0 and self.ranking[i].first < -0.65
        return sure

    cdef void lose_place(self, double unsure) noexcept nogil:
        """Start a new map here. The old one is set adrift, and only a vote of many can bring it back."""
        cdef size_t i
        cdef bint counted = not self.archive.empty()
        for i in range(self.landmarks.size()):
            counted |= self.landmarks[i].reported
        if counted:
            self.adrift.clear()
            for i in range(self.landmarks.size()):
                if self.landmarks[i].reported:
                    self.report(&self.landmarks[i])
                    self.landmarks[i].odometer = self.odometer
                    self.adrift.push_back(self.landmarks[i])
            self.archive.take(self.motion.travel, 2.5 * sqrt(unsure), &self.adrift)
            self.adrift_archive.swap(self.archive)
            self.archive.clear()
            self.adrift_variance, self.adrift_stretch, self.stretch_announced = 0, self.stretch, False
        self.adrift_variance = min(self.adrift_variance + unsure, 1.0)
        self.landmarks.clear()
        self.motion.forget_place()
        self.bundle.reset(&self.motion.camera)

    cdef void relocate(self) noexcept nogil:
        cdef double shift[CAMERA_STATES]
        cdef Camera wide = self.motion.camera
        cdef Landmark* landmark
        cdef size_t i
        cdef int axis
        if self.adrift.empty() or self.finder.boxes.empty():
            return
        self.motion.widen(&wide, self.adrift_variance, square(self.settings.shake))
        self.finder.clear_voters()
        self.enlist(&self.adrift, self.adrift_variance)
        if self.finder.vote(&wide, shift) < self.settings.relocate_odds * min(1 + 4 * sqrt(self.adrift_variance), 2.2):
            return
        self.finder.refine(&wide, shift)
        for axis in range(CAMERA_STATES):
            shift[axis] = wide.x[axis] - self.motion.camera.x[axis]
        self.archive.take(0, INFINITY, &self.landmarks)
        self.motion.jump(shift + POSITION)
        self.corners.move(shift + POSITION)
        for i in range(self.landmarks.size()):
            landmark = &self.landmarks[i]
            for axis in range(3):
                landmark.point.anchor[axis] += shift[POSITION + axis]
            variance(&landmark.point, NEARNESS)[0] += square(0.15 * landmark.point.x[NEARNESS])  # the scales may differ
            landmark.stretch = self.adrift_stretch
        for i in range(self.adrift.size()):
            landmark = &self.adrift[i]
            landmark.point.x[BEARING] += shift[SHAKE + 1]
            landmark.point.x[BEARING + 1] -= shift[SHAKE]
            self.wake(landmark)
            self.landmarks.push_back(landmark[0])
        self.adrift.clear()
        self.archive.swap(self.adrift_archive)
        self.adrift_archive.clear()
        if self.stretch_announced:
            self.events.push_back(REJOINED)
        self.stretch, self.stretch_announced = self.adrift_stretch, True

    cdef void disown_the_past(self) noexcept nogil:
        """The camera seemed to be back among old crop, but finds new objects there: it has turned."""
        cdef Landmark* landmark
        cdef size_t i, kept = 0
        self.announce_stretch()
        for i in range(self.landmarks.size()):
            landmark = &self.landmarks[i]
            if landmark.since_return >= 0:
                if landmark.since_return < 3:
                    continue
                self.last_id += 1
                landmark.id, landmark.since_return, landmark.recognised = self.last_id, -1, False
                landmark.nearest = INFINITY
                self.time_passing(landmark, &self.views[i])
            if landmark.missed < 30:
                landmark.stretch = self.stretch
                if landmark.reported:
                    self.report(landmark)
                self.landmarks[kept] = landmark[0]
                kept += 1
        self.landmarks.resize(kept)
        self.archive.clear()
        self.adrift.clear()
        self.adrift_archive.clear()
        self.doubt = 0

    cdef void announce_stretch(self) noexcept nogil:
        self.last_stretch += 1
        self.stretch, self.stretch_announced = self.last_stretch, True
        self.events.push_back(NEW_STRETCH)

    cdef void keep_distance(self) noexcept nogil:
        """In lengths of the picture's longer side, at the crop's depth."""
        self.odometer += fabs(self.motion.step)
        self.distance += self.motion.step * FOCAL

    cdef void look(self) noexcept nogil:
        cdef size_t i
        self.views.resize(self.landmarks.size())
        for i in range(self.landmarks.size()):
            project(&self.landmarks[i].point, self.motion.camera.x, &self.views[i])

    cdef tuple expected(self):
        cdef Py_ssize_t n = 0
        cdef size_t i
        ids, boxes = np.empty(self.landmarks.size(), np.int64), np.empty((self.landmarks.size(), 4))
        cdef long long[::1] id_rows = ids
        cdef double[:, ::1] box_rows = boxes
        cdef Seen last
        cdef View* view
        cdef double scale
        for i in range(self.landmarks.size()):
            if self.landmarks[i].track:
                last, view = self.landmarks[i].last, &self.views[i]
                id_rows[n], scale = self.landmarks[i].track, view.scale * self.focal_px
                (<Box*>&box_rows[n, 0])[0] = around((view.x + self.half_width) * self.focal_px + last.x * scale,
                                                    (view.y + self.half_height) * self.focal_px + last.y * scale,
                                                    last.width * scale, last.height * scale)
                n += 1
        return ids[:n], boxes[:n]

    # Which box is which landmark?

    cdef void associate(self, const double[:, ::1] boxes, const double[::1] scores,
                        const long long[::1] tracks) noexcept nogil:
        """Fill `seen`, `rows` and `owners`. A cost is the log odds of a new object against this landmark."""
        cdef double shake[3]
        cdef double xx, xy, yy, distance, odds
        cdef Landmark* landmark
        cdef View* view
        cdef Residual residual
        cdef size_t i
        cdef int row, column
        self.seen.clear()
        self.rows.clear()
        self.index.clear()
        for row in range(boxes.shape[0]):
            if usable(box_at(boxes, row), scores[row]):
                self.seen.push_back(self.to_picture(box_at(boxes, row)))
                self.rows.push_back(row)
                self.index.add(around(self.seen.back().x, self.seen.back().y, self.seen.back().width,
                                      self.seen.back().height))
        self.index.build()
        self.matcher.clear()
        for i in range(self.landmarks.size()):
            landmark, view = &self.landmarks[i], &self.views[i]
            if view.in_front:
                spread(view.by_camera, self.motion.camera.P, CAMERA_STATES, shake)
                self.index.search(around(view.x, view.y, view.width + 7 * sqrt(view.xx + shake[0]),
                                         view.height + 7 * sqrt(view.yy + shake[2])))
                for column in self.index.found:
                    residual = compare(view, self.seen[column], self.population.noise, self.settings.hidden_part)
                    xx, xy = view.xx + shake[0] + residual.var_x, view.xy + shake[1]
                    yy = view.yy + shake[2] + residual.var_y
                    distance = mahalanobis(residual.x, residual.y, xx, xy, yy)
                    odds = (chance(landmark) * size_odds(view, self.seen[column], self.settings.size_sd)
                            / (2 * M_PI * sqrt(xx * yy - xy * xy) * self.settings.new_object))
                    if landmark.track == tracks[self.rows[column]]:
                        odds *= self.settings.same_track
                    elif distance > self.settings.gate:
                        continue
                    self.matcher.offer(column, 4 * log1p(distance / 6) - log(odds))  # Student's t, 6 degrees
            self.matcher.end_row()
        self.matcher.solve(self.seen.size())
        self.owners.assign(self.matcher.row_of.begin(), self.matcher.row_of.begin() + self.seen.size())

    cdef int found(self, Seen seen) noexcept nogil:
        """Start a landmark, and return its index."""
        cdef Landmark landmark
        cdef View view
        cdef double relative_sd = 0, aspect = self.population.aspect
        cdef double width = max(seen.width, seen.height * aspect) if seen.cut_x else seen.width
        cdef double height = max(seen.height, seen.width / aspect) if seen.cut_y else seen.height
        cdef double nearness = guess_nearness(&self.population, sqrt(width * height), &relative_sd)
        memset(&landmark, 0, sizeof(Landmark))
        self.last_id += 1
        landmark.id, landmark.born, landmark.seen, landmark.recent = self.last_id, self.frame, self.frame, 1
        landmark.since_return, landmark.nearest, landmark.first_size = -1, INFINITY, sqrt(width * height)
        place(&landmark.point, self.motion.camera.x, seen, width, height, nearness, relative_sd * nearness,
              self.population.noise)
        landmark.point.key = landmark.id
        # A narrow box may be the visible part of a rounder object.
        variance(&landmark.point, BEARING)[0] += square(0.35 * max(height * aspect - seen.width, 0.0))
        variance(&landmark.point, BEARING + 1)[0] += square(0.35 * max(width / aspect - seen.height, 0.0))
        project(&landmark.point, self.motion.camera.x, &view)
        remember_box(&landmark, &view, seen)
        self.landmarks.push_back(landmark)
        self.views.push_back(view)
        return self.landmarks.size() - 1

    cdef void follow(self, int index, Seen seen, long long track) noexcept nogil:
        cdef Landmark* landmark = &self.landmarks[index]
        cdef View* view = &self.views[index]
        cdef Residual residual = compare(view, seen, self.population.noise, self.settings.hidden_part)
        cdef double distance = mahalanobis(residual.x, residual.y, view.xx + residual.var_x, view.xy,
                                           view.yy + residual.var_y)
        cdef long long gap = self.frame - landmark.seen
        if gap == 1 and landmark.point.sightings > 8 and self.located:
            learn_noise(&self.population.noise, &landmark.point, view, residual, 0.003)
        # More of it shows than before, so its centre was not where it seemed.
        variance(&landmark.point, BEARING)[0] += square(0.3 * max(seen.width - 1.1 * view.width, 0.0) / view.scale)
        variance(&landmark.point, BEARING + 1)[0] += square(0.3 * max(seen.height - 1.1 * view.height, 0.0) / view.scale)
        observe(&landmark.point, view, self.motion.camera.x[DISTORTION], residual, 1 + distance / 6)
        resize(&landmark.point, view, seen)
        project(&landmark.point, self.motion.camera.x, view)
        remember_box(landmark, view, seen)
        landmark.recognised |= landmark.reported and landmark.track != track
        landmark.recent = (landmark.recent << gap if gap < 64 else 0) | 1
        landmark.seen, landmark.missed = self.frame, 0
        if landmark.since_return >= 0:
            landmark.since_return += 1
            if landmark.since_return == 5:
                self.doubt = max(self.doubt - 0.7, 0.0)

    cdef void absorb_double(self, int index) noexcept nogil:
        """Two landmarks in one place that never showed together are one object."""
        cdef Landmark* landmark = &self.landmarks[index]
        cdef View* view = &self.views[index]
        cdef Landmark* other
        cdef double distance, best = self.settings.merge_distance
        cdef int i, nearest = -1, sightings = landmark.point.sightings
        if sightings < 3 or sightings % (3 if sightings < 16 else 8):
            return
        for i in range(<int>self.landmarks.size()):
            if fabs(self.views[i].y - view.y) < 3 * view.height and fabs(self.views[i].x - view.x) < 3 * view.width:
                other = &self.landmarks[i]
                if other.id and other.seen < self.frame and other.point.sightings >= 2 and not ever_together(landmark, other):
                    distance = separation(&landmark.point, view, &other.point, &self.views[i], self.settings.merge_slack)
                    if distance < best:
                        best, nearest = distance, i
        if nearest < 0:
            return
        other = &self.landmarks[nearest]
        _evidence.pool(&landmark.evidence, &other.evidence)
        if other.reported and (other.id < landmark.id or not landmark.reported):
            landmark.id, other.id = other.id, landmark.id
            landmark.stretch, landmark.passed_s, landmark.nearest = other.stretch, other.passed_s, other.nearest
            landmark.distance, landmark.depth = other.distance, other.depth
            self.doubt = max(self.doubt - landmark.reported, 0.0)
            landmark.reported = landmark.recognised = True
        self.merges.push_back(pair[longlong, longlong](other.id, landmark.id))
        if self.frame - other.seen < 64:
            landmark.recent |= other.recent << (self.frame - other.seen)
        landmark.born = min(landmark.born, other.born)
        other.id = 0

    # What is counted?

    cdef void review(self, int index) noexcept nogil:
        cdef Landmark* landmark = &self.landmarks[index]
        cdef View* view = &self.views[index]
        cdef bint news = False
        cdef size_t i
        cdef int overdue = 0
        if not landmark.evidence.proven:
            return
        if not landmark.measured and variance(&landmark.point, NEARNESS)[0] < square(0.07 * landmark.point.x[NEARNESS]):
            if landmark.point.x[NEARNESS] > 0 and view.in_front:
                landmark.measured = news = True
                enrol(&self.population, landmark)
                self.motion.nearness *= (view.nearness / self.motion.nearness) ** (1 / min(self.population.count + 2, 150.0))
        if not landmark.reported:
            if not self.stretch_announced:
                self.announce_stretch()
            landmark.reported = news = True
            landmark.stretch = self.stretch
            self.counted += 1
            for i in range(self.landmarks.size()):
                overdue += self.landmarks[i].since_return == 0 and self.landmarks[i].missed > 0
            self.doubt += 1 if overdue >= 2 else -min(self.doubt, 0.25)
        if landmark.measured:
            landmark.depth = self.depth_across(view) / exp(self.population.ruler)
        if news:
            self.time_passing(landmark, view)
            self.report(landmark)

    cdef double depth_across(self, const View* view) noexcept nogil:
        """Its depth at right angles to the travel, which is the same all along a row however the camera is turned."""
        cdef const double* along = self.motion.direction
        if fabs(along[2]) > 0.85 or view.nearness <= 0:  # the camera looks along the row, so there is no "behind"
            return 0
        return (1 - along[2] * dot(view.ray, along, 3) / view.ray[2]) / view.nearness / sqrt(1 - square(along[2]))

    cdef void time_passing(self, Landmark* landmark, const View* view) noexcept nogil:
        """Refine when and where the camera is abeam of it, until it has been."""
        cdef double nearness = max(view.nearness, 0.1 * self.motion.nearness) / self.motion.nearness
        cdef double ahead = dot(view.ray, self.motion.direction, 3) / max(view.ray[2], 0.05) / nearness
        cdef double speed = self.motion.speed()
        if fabs(ahead) < landmark.nearest or not self.motion.chords:
            landmark.distance = self.distance + ahead * FOCAL
            landmark.passed_s = max(self.clock.now_s + (ahead / speed if fabs(ahead) < 5 * fabs(speed) else 0), self.started_s)
            if self.motion.chords:
                landmark.nearest = fabs(ahead) if fabs(ahead) > 0.03 or not landmark.measured else 0

    cdef void report(self, const Landmark* landmark) noexcept nogil:
        cdef const _evidence.Evidence* evidence = &landmark.evidence
        self.reports.push_back(Report(
            landmark.id, _evidence.winner(evidence), evidence.score / evidence.weight,
            evidence.width / evidence.weight, evidence.height / evidence.weight,
            landmark.passed_s, landmark.distance, landmark.depth, landmark.stretch))

    cdef void tidy(self) noexcept nogil:
        """Archive the counted landmarks that left the picture, and forget the unproven that stay unseen."""
        cdef Landmark* landmark
        cdef View* view
        cdef double outside, outward
        cdef size_t i, kept = 0
        cdef bint crowded = self.landmarks.size() > CROWDED
        for i in range(self.landmarks.size()):
            landmark, view = &self.landmarks[i], &self.views[i]
            if not landmark.id:
                continue
            outside = self.outside(view)
            if landmark.seen < self.frame and outside < 0 and (self.located or not landmark.reported):
                landmark.missed += 1
            if landmark.reported:
                self.time_passing(landmark, view)
            if (outside > OUT_OF_VIEW and landmark.seen < self.frame and self.located) or (crowded and landmark.missed > 60):
                if landmark.reported:
                    if landmark.since_return != 0:
                        self.report(landmark)
                    outward = (view.x * dot(view.by_camera + POSITION, self.motion.direction, 3)
                               + view.y * dot(view.by_camera + CAMERA_STATES + POSITION, self.motion.direction, 3))
                    if landmark.since_return != 0:
                        landmark.odometer = self.odometer
                    if outside > OUT_OF_VIEW:
                        self.archive.put(landmark, self.motion.travel, outward < 0)
            elif landmark.reported or landmark.missed <= min(4 * landmark.point.sightings, 90):
                self.landmarks[kept], self.views[kept] = landmark[0], view[0]
                kept += 1
        self.landmarks.resize(kept)
        self.views.resize(kept)

    cdef double outside(self, const View* view) noexcept nogil:
        """How far its centre lies past the frame's edge. Negative inside."""
        return max(fabs(view.x) - self.half_width, fabs(view.y) - self.half_height) if view.in_front else INFINITY

    cdef Seen to_picture(self, Box box) noexcept nogil:
        cdef double left = box.x1 / self.focal_px, right = box.x2 / self.focal_px
        cdef double top = box.y1 / self.focal_px, bottom = box.y2 / self.focal_px
        return Seen((left + right) / 2 - self.half_width, (top + bottom) / 2 - self.half_height,
                    right - left, bottom - top,
                    (right > 2 * self.half_width - EDGE) - (left < EDGE),
                    (bottom > 2 * self.half_height - EDGE) - (top < EDGE))


cdef inline double chance(const Landmark* landmark) noexcept nogil:
    """That it is detected in this frame, if it is in view."""
    cdef double real = 1 if landmark.reported else 0.6
    return real * (0.9 if landmark.missed == 0 and landmark.track else 0.5 if landmark.missed < 8 else 0.25)


cdef inline void remember_box(Landmark* landmark, const View* view, Seen seen) noexcept nogil:
    landmark.last = Seen(0 if seen.cut_x else (seen.x - view.x) / view.scale,
                         0 if seen.cut_y else (seen.y - view.y) / view.scale,
                         (view.width if seen.cut_x else seen.width) / view.scale,
                         (view.height if seen.cut_y else seen.height) / view.scale, 0, 0)
