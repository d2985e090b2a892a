# From values to bins, by binary search among sorted cuts.
#
# Takes from
#   base/constants: BLOCK, MISSING_BIN
#   base/common: bin_code, bits_of, real

cdef enum:
    SEARCHES = 4  # binary searches that run side by side, to hide the wait for each load


cdef inline uint64_t order_key(double value) noexcept nogil:
    """An integer that sorts as the value does, because integers compare faster."""
    cdef uint64_t bits = bits_of(value + 0.0)  # the sum turns -0 into 0
    return bits ^ (-(bits >> 63) | (1ULL << 63))


@cython.final
cdef class SortedCuts:
    """Several sorted lists, each laid out as a complete binary tree for searching."""

    cdef uint64_t[::1] keys
    cdef Py_ssize_t[::1] starts

    def __init__(self, const double[::1] cuts, const Py_ssize_t[::1] starts, Py_ssize_t padding):
        # List j is cuts[starts[j]:starts[j + 1] - padding].
        cdef Py_ssize_t j, size, width, node, place
        sizes = 1 << np.frexp(np.diff(starts) - padding)[1].astype(np.intp)
        self.starts = np.append(0, np.cumsum(sizes)).astype(np.intp)
        self.keys = np.full(sizes.sum(), 2 ** 64 - 1, np.uint64)
        for j in range(starts.shape[0] - 1):
            size, width = self.starts[j + 1] - self.starts[j], 1
            while width < size:
                for node in range(width):
                    place = starts[j] + (2 * node + 1) * (size // (2 * width)) - 1
                    if place < starts[j + 1] - padding:
                        self.keys[self.starts[j] + width + node] = order_key(cuts[place])
                width *= 2

    cdef void find_bins(
        self, Py_ssize_t j, const double* values, Py_ssize_t n, Py_ssize_t* bins
    ) noexcept nogil:
        """One more than the number of cuts below each value. Reads n rounded up to SEARCHES."""
        cdef const uint64_t* tree = &self.keys[self.starts[j]]
        cdef size_t size = self.starts[j + 1] - self.starts[j], a, b, c, d
        cdef uint64_t key_a, key_b, key_c, key_d
        cdef Py_ssize_t i
        for i from 0 <= i < n by SEARCHES:
            key_a, key_b = order_key(values[i]), order_key(values[i + 1])
            key_c, key_d = order_key(values[i + 2]), order_key(values[i + 3])
            a = b = c = d = 1
            while a < size:
                a, b = a + a + (tree[a] < key_a), b + b + (tree[b] < key_b)
                c, d = c + c + (tree[c] < key_c), d + d + (tree[d] < key_d)
            bins[i], bins[i + 1], bins[i + 2], bins[i + 3] = a, b, c, d
        for i in range(n):
            bins[i] = bins[i] - size + 1 if values[i] == values[i] else MISSING_BIN


cdef inline void load_column(
    const real[:, :] x, Py_ssize_t first, Py_ssize_t n, Py_ssize_t feature, double* values
) noexcept nogil:
    """n values as doubles, and zeros up to the next multiple of SEARCHES."""
    cdef Py_ssize_t i
    for i in range(n):
        values[i] = x[first + i, feature]
    for i in range(n, (n + SEARCHES - 1) // SEARCHES * SEARCHES):
        values[i] = 0


def bin_rows(const real[:, :] x, SortedCuts cuts not None, bin_code[:, ::1] bins, Py_ssize_t offset):
    """Write the bins of row i to bins[:, offset + i]. A value on a cut is in the lower bin."""
    cdef double values[BLOCK]
    cdef Py_ssize_t found[BLOCK]
    cdef Py_ssize_t first, n, feature, i
    cdef bin_code* column
    with nogil:
        for first from 0 <= first < x.shape[0] by BLOCK:
            n = min(BLOCK, x.shape[0] - first)
            for feature in range(x.shape[1]):
                load_column(x, first, n, feature, values)
                cuts.find_bins(feature, values, n, found)
                column = &bins[feature, offset + first]
                for i in range(n):
                    column[i] = found[i]
