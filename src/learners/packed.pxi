# Histograms whose cell is one integer: the negative gradient times 2**32, plus the hessian. That
# halves the memory that a row touches. Each sum has 30 bits, which is 2**30 / n for the mean row, so
# this serves only a middle range of n: fewer rows do not need it, and more would be too coarse.
#
# Takes from
#   base/common: GradientPair
#   learners/histogram: cell_in, histogram_of

cdef enum:
    PACKED_BITS = 30


cdef struct PackedRow:
    int64_t sums
    uint32_t row
    uint32_t offset  # from the first node's histogram to this row's


PACKED_ROW = np.dtype([("sums", np.int64), ("row", np.uint32), ("offset", np.uint32)])


cdef inline int64_t pack_pair(int64_t neg_gradient, int64_t hessian, int shift) noexcept nogil:
    """A hessian above 0 stays so, since that is how a bin is known to hold rows."""
    cdef int64_t half = (1LL << shift) >> 1
    cdef int64_t least = 1 if hessian > 0 else 0
    return ((neg_gradient + half) >> shift) * (1LL << 32) + max((hessian + half) >> shift, least)


cdef void unpack_pairs(const int64_t* sums, Py_ssize_t n, int shift, GradientPair* to) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        to[i].neg_gradient = (sums[i] >> 32) * (1LL << shift)
        to[i].hessian = <int64_t><uint32_t>sums[i] << shift


cdef inline void fill_packed(
    const uint8_t** columns, Py_ssize_t n_columns, const uint32_t* cells, bint merges,
    int64_t** histograms, const PackedRow* rows, Py_ssize_t n,
) noexcept nogil:
    """As fill_pairs does."""
    cdef const uint8_t* a = columns[0]
    cdef const uint8_t* b
    cdef const uint8_t* c
    cdef const uint8_t* d
    cdef int64_t* by_a
    cdef int64_t* by_b
    cdef int64_t* by_c
    cdef int64_t* by_d
    cdef int64_t sums
    cdef size_t row, offset, at_a, at_b, at_c, at_d
    cdef Py_ssize_t i, j
    if n_columns < 4:
        for i in range(n):
            sums, row, offset = rows[i].sums, rows[i].row, rows[i].offset
            for j in range(n_columns):
                at_a = offset + cell_in(cells, j, columns[j][row], merges)
                histograms[histogram_of(j, merges)][at_a] += sums
        return
    b, c, d = columns[1], columns[2], columns[3]
    by_a, by_b = histograms[0], histograms[histogram_of(1, merges)]
    by_c, by_d = histograms[histogram_of(2, merges)], histograms[histogram_of(3, merges)]
    for i in range(n):
        sums, row, offset = rows[i].sums, rows[i].row, rows[i].offset
        at_a = offset + cell_in(cells, 0, a[row], merges)
        at_b = offset + cell_in(cells, 1, b[row], merges)
        at_c = offset + cell_in(cells, 2, c[row], merges)
        at_d = offset + cell_in(cells, 3, d[row], merges)
        by_a[at_a] += sums
        by_b[at_b] += sums
        by_c[at_c] += sums
        by_d[at_d] += sums
