"""The simulator's pixel loops."""

import numpy as np

from libc.math cimport fabs, log2, sqrt

ctypedef unsigned char byte

cdef double SOIL_PX_PER_M = 300
cdef double SKY_PX = 420


cdef inline int within(double value, double limit) noexcept nogil:
    return <int>min(max(value, 0.0), limit)


cdef inline void sample(const byte* at, int step, int stride, float fx, float fy, int channels,
                        float* out) noexcept nogil:
    """Bilinear, between `at` and its neighbours `step` bytes to the right and `stride` bytes below."""
    cdef int c
    cdef float upper, lower
    for c in range(channels):
        upper = at[c] + fx * (at[step + c] - at[c])
        lower = at[stride + c] + fx * (at[stride + step + c] - at[stride + c])
        out[c] = upper + fy * (lower - upper)


cdef inline void sample_tile(const byte* tile, double x, double y, float* out) noexcept nogil:
    """From a 512 x 512 tile that repeats."""
    cdef long column = <long>(x + 1048576), row = <long>(y + 1048576)
    cdef float fx = x + 1048576 - column, fy = y + 1048576 - row
    column &= 511
    row &= 511
    sample(tile + 3 * (512 * row + column), 3 if column < 511 else -3 * 511,
           3 * 512 if row < 511 else -3 * 512 * 511, fx, fy, 3, out)


def backdrop(const double[:, :, ::1] rays, const double[:, ::1] rotation, const double[::1] position,
             const byte[:, :, ::1] soil, const byte[:, :, ::1] sky):
    """Cast each pixel's ray onto the ground or into the sky."""
    picture = np.empty((rays.shape[0], rays.shape[1], 3), np.uint8)
    cdef byte[:, :, ::1] out = picture
    cdef Py_ssize_t row, column, c
    cdef double ray[3]
    cdef double reach
    cdef float colour[3]
    cdef float haze
    cdef float[3] horizon = [92, 114, 138]
    with nogil:
        for row in range(rays.shape[0]):
            for column in range(rays.shape[1]):
                for c in range(3):
                    ray[c] = (rotation[0, c] * rays[row, column, 0] + rotation[1, c] * rays[row, column, 1]
                              + rotation[2, c])
                haze = 0
                if ray[1] > 1e-3:
                    reach = -position[1] / ray[1]
                    sample_tile(&soil[0, 0, 0], (position[0] + reach * ray[0]) * SOIL_PX_PER_M,
                                (position[2] + reach * ray[2]) * SOIL_PX_PER_M, colour)
                    haze = reach * reach / (reach * reach + 25)  # also hides the aliasing of far soil
                else:
                    reach = SKY_PX / sqrt(ray[0] * ray[0] + ray[1] * ray[1] + ray[2] * ray[2])
                    sample_tile(&sky[0, 0, 0], ray[0] * reach, min(510.0, 2.2 * fabs(ray[1]) * reach), colour)
                for c in range(3):
                    out[row, column, c] = <byte>(colour[c] + haze * (horizon[c] - colour[c]))
    return picture


def paint(byte[:, :, ::1] picture, const byte[:, :, :, ::1] atlas, const long long[::1] sprite,
          const double[:, ::1] centre, const double[:, ::1] along, const double[:, ::1] across,
          const double[::1] light):
    """Draw sprites in order. Return the box and the area in pixels of what still shows of each."""
    cdef int height = picture.shape[0], width = picture.shape[1], full = atlas.shape[1]
    boxes = np.tile(np.array([width, height, 0, 0], np.float64), (sprite.shape[0], 1))
    areas = np.zeros(sprite.shape[0])
    cdef double[:, ::1] box = boxes
    cdef double[::1] area = areas
    cdef int[:, ::1] owner = np.full((height, width), -1, np.intc)
    cdef int i, x, y, c, side
    cdef double det, reach_x, reach_y, dx, dy
    cdef float u, v, alpha
    cdef float colour[4]
    cdef const byte* sheet
    with nogil:
        for i in range(sprite.shape[0]):
            det = along[i, 0] * across[i, 1] - along[i, 1] * across[i, 0]
            if fabs(det) < 1e-3:
                continue
            side = full >> <int>min(5.0, max(0.0, log2(full / (2 * sqrt(fabs(det))))))
            sheet = &atlas[sprite[i], 0, 2 * (full - side), 0]
            reach_x, reach_y = fabs(along[i, 0]) + fabs(across[i, 0]), fabs(along[i, 1]) + fabs(across[i, 1])
            for y in range(within(centre[i, 1] - reach_y, height), within(centre[i, 1] + reach_y + 1, height)):
                dy = y + 0.5 - centre[i, 1]
                for x in range(within(centre[i, 0] - reach_x, width), within(centre[i, 0] + reach_x + 1, width)):
                    dx = x + 0.5 - centre[i, 0]
                    u = ((dx * across[i, 1] - dy * across[i, 0]) / det + 1) * 0.5 * (side - 1)
                    v = ((dy * along[i, 0] - dx * along[i, 1]) / det + 1) * 0.5 * (side - 1)
                    if not (0 <= u < side - 1 and 0 <= v < side - 1):
                        continue
                    sample(sheet + 4 * (2 * full * <int>v + <int>u), 4, 8 * full, u - <int>u, v - <int>v, 4, colour)
                    alpha = colour[3] / 255
                    if alpha > 0:
                        for c in range(3):
                            picture[y, x, c] = <byte>(
                                picture[y, x, c] + alpha * (min(255.0, colour[c] * light[i]) - picture[y, x, c]))
                    if alpha > 0.5:
                        owner[y, x] = i
        for y in range(height):
            for x in range(width):
                i = owner[y, x]
                if i >= 0:
                    area[i] += 1
                    box[i, 0], box[i, 1] = min(box[i, 0], <double>x), min(box[i, 1], <double>y)
                    box[i, 2], box[i, 3] = max(box[i, 2], x + 1.0), max(box[i, 3], y + 1.0)
    return boxes, areas
