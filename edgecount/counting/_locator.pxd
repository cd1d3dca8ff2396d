cimport cython
from libcpp.vector cimport vector

from edgecount.counting._archive cimport Archive
from edgecount.counting._bundle cimport Bundle
from edgecount.counting._camera cimport Motion
from edgecount.counting._chart cimport Chart
from edgecount.counting._corners cimport Corners
from edgecount.counting._crossing cimport Crossing
from edgecount.counting._landmark cimport Landmark
from edgecount.counting._model cimport Camera, Settings
from edgecount.counting._pose cimport PoseFinder
from edgecount.counting._scout cimport Scout, Trace


@cython.final
cdef class Locator:
    cdef Settings settings
    cdef Chart chart
    cdef Motion motion
    cdef PoseFinder finder
    cdef Bundle bundle
    cdef Corners corners
    cdef Scout scout
    cdef Crossing crossing

    cdef Trace last_known
    cdef bint was_blind             # since then

    cdef int stretch, last_stretch
    cdef bint stretch_announced     # not until it has an object, since most gaps end in the same place

    # The stretch before this one, kept in case the camera turns out to be still there.
    cdef vector[Landmark] adrift
    cdef Archive adrift_archive
    cdef double adrift_variance, adrift_least, adrift_most
    cdef int adrift_stretch, last_serial
    cdef Trace cast_off_at
    cdef int searches               # for it, still to be made
    cdef long long search_at        # the first frame for the next

    cdef void find_camera(self) noexcept nogil
    cdef void locate(self) noexcept nogil
    cdef bint come_to(self) noexcept nogil
    cdef void go_on_from(self, const Trace* trace, const Camera* found) noexcept nogil
    cdef void lose_place(self, double unsure) noexcept nogil
    cdef void cast_off(self, double unsure) noexcept nogil
    cdef bint find_adrift(self, double* shift) noexcept nogil
    cdef void relocate(self) noexcept nogil
    cdef void forget_the_row(self) noexcept nogil
    cdef int welcome(self) noexcept nogil
    cdef void disown_the_past(self) noexcept nogil
    cdef void announce_stretch(self) noexcept nogil
