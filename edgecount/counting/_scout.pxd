cimport cython
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from edgecount.counting._camera cimport Course
from edgecount.counting._chart cimport Chart
from edgecount.counting._landmark cimport Landmark
from edgecount.counting._model cimport Camera
from edgecount.counting._pose cimport PoseFinder


cdef enum:
    ENOUGH_BOXES = 4    # to tell a place by
    SEARCH_EVERY = 3    # frames, while a search goes on


cdef struct Trace:
    # The camera, when it last knew its place.
    Camera camera
    Course course
    double nearness, time_s, distance
    double drift        # if not 0, the camera is about this far from here, however it has driven


@cython.final
cdef class Scout:
    cdef Chart chart
    cdef PoseFinder finder
    cdef vector[pair[double, int]] ranking

    cdef Trace trace(self) noexcept nogil
    cdef int enlist(self, vector[Landmark]* landmarks, const Camera* camera, double unsure,
                    long long attempt) noexcept nogil
    cdef bint search(self, vector[Landmark]* landmarks, const Trace* trace, double to_beat,
                     Camera* found) noexcept nogil
    cdef double try_place(self, vector[Landmark]* landmarks, const Trace* trace, double travel, Camera* camera,
                          double* shift) noexcept nogil
