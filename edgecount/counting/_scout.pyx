"""Which landmarks vote on the camera's pose, and the search along the row for a camera unsure of its place."""

cimport cython
from libc.math cimport M_PI, exp, fabs, log, sqrt
from libcpp.algorithm cimport sort

from edgecount.counting._landmark cimport chance
from edgecount.counting._model cimport CAMERA_STATES, POSITION, SHAKE, VELOCITY, View, dot, project, square

cdef size_t MAX_VOTERS = 48
# Lengths are in depths of the crop. A search tries this many places, this far apart.
cdef enum:
    PLACES = 41
cdef double STEP = 0.12
# The camera may be this far off its line, and this share of the travel more.
cdef double ASIDE_SD = 0.015
cdef double VEER_SD = 0.05
# A camera that had never moved may have gone this far in any direction.
cdef double SHIFTED_SD = 0.3
# The log odds by which the best place must beat every other, and the chance that all of the crop is new.
cdef double CLEARLY = 2


cdef inline double bell(double offset, double sd) noexcept nogil:
    return exp(-square(offset / sd) / 2) / (sd * sqrt(2 * M_PI))


cdef inline double density(double travel, double onward) noexcept nogil:
    """How likely this travel is. The robot stopped, or drove `onward` at its speed, or did a little of both."""
    return (0.3 * bell(travel, 0.2) + 0.5 * bell(travel - onward, 0.05 + 0.2 * fabs(onward))
            + 0.2 * bell(travel - min(max(onward, -0.7), 0.7), 0.6))


@cython.final
cdef class Scout:
    def __init__(self, Chart chart, PoseFinder finder):
        self.chart, self.finder = chart, finder

    cdef Trace trace(self) noexcept nogil:
        return Trace(self.chart.motion.camera, self.chart.motion.course(), self.chart.motion.nearness,
                     self.chart.clock.now_s, self.chart.distance, 0)

    cdef int enlist(self, vector[Landmark]* landmarks, const Camera* camera, double unsure,
                    long long attempt) noexcept nogil:
        """Make voters of the landmarks likeliest to show. Return how many of them are all but certain to."""
        cdef Landmark* landmark
        cdef View view
        cdef double outside, rank
        cdef size_t i
        cdef int sure = 0
        self.ranking.clear()
        for i in range(landmarks.size()):
            landmark = &landmarks[0][i]
            project(&landmark.point, camera.x, &view)
            outside = self.chart.outside(&view)
            if outside < 0.05 + 2.5 * sqrt(unsure):
                # The jitter spreads the choice over the picture, and lets a failed vote try others next time.
                rank = 0.15 * ((landmark.id * 37 + attempt * 11) % 64) / 64 - chance(landmark)
                self.ranking.push_back(pair[double, int](rank + (0.3 if outside > 2 * sqrt(unsure) else 0), i))
        sort(self.ranking.begin(), self.ranking.end())
        for i in range(min(self.ranking.size(), MAX_VOTERS)):
            landmark = &landmarks[0][self.ranking[i].second]
            self.finder.add_object(&landmark.point, self.chart.population.noise, min(chance(landmark), 0.8))
            sure += self.ranking[i].first < -0.65  # counted, seen in the last frame, and still in view
        return sure

    cdef bint search(self, vector[Landmark]* landmarks, const Trace* trace, double to_beat,
                     Camera* found) noexcept nogil:
        """Whether the boxes clearly fit one place along the row. One vote cannot reach so far, as it is linear."""
        cdef double shift[CAMERA_STATES]
        cdef double scores[PLACES]
        cdef double ends[PLACES]
        cdef double speed = dot(trace.camera.x + VELOCITY, trace.course.direction, 3) * trace.nearness
        cdef double onward = speed * (self.chart.clock.now_s - trace.time_s), travel
        cdef int i, best = 0, reach = PLACES // 2 if trace.course.chords else 0
        self.finder.measure_crowding()
        for i in range(2 * reach + 1):
            travel = (i - reach) * STEP
            scores[i] = self.try_place(landmarks, trace, travel, found, shift)
            ends[i] = travel + dot(shift + POSITION, trace.course.direction, 3) * trace.nearness
            if reach:
                scores[i] += log(STEP * (bell(ends[i], trace.drift) if trace.drift else density(ends[i], onward)))
            best = i if scores[i] > scores[best] else best
        for i in range(2 * reach + 1):
            if fabs(ends[i] - ends[best]) > STEP:
                to_beat = max(to_beat, scores[i])
        if not scores[best] > to_beat + CLEARLY:
            return False
        self.try_place(landmarks, trace, (best - reach) * STEP, found, shift)
        self.finder.refine(found, shift)
        cdef bint drove_on = fabs(ends[best] - onward) < 0.5 * fabs(onward)
        for i in range(3):
            found.P[(VELOCITY + i) * (CAMERA_STATES + 1)] += (
                square(trace.camera.x[VELOCITY + i]) + square(0.3 * trace.course.direction[i] / trace.nearness))
            found.x[VELOCITY + i] *= drove_on
        return True

    cdef double try_place(self, vector[Landmark]* landmarks, const Trace* trace, double travel, Camera* camera,
                          double* shift) noexcept nogil:
        """Put `camera` this far on from the trace, and return the odds of a vote around there."""
        cdef const double* along = &trace.course.direction[0]
        cdef double unit = 1 / trace.nearness
        cdef double aside = square(ASIDE_SD) + square(VEER_SD * travel) if trace.course.chords else square(SHIFTED_SD)
        cdef int i, j
        aside += square(0.2 * trace.drift)  # most of the drift is along the row
        camera[0] = trace.camera
        for i in range(3):
            camera.x[POSITION + i] += travel * along[i] * unit
            camera.P[(SHAKE + i) * (CAMERA_STATES + 1)] += square(self.chart.settings.shake)
            for j in range(3):
                camera.P[(POSITION + i) * CAMERA_STATES + POSITION + j] += square(unit) * (
                    square(0.7 * STEP) * along[i] * along[j] + (i == j) * aside)
        self.finder.clear_voters()
        self.enlist(landmarks, camera, square(0.5 * STEP), 0)
        return self.finder.vote(camera, shift)
