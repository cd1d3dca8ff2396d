"""The map as bytes, for a run that is resumed. Run records keep them: see `MEMORY_VERSION` before changing a struct."""

from libc.string cimport memcpy
from libcpp.string cimport string
from libcpp.vector cimport vector

from edgecount.counting._archive cimport Archive
from edgecount.counting._camera cimport Motion
from edgecount.counting._chart cimport Chart
from edgecount.counting._landmark cimport Landmark
from edgecount.counting._locator cimport Locator


cdef struct Tape:
    string content
    bint loading
    size_t place


cdef inline int carry(Tape* tape, void* value, size_t size) except -1:
    """To the tape, or from it. So one list of fields serves both ways."""
    if not tape.loading:
        tape.content.append(<const char*>value, size)
    elif size > tape.content.size() - tape.place:
        raise ValueError("the saved map is cut short")
    elif size:
        memcpy(value, tape.content.data() + tape.place, size)
        tape.place += size
    return 0


cdef inline int carry_landmarks(Tape* tape, vector[Landmark]* landmarks) except -1:
    cdef unsigned int count = landmarks.size()
    carry(tape, &count, sizeof(count))
    if tape.loading and count * sizeof(Landmark) > tape.content.size():
        raise ValueError("the saved map is cut short")
    landmarks.resize(count)
    return carry(tape, landmarks.data(), count * sizeof(Landmark))


cdef inline int carry_archive(Tape* tape, Archive archive) except -1:
    """Its landmarks are saved one by one, as they are filed."""
    carry(tape, &archive.serial, sizeof(archive.serial))
    return carry(tape, archive.drift, sizeof(archive.drift))


cdef inline int carry_map(Tape* tape, Chart chart, Locator locator) except -1:
    cdef Motion motion = chart.motion
    cdef double* number
    cdef int* whole
    cdef double* numbers[13]
    cdef int* wholes[6]
    numbers[:] = [
        &motion.nearness, &motion.travel, &motion.step, &motion.least, &motion.most, &chart.started_s, &chart.odometer,
        &chart.distance, &chart.doubt, &locator.adrift_variance, &locator.adrift_least, &locator.adrift_most,
        &locator.crossing.crop_odometer]
    wholes[:] = [
        &motion.chords, &locator.stretch, &locator.last_stretch, <int*>&locator.stretch_announced,
        &locator.adrift_stretch, &locator.last_serial]
    for number in numbers:
        carry(tape, number, sizeof(double))
    for whole in wholes:
        carry(tape, whole, sizeof(int))
    carry(tape, &motion.camera, sizeof(motion.camera))
    carry(tape, motion.direction, sizeof(motion.direction))
    carry(tape, motion.lean, sizeof(motion.lean))
    carry(tape, motion.scatter, sizeof(motion.scatter))
    carry(tape, motion.chord_start, sizeof(motion.chord_start))
    carry(tape, motion.last_position, sizeof(motion.last_position))
    carry(tape, &chart.clock, sizeof(chart.clock))
    carry(tape, &chart.frame, sizeof(chart.frame))
    carry(tape, &chart.last_id, sizeof(chart.last_id))
    carry(tape, &chart.population, sizeof(chart.population))
    carry_archive(tape, chart.archive)
    carry_archive(tape, locator.adrift_archive)
    carry_landmarks(tape, &chart.landmarks)
    return carry_landmarks(tape, &locator.adrift)
