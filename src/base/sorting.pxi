# Putting a worker's rows in the order of their segments.
#
# Takes from
#   base/common: bin_code


def sorted_places(const int16_t[::1] segments, Py_ssize_t n_segments):
    """A stable counting sort. Returns where each segment starts, and the place of each row."""
    cdef Py_ssize_t[::1] next_place = np.zeros(n_segments + 1, np.intp)
    cdef uint32_t[::1] places = np.empty(segments.shape[0], np.uint32)
    cdef Py_ssize_t i
    with nogil:
        for i in range(segments.shape[0]):
            next_place[segments[i] + 1] += 1
    starts = np.cumsum(next_place, dtype=np.intp)
    next_place = starts.copy()
    with nogil:
        for i in range(segments.shape[0]):
            places[i] = next_place[segments[i]]
            next_place[segments[i]] += 1
    return starts, places.base


def scatter(const bin_code[:, ::1] source, const uint32_t[::1] places, bin_code[:, ::1] target):
    """target[:, places] = source[:, :len(places)], a row at a time as NumPy does not."""
    cdef const uint32_t* place = &places[0]
    cdef const bin_code* values
    cdef bin_code* column
    cdef Py_ssize_t n = places.shape[0], j, i
    with nogil:
        for j in range(source.shape[0]):
            values, column = &source[j, 0], &target[j, 0]
            for i in range(n):
                column[place[i]] = values[i]
