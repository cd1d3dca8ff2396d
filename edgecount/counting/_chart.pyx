"""The map itself: its landmarks, how they age, and how they leave and enter the picture."""

cimport cython
from libc.math cimport INFINITY, exp, fabs

from edgecount._native.clock cimport new_clock, tick
from edgecount.counting cimport _evidence
from edgecount.counting._landmark cimport new_population
from edgecount.counting._model cimport CAMERA_STATES, NEARNESS, POSITION, dot, project, square
from edgecount.counting._point cimport relax

# The guessed focal length, as a share of the longer side: a field of view of 64 degrees.
cdef double FOCAL = 0.8
# A box this near the frame's edge, in picture coordinates, is cut by it.
cdef double EDGE = 0.004
# How far past the edge a landmark is archived. Within it, a drifted map can still find it.
cdef double OUT_OF_VIEW = 0.3
# A landmark that came this near to abeam, in depths of the crop, and is that much farther again, has been passed.
cdef double PASSED = 0.2
# Past this many landmarks in view, which takes a fixed camera and passing objects, the long unseen are dropped.
cdef size_t CROWDED = 4000


@cython.final
cdef class Chart:
    def __init__(self, settings, width, height):
        self.settings = settings
        self.focal_px = FOCAL * max(width, height)
        self.half_width, self.half_height = width / 2 / self.focal_px, height / 2 / self.focal_px
        self.clock = new_clock(1.0 / 30)
        self.motion, self.archive, self.population = Motion(settings), Archive(), new_population()

    cdef void advance(self, double time_s) noexcept nogil:
        self.step_s = tick(&self.clock, time_s)
        self.frame += 1
        if self.frame == 1:
            self.started_s, self.step_s = self.clock.now_s, 0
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
        relax(&landmark.point, self.motion.camera.x, kept,
              self.population.noise.sway * landmark.point.width * landmark.point.height,
              square(self.settings.map_drift) * moved,
              square(self.settings.depth_drift * landmark.point.x[NEARNESS]) * moved)

    cdef void wake(self, Landmark* landmark) noexcept nogil:
        self.age(landmark, 0, min(self.odometer - landmark.odometer, 4.0))
        landmark.since_return, landmark.missed, landmark.track = 0, 0, 0
        landmark.wander = [0, 0]

    cdef void look(self) noexcept nogil:
        """Once the frame's pose is known."""
        cdef size_t i
        self.odometer += fabs(self.motion.step)
        self.distance += self.motion.step * FOCAL
        self.views.resize(self.landmarks.size())
        for i in range(self.landmarks.size()):
            project(&self.landmarks[i].point, self.motion.camera.x, &self.views[i])

    cdef void time_passing(self, Landmark* landmark, const View* view) noexcept nogil:
        """Refine when and where the camera is abeam of it, until it has been."""
        cdef double nearness = max(view.nearness, 0.1 * self.motion.nearness) / self.motion.nearness
        cdef double ahead = self.motion.ahead(view.ray) / max(view.ray[2], 0.05) / nearness
        cdef double speed = self.motion.speed()
        if fabs(ahead) < landmark.nearest or not self.motion.chords:
            landmark.distance = self.distance + ahead * FOCAL
            landmark.passed_s = max(self.clock.now_s + (ahead / speed if fabs(ahead) < 5 * fabs(speed) else 0),
                                    self.started_s)
            if self.motion.chords:
                landmark.nearest = fabs(ahead) if fabs(ahead) > 0.03 or not landmark.measured else 0
        elif landmark.nearest < PASSED < fabs(ahead) - landmark.nearest:
            landmark.nearest = 0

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
        cdef double outside
        cdef size_t i, kept = 0
        cdef bint crowded = self.landmarks.size() > CROWDED
        cdef int shown = 0, unseen = 0
        for i in range(self.landmarks.size()):
            landmark, view = &self.landmarks[i], &self.views[i]
            if not landmark.id:
                continue
            outside = self.outside(view)
            if landmark.seen < self.frame and outside < 0 and (self.located or not landmark.reported):
                landmark.missed += 1
            if landmark.reported and outside < 0:
                shown += landmark.seen == self.frame
                unseen += landmark.seen < self.frame
            # A turn looks like backing up, so one that is back from the archive must show before it is timed again.
            if landmark.reported and landmark.since_return != 0:
                self.time_passing(landmark, view)
            if outside > OUT_OF_VIEW and landmark.seen < self.frame and self.located:
                self.file_away(landmark, view)
            elif crowded and landmark.missed > 60:
                continue
            elif landmark.reported or landmark.missed <= min(4 * landmark.point.sightings, 90):
                self.landmarks[kept], self.views[kept] = landmark[0], view[0]
                kept += 1
        self.landmarks.resize(kept)
        self.views.resize(kept)
        self.blinded = unseen >= 4 and not shown

    cdef void file_away(self, Landmark* landmark, const View* view) noexcept nogil:
        cdef double outward = (view.x * dot(view.by_camera + POSITION, self.motion.direction, 3)
                               + view.y * dot(view.by_camera + CAMERA_STATES + POSITION, self.motion.direction, 3))
        if landmark.since_return != 0:  # it has been seen since it was last filed
            landmark.odometer = self.odometer
            if landmark.reported:
                self.report(landmark)
        # A faint object is kept too, or a counted neighbour might take its boxes on the way back.
        if landmark.reported or landmark.point.sightings >= 10:
            self.archive.put(landmark, self.motion.travel, outward < 0)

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
