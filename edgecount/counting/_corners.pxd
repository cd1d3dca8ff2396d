cimport cython
from libcpp.vector cimport vector

from edgecount.counting._camera cimport Motion
from edgecount.counting._model cimport Noise, Point, Seen
from edgecount.counting._pose cimport PoseFinder


cdef struct Corner:
    long long id
    Seen seen
    Point point     # with no sightings until it is placed


@cython.final
cdef class Corners:
    cdef vector[Corner] corners, previous
    cdef Noise noise
    cdef long long last_key     # negative, so that none equals an object's
    cdef double nearness    # their usual one, relative to the crop's
    cdef int followed, unmoved  # in this frame

    cdef bint still(self) noexcept nogil
    cdef void begin(self) noexcept nogil
    cdef void add(self, long long id, double x, double y) noexcept nogil
    cdef void enlist(self, PoseFinder finder, Motion motion, double step_s) noexcept nogil
    cdef void update(self, Motion motion, bint located) noexcept nogil
    cdef void forget(self) noexcept nogil
    cdef void move(self, const double* shift) noexcept nogil
