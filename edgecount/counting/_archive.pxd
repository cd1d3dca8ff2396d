cimport cython
from libcpp.map cimport multimap
from libcpp.vector cimport vector

from edgecount.counting._landmark cimport Landmark


cdef struct Filed:
    int serial, ahead
    double key
    Landmark landmark


@cython.final
cdef class Archive:
    cdef multimap[double, Landmark] sides[2]
    cdef double drift[2][3]     # by side and axis: what to add to the anchors in it

    cdef int serial             # tells its landmarks from those of every other archive
    cdef bint keeps_journal
    cdef vector[Filed] journal  # what was put since the map was last saved

    cdef bint empty(self) noexcept nogil
    cdef void clear(self, int serial) noexcept nogil
    cdef void swap(self, Archive other) noexcept nogil
    cdef void shift(self, bint ahead, const double* move) noexcept nogil
    cdef void put(self, const Landmark* landmark, double travel, bint ahead) noexcept nogil
    cdef void file(self, const Filed* filed) noexcept nogil
    cdef void take(self, double travel, double reach, vector[Landmark]* out) noexcept nogil
    cdef void take_side(self, bint ahead, double travel, double reach, vector[Landmark]* out) noexcept nogil
