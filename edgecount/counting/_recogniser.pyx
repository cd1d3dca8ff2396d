"""Which box is which landmark."""

cimport cython
from libc.math cimport INFINITY, M_PI, fabs, log, log1p, sqrt
from libc.string cimport memset

from edgecount._native.boxes cimport around, box_at, usable
from edgecount.counting cimport _evidence
from edgecount.counting._chart cimport Merge
from edgecount.counting._landmark cimport chance, ever_together, guess_nearness, separation
from edgecount.counting._model cimport (
    BEARING, CAMERA_STATES, DISTORTION, Residual, mahalanobis, project, spread, square,
)
from edgecount.counting._point cimport compare, learn_noise, move_anchor, observe, place, resize, size_odds, variance

# Makes up for the picture's small height, which gives a change of distance little leverage.
cdef double ZOOM_GAIN = 5


@cython.final
cdef class Recogniser:
    def __init__(self, Chart chart):
        self.settings, self.chart, self.motion = chart.settings, chart, chart.motion
        self.index, self.matcher = BoxIndex(), Matcher()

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
                self.seen.push_back(self.chart.to_picture(box_at(boxes, row)))
                self.rows.push_back(row)
                self.index.add(around(self.seen.back().x, self.seen.back().y, self.seen.back().width,
                                      self.seen.back().height))
        self.index.build()
        self.matcher.clear()
        for i in range(self.chart.landmarks.size()):
            landmark, view = &self.chart.landmarks[i], &self.chart.views[i]
            if view.in_front:
                spread(view.by_camera, self.motion.camera.P, CAMERA_STATES, shake)
                self.index.search(around(view.x, view.y, view.width + 7 * sqrt(view.xx + shake[0]),
                                         view.height + 7 * sqrt(view.yy + shake[2])))
                for column in self.index.found:
                    residual = compare(view, self.seen[column], self.chart.population.noise, self.settings.hidden_part)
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

    cdef Landmark* take(self, size_t box, long long track) noexcept nogil:
        """Give one of `seen` to its owner, or to a new landmark. The pointer holds until the next call."""
        if self.owners[box] < 0:
            self.owners[box] = self.found(self.seen[box])
        else:
            self.follow(self.owners[box], self.seen[box], track)
        self.chart.landmarks[self.owners[box]].track = track
        return &self.chart.landmarks[self.owners[box]]

    cdef int found(self, Seen seen) noexcept nogil:
        """Start a landmark, and return its index."""
        cdef Landmark landmark
        cdef View view
        cdef double relative_sd = 0, aspect = self.chart.population.aspect
        cdef double width = max(seen.width, seen.height * aspect) if seen.cut_x else seen.width
        cdef double height = max(seen.height, seen.width / aspect) if seen.cut_y else seen.height
        cdef double nearness = guess_nearness(&self.chart.population, sqrt(width * height), &relative_sd)
        memset(&landmark, 0, sizeof(Landmark))
        self.chart.last_id += 1
        landmark.id, landmark.recent = self.chart.last_id, 1
        landmark.born = landmark.seen = self.chart.frame
        landmark.since_return, landmark.nearest, landmark.first_size = -1, INFINITY, sqrt(width * height)
        place(&landmark.point, self.motion.camera.x, seen, width, height, nearness, relative_sd * nearness,
              self.chart.population.noise)
        landmark.point.key = landmark.id
        # A narrow box may be the visible part of a rounder object.
        variance(&landmark.point, BEARING)[0] += square(0.35 * max(height * aspect - seen.width, 0.0))
        variance(&landmark.point, BEARING + 1)[0] += square(0.35 * max(width / aspect - seen.height, 0.0))
        project(&landmark.point, self.motion.camera.x, &view)
        remember_box(&landmark, &view, seen)
        self.chart.landmarks.push_back(landmark)
        self.chart.views.push_back(view)
        return self.chart.landmarks.size() - 1

    cdef void follow(self, int index, Seen seen, long long track) noexcept nogil:
        cdef Landmark* landmark = &self.chart.landmarks[index]
        cdef View* view = &self.chart.views[index]
        cdef Residual residual = compare(view, seen, self.chart.population.noise, self.settings.hidden_part)
        cdef double distance = mahalanobis(residual.x, residual.y, view.xx + residual.var_x, view.xy,
                                           view.yy + residual.var_y)
        cdef double before_x = view.x, before_y = view.y
        cdef long long gap = self.chart.frame - landmark.seen
        if gap == 1 and landmark.point.sightings > 8 and self.chart.located:
            learn_noise(&self.chart.population.noise, &landmark.point, view, residual, 0.003)
        # More of it shows than before, so its centre was not where it seemed.
        cdef double wider = max(seen.width - 1.1 * view.width, 0.0), taller = max(seen.height - 1.1 * view.height, 0.0)
        variance(&landmark.point, BEARING)[0] += square(0.3 * wider / view.scale)
        variance(&landmark.point, BEARING + 1)[0] += square(0.3 * taller / view.scale)
        observe(&landmark.point, view, self.motion.camera.x[DISTORTION], residual, 1 + distance / 6)
        resize(&landmark.point, view, seen)
        project(&landmark.point, self.motion.camera.x, view)
        remember_box(landmark, view, seen)
        landmark.wander = [0.97 * landmark.wander[0] + view.x - before_x, 0.97 * landmark.wander[1] + view.y - before_y]
        landmark.recognised |= landmark.reported and landmark.track != track
        landmark.recent = (landmark.recent << gap if gap < 64 else 0) | 1
        landmark.seen, landmark.missed = self.chart.frame, 0
        if landmark.since_return >= 0:
            landmark.since_return += 1
            if landmark.since_return == 5 and landmark.reported:
                self.chart.doubt = max(self.chart.doubt - 0.7, 0.0)
                self.pull_old_map(landmark, view)

    cdef void pull_old_map(self, const Landmark* returned, const View* view) noexcept nogil:
        """One landmark was found a little off its old place, so its neighbours that are yet to show will be too."""
        cdef double move[3]
        cdef size_t i
        cdef double gain = self.settings.return_gain / max(view.nearness, 0.5 * self.motion.nearness)
        move[0], move[1] = gain * returned.wander[0], gain * returned.wander[1]
        # Only the offset across the travel tells a change of distance from a shift along the row.
        cdef double across_x = -self.motion.direction[1], across_y = self.motion.direction[0]
        move[2] = -ZOOM_GAIN * (move[0] * across_x + move[1] * across_y) * (view.x * across_x + view.y * across_y)
        self.chart.archive.shift(self.motion.speed() > 0, move)
        for i in range(self.chart.landmarks.size()):
            if self.chart.landmarks[i].since_return == 0:
                move_anchor(&self.chart.landmarks[i].point, move, 1)

    cdef void absorb_double(self, int index) noexcept nogil:
        """Two landmarks in one place that never showed together are one object."""
        cdef Landmark* landmark = &self.chart.landmarks[index]
        cdef View* view = &self.chart.views[index]
        cdef Landmark* other
        cdef View* other_view
        cdef double distance, best = self.settings.merge_distance
        cdef int i, nearest = -1, sightings = landmark.point.sightings
        # The search passes over every landmark, so each makes it only now and then.
        if sightings < 3 or sightings % (3 if sightings < 16 else 8):
            return
        for i in range(<int>self.chart.landmarks.size()):
            other, other_view = &self.chart.landmarks[i], &self.chart.views[i]
            if (fabs(other_view.y - view.y) < 3 * view.height and fabs(other_view.x - view.x) < 3 * view.width
                    and other.id and other.seen < self.chart.frame and other.point.sightings >= 2
                    and not ever_together(landmark, other)):
                distance = separation(&landmark.point, view, &other.point, other_view, self.settings.merge_slack)
                if distance < best:
                    best, nearest = distance, i
        if nearest < 0:
            return
        other = &self.chart.landmarks[nearest]
        _evidence.pool(&landmark.evidence, &other.evidence)
        if other.reported and (other.id < landmark.id or not landmark.reported):
            landmark.id, other.id = other.id, landmark.id
            landmark.stretch, landmark.passed_s, landmark.nearest = other.stretch, other.passed_s, other.nearest
            landmark.distance, landmark.depth = other.distance, other.depth
            self.chart.doubt = max(self.chart.doubt - landmark.reported, 0.0)
            landmark.reported = landmark.recognised = True
        self.chart.merges.push_back(Merge(other.id, landmark.id))
        if self.chart.frame - other.seen < 64:
            landmark.recent |= other.recent << (self.chart.frame - other.seen)
        landmark.born = min(landmark.born, other.born)
        other.id = 0


cdef inline void remember_box(Landmark* landmark, const View* view, Seen seen) noexcept nogil:
    landmark.last = Seen(0 if seen.cut_x else (seen.x - view.x) / view.scale,
                         0 if seen.cut_y else (seen.y - view.y) / view.scale,
                         (view.width if seen.cut_x else seen.width) / view.scale,
                         (view.height if seen.cut_y else seen.height) / view.scale, 0, 0)
