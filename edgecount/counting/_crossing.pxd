cimport cython
from libcpp.vector cimport vector

from edgecount.counting._bundle cimport Bundle
from edgecount.counting._camera cimport Motion
from edgecount.counting._chart cimport Chart
from edgecount.counting._corners cimport Corners
from edgecount.counting._landmark cimport Landmark
from edgecount.counting._model cimport Camera
from edgecount.counting._scout cimport Scout


@cython.final
cdef class Crossing:
    cdef Chart chart
    cdef Motion motion
    cdef Scout scout
    cdef Bundle bundle
    cdef Corners corners
    cdef vector[Landmark] awaited

    cdef double crop_odometer       # when counted crop last showed
    cdef int unaided                # frames still to go without flow
    cdef double mend_until          # on the odometer

    cdef void mind_the_scale(self) noexcept nogil
    cdef void mend_the_drift(self) noexcept nogil
    cdef void move_to(self, const Camera* found, bint forward) noexcept nogil
