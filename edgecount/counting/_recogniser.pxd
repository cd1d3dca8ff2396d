cimport cython
from libcpp.vector cimport vector

from edgecount._native.matching cimport BoxIndex, Matcher
from edgecount.counting._camera cimport Motion
from edgecount.counting._chart cimport Chart
from edgecount.counting._landmark cimport Landmark
from edgecount.counting._model cimport Seen, Settings, View


@cython.final
cdef class Recogniser:
    cdef Settings settings
    cdef Chart chart
    cdef Motion motion
    cdef BoxIndex index
    cdef Matcher matcher
    cdef vector[Seen] seen      # this frame's usable boxes
    cdef vector[int] rows       # theirs in the caller's arrays
    cdef vector[int] owners     # their landmarks, or -1

    cdef void associate(self, const double[:, ::1] boxes, const double[::1] scores,
                        const long long[::1] tracks) noexcept nogil
    cdef Landmark* take(self, size_t box, long long track) noexcept nogil
    cdef int found(self, Seen seen) noexcept nogil
    cdef void follow(self, int index, Seen seen, long long track) noexcept nogil
    cdef void pull_old_map(self, const Landmark* returned, const View* view) noexcept nogil
    cdef void absorb_double(self, int index) noexcept nogil
