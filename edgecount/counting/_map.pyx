"""The landmark map's work in each frame. docs/counting.md gives the method, and `landmarks.py` the settings."""

import numpy as np

cimport cython
from libc.math cimport exp, fabs, sqrt
from libc.string cimport memcpy

from edgecount._native.boxes cimport Box, around, box_at, usable
from edgecount.counting cimport _evidence
from edgecount.counting._archive cimport Archive, Filed
from edgecount.counting._camera cimport Motion
from edgecount.counting._chart cimport NEW_STRETCH, Chart
from edgecount.counting._landmark cimport Landmark, enrol, restless
from edgecount.counting._locator cimport Locator
from edgecount.counting._memory cimport Tape, carry_map
from edgecount.counting._model cimport DISTORTION, NEARNESS, Seen, View, dot, square
from edgecount.counting._point cimport variance
from edgecount.counting._recogniser cimport Recogniser


@cython.final
cdef class Core:
    cdef _evidence.Standard standard
    cdef Chart chart
    cdef Motion motion
    cdef Locator locator
    cdef Recogniser recogniser
    cdef bint predicted
    cdef readonly double unrest

    def __init__(self, settings, standard, width, height):
        self.standard = standard
        self.chart = Chart(settings, width, height)
        self.motion = self.chart.motion
        self.locator, self.recogniser = Locator(settings, self.chart), Recogniser(self.chart)

    @property
    def distance(self):
        return self.chart.distance

    def predict(self, double time_s, const long long[::1] corner_ids, const double[:, ::1] corner_points,
                const double[:, ::1] boxes, const double[::1] scores, double min_score):
        cdef Py_ssize_t row
        if corner_points.shape[0] != corner_ids.shape[0] or corner_points.shape[1] != 2:
            raise ValueError("flow needs one point of two numbers per id")
        with nogil:
            self.predicted = True
            self.chart.advance(time_s)
            self.locator.corners.begin()
            for row in range(corner_ids.shape[0]):
                if fabs(corner_points[row, 0]) + fabs(corner_points[row, 1]) < 1e7:
                    self.locator.corners.add(corner_ids[row],
                                             corner_points[row, 0] / self.chart.focal_px - self.chart.half_width,
                                             corner_points[row, 1] / self.chart.focal_px - self.chart.half_height)
            self.locator.finder.clear_boxes()
            for row in range(boxes.shape[0]):
                if usable(box_at(boxes, row), scores[row]) and scores[row] >= min_score:
                    self.locator.finder.add_box(self.chart.to_picture(box_at(boxes, row)))
            self.locator.find_camera()
            self.chart.look()
        return self.expected()

    def update(self, const double[:, ::1] boxes, const double[::1] scores, const long long[::1] classes,
               const long long[::1] tracks):
        """For each box its landmark's id, whether that is counted, and whether it was recognised again."""
        cdef Py_ssize_t n = boxes.shape[0]
        if tracks.shape[0] != n:
            raise ValueError("tracks need one id per box")
        if not self.predicted:
            raise RuntimeError("call predict before each update")
        result = np.zeros(n, np.int64), np.zeros(n, np.bool_), np.zeros(n, np.bool_)
        cdef long long[::1] ids = result[0]
        cdef unsigned char[::1] counted = result[1], recognised = result[2]
        cdef Landmark* landmark
        cdef size_t i
        cdef int row, index
        with nogil:
            self.predicted = False
            self.recogniser.associate(boxes, scores, tracks)
            for i in range(self.recogniser.seen.size()):
                row = self.recogniser.rows[i]
                landmark = self.recogniser.take(i, tracks[row])
                _evidence.witness(&landmark.evidence, &self.standard, scores[row], classes[row],
                                  boxes[row, 2] - boxes[row, 0], boxes[row, 3] - boxes[row, 1],
                                  self.motion.revisiting())
                if scores[row] >= self.standard.threshold:
                    self.watch_for_movers(landmark)
            for i in range(self.recogniser.seen.size()):
                index, row = self.recogniser.owners[i], self.recogniser.rows[i]
                self.recogniser.absorb_double(index)
                self.review(index)
                landmark = &self.chart.landmarks[index]
                ids[row], counted[row], recognised[row] = landmark.id, landmark.reported, landmark.recognised
            self.chart.tidy()
            if self.chart.doubt >= self.chart.settings.doubt_limit:
                self.locator.disown_the_past()
        return result

    def finish(self):
        cdef size_t i
        for i in range(self.chart.landmarks.size()):
            if self.chart.landmarks[i].reported:
                self.chart.report(&self.chart.landmarks[i])

    def forget_the_row(self):
        self.locator.forget_the_row()

    def save(self):
        """Its state, and the id and state of each landmark that was archived since the last call."""
        cdef Tape tape
        cdef Archive archive = self.chart.archive
        cdef size_t i
        tape.loading = False
        carry_map(&tape, self.chart, self.locator)
        filed = [(archive.journal[i].landmark.id, (<char*>&archive.journal[i])[:sizeof(Filed)])
                 for i in range(archive.journal.size())]
        archive.journal.clear()
        archive.keeps_journal = True
        return <bytes>tape.content, filed

    def restore(self, bytes state, filed):
        cdef Tape tape = Tape(state, True, 0)
        cdef Filed entry
        cdef Archive archive
        cdef bytes content
        cdef size_t i
        carry_map(&tape, self.chart, self.locator)
        at_hand = {self.locator.adrift[i].id for i in range(self.locator.adrift.size())}
        for i in range(self.chart.landmarks.size()):
            at_hand.add(self.chart.landmarks[i].id)
            self.chart.landmarks[i].track = -(self.chart.landmarks[i].track != 0)  # no new track has this id
        for _, content in filed:
            if len(content) != sizeof(Filed):
                raise ValueError("a saved landmark has the wrong size")
            memcpy(&entry, <const char*>content, sizeof(Filed))
            for archive in (self.chart.archive, self.locator.adrift_archive):
                if entry.serial == archive.serial and entry.landmark.id not in at_hand:
                    archive.file(&entry)
        self.locator.bundle.reset(&self.motion.camera)
        self.locator.last_known, self.locator.was_blind = self.locator.scout.trace(), True

    def take_news(self):
        """The reports, merges and events since the last call."""
        news = (self.chart.reports, [(merge.ended, merge.survivor) for merge in self.chart.merges],
                ["new_stretch" if event == NEW_STRETCH else "rejoined" for event in self.chart.events])
        self.chart.reports.clear()
        self.chart.merges.clear()
        self.chart.events.clear()
        return news

    cdef tuple expected(self):
        cdef Py_ssize_t n = 0
        cdef size_t i
        ids, boxes = np.empty(self.chart.landmarks.size(), np.int64), np.empty((self.chart.landmarks.size(), 4))
        cdef long long[::1] id_rows = ids
        cdef double[:, ::1] box_rows = boxes
        cdef Seen last
        cdef View* view
        cdef double scale
        for i in range(self.chart.landmarks.size()):
            if self.chart.landmarks[i].track > 0:
                last, view = self.chart.landmarks[i].last, &self.chart.views[i]
                id_rows[n], scale = self.chart.landmarks[i].track, view.scale * self.chart.focal_px
                (<Box*>&box_rows[n, 0])[0] = around(
                    (view.x + self.chart.half_width) * self.chart.focal_px + last.x * scale,
                    (view.y + self.chart.half_height) * self.chart.focal_px + last.y * scale,
                    last.width * scale, last.height * scale)
                n += 1
        return ids[:n], boxes[:n]

    cdef void watch_for_movers(self, const Landmark* landmark) noexcept nogil:
        # Under a very wide lens, landmarks wander too until its distortion is learnt.
        cdef bint very_wide = self.motion.camera.x[DISTORTION] < -0.45
        cdef bint on_belt = (self.locator.corners.unmoved > 5 + 0.7 * self.locator.corners.followed
                             and fabs(self.motion.speed()) > 0.25)
        cdef bint moves = on_belt or (restless(landmark) and self.locator.corners.still() and not very_wide)
        self.unrest += (moves - self.unrest) / (60.0 + 8 * self.recogniser.seen.size())

    cdef void review(self, int index) noexcept nogil:
        """Report a landmark when it is proven, and again when its depth is sure."""
        cdef Landmark* landmark = &self.chart.landmarks[index]
        cdef View* view = &self.chart.views[index]
        cdef bint news = False
        if not landmark.evidence.proven:
            return
        cdef double nearness = landmark.point.x[NEARNESS]
        if not landmark.measured and view.in_front and 0.07 * nearness > sqrt(variance(&landmark.point, NEARNESS)[0]):
            landmark.measured = news = True
            enrol(&self.chart.population, landmark)
            self.motion.learn_lean(self.chart.population.count)
            self.motion.nearness *= (view.nearness / self.motion.nearness) ** (
                1 / min(self.chart.population.count + 2, 150.0))
        if not landmark.reported:
            landmark.stretch = self.locator.welcome()
            landmark.reported = news = True
        if landmark.measured:
            landmark.depth = self.depth_across(view) / exp(self.chart.population.ruler)
        if news:
            self.chart.time_passing(landmark, view)
            self.chart.report(landmark)

    cdef double depth_across(self, const View* view) noexcept nogil:
        """Its depth at right angles to the travel, which is the same all along a row however the camera is turned."""
        cdef const double* along = self.motion.direction
        if fabs(along[2]) > 0.85 or view.nearness <= 0:  # the camera looks along the row, so there is no "behind"
            return 0
        return (1 - along[2] * dot(view.ray, along, 3) / view.ray[2]) / view.nearness / sqrt(1 - square(along[2]))
