cimport cython

from edgecount.counting._camera cimport Motion
from edgecount.counting._model cimport Camera, Point
from edgecount.counting._pose cimport Agreed, PoseFinder

cdef enum:
    OBJECT_SLOTS = 18
    SLOTS = 30          # the rest are for corners
    STATES = 100        # the camera's, and three for each slot


cdef struct Slot:
    bint used
    int unseen
    Point point         # its state is a copy of the joint one


@cython.final
cdef class Bundle:
    cdef double x[STATES]
    cdef double P[STATES * STATES]
    cdef Slot slots[SLOTS]

    cdef void reset(self, const Camera* camera) noexcept nogil
    cdef void update(self, PoseFinder finder, Motion motion, const double* shift) noexcept nogil
    cdef bint observe(self, int index, const Agreed* agreed, const double* pose, double* change) noexcept nogil
    cdef void admit(self, int index, const Agreed* agreed, double crop_nearness) noexcept nogil
    cdef void free(self, int index) noexcept nogil
    cdef void recentre(self) noexcept nogil
    cdef void steer(self, Camera* camera, double nearness) noexcept nogil
