cimport cython
from libcpp.vector cimport vector

from edgecount._native.boxes cimport Box
from edgecount._native.clock cimport Clock
from edgecount.counting._archive cimport Archive
from edgecount.counting._camera cimport Motion
from edgecount.counting._landmark cimport Landmark, Population
from edgecount.counting._model cimport Seen, Settings, View


cdef struct Report:  # a `CropObject`
    long long id, class_index
    double confidence, width, height, time_s, distance, depth
    int stretch


cdef struct Merge:
    long long ended, survivor


cdef enum Event:
    NEW_STRETCH
    REJOINED


@cython.final
cdef class Chart:
    cdef Settings settings
    cdef double focal_px, half_width, half_height
    cdef Clock clock
    cdef long long frame, last_id
    cdef double step_s, started_s
    cdef double odometer                # all travel, forward and back
    cdef double distance                # signed, in lengths of the picture's longer side at the crop's depth
    cdef bint located                   # in this frame
    cdef bint blinded                   # in the last frame, of several counted landmarks in view, none showed
    cdef double doubt                   # that the old crop around the camera is really there

    cdef Motion motion
    cdef Population population
    cdef vector[Landmark] landmarks     # in or near the picture
    cdef vector[View] views             # theirs, at this frame's pose
    cdef Archive archive

    cdef vector[Report] reports
    cdef vector[Merge] merges
    cdef vector[int] events

    cdef void advance(self, double time_s) noexcept nogil
    cdef void age(self, Landmark* landmark, double kept, double moved) noexcept nogil
    cdef void wake(self, Landmark* landmark) noexcept nogil
    cdef void look(self) noexcept nogil
    cdef void time_passing(self, Landmark* landmark, const View* view) noexcept nogil
    cdef void report(self, const Landmark* landmark) noexcept nogil
    cdef void tidy(self) noexcept nogil
    cdef void file_away(self, Landmark* landmark, const View* view) noexcept nogil
    cdef double outside(self, const View* view) noexcept nogil
    cdef Seen to_picture(self, Box box) noexcept nogil
