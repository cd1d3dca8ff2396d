"""Boxes, and which of them are fit to use."""


cdef struct Box:
    double x1, y1, x2, y2


cdef inline bint usable(Box box, double score) noexcept nogil:
    """False for NaN, infinities and boxes with no area."""
    return -1e7 < box.x1 < box.x2 - 1e-6 < 1e7 and -1e7 < box.y1 < box.y2 - 1e-6 < 1e7 and 0 <= score < 1e7


cdef inline double iou(Box a, Box b) noexcept nogil:
    cdef double width = min(a.x2, b.x2) - max(a.x1, b.x1), height = min(a.y2, b.y2) - max(a.y1, b.y1)
    if width <= 0 or height <= 0:
        return 0
    return width * height / ((a.x2 - a.x1) * (a.y2 - a.y1) + (b.x2 - b.x1) * (b.y2 - b.y1) - width * height)


cdef inline Box box_at(const double[:, ::1] boxes, Py_ssize_t row) noexcept nogil:
    return Box(boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3])


cdef inline Box around(double x, double y, double width, double height) noexcept nogil:
    return Box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
