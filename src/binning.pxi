cdef enum:
    SEARCHES = 8  # binary searches that run side by side, to hide the wait for each load


cdef inline void count_edges_below(
    const double* edges, Py_ssize_t n_edges, const double* values, Py_ssize_t* counts
) noexcept nogil:
    """For SEARCHES values at once, without branches."""
    cdef Py_ssize_t at[SEARCHES]
    cdef Py_ssize_t half, j
    for j in range(SEARCHES):
        at[j] = 0
    while n_edges > 1:
        half = n_edges >> 1
        for j in range(SEARCHES):
            at[j] += half & -<Py_ssize_t>(edges[at[j] + half - 1] < values[j])
        n_edges -= half
    for j in range(SEARCHES):
        counts[j] = at[j] + (n_edges > 0 and edges[at[j]] < values[j])


cdef inline void load_column(
    const real[:, :] x, Py_ssize_t first, Py_ssize_t n, Py_ssize_t feature, double* values
) noexcept nogil:
    """n values as doubles, and zeros up to the next multiple of SEARCHES."""
    cdef Py_ssize_t i
    for i in range(n):
        values[i] = x[first + i, feature]
    for i in range(n, (n + SEARCHES - 1) // SEARCHES * SEARCHES):
        values[i] = 0


def bin_rows(
    const real[:, :] x, const double[::1] edges, const Py_ssize_t[::1] edge_starts,
    bin_code[:, ::1] bins, Py_ssize_t offset,
):
    """Write the bins of row i to bins[:, offset + i]. A value on an edge is in the lower bin."""
    cdef double values[BLOCK]
    cdef Py_ssize_t counts[BLOCK]
    cdef Py_ssize_t first, n, feature, start, i
    cdef bin_code* column
    with nogil:
        for first from 0 <= first < x.shape[0] by BLOCK:
            n = min(BLOCK, x.shape[0] - first)
            for feature in range(x.shape[1]):
                load_column(x, first, n, feature, values)
                start = edge_starts[feature]
                for i from 0 <= i < n by SEARCHES:
                    count_edges_below(
                        &edges[start], edge_starts[feature + 1] - start - 1, values + i, counts + i
                    )
                column = &bins[feature, offset + first]
                for i in range(n):
                    column[i] = counts[i] + 1 if values[i] == values[i] else MISSING_BIN
