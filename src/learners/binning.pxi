# From values to bins, by searching among sorted cuts.
#
# Takes from
#   base/constants: BLOCK, MISSING_BIN
#   base/common: bin_code, real
#   base/numerics: clip, exponent_of


cdef struct CutList:
    # Equal cells divide the range of the finite cuts, and each knows how many cuts lie before it.
    Py_ssize_t start, n_cells
    Py_ssize_t first_step  # of a binary search through the most cuts that one cell holds
    double lowest, cells_a_unit


CUT_LIST = np.dtype(
    [(name, np.intp) for name in ("start", "n_cells", "first_step")]
    + [("lowest", np.float64), ("cells_a_unit", np.float64)]
)


cdef inline int32_t cell_of(CutList cuts, double value) noexcept nogil:
    """It never falls as the value rises, which is all that the search relies on."""
    return <int32_t>clip((value - cuts.lowest) * cuts.cells_a_unit, 0, cuts.n_cells - 1)


@cython.final
cdef class SortedCuts:
    """Several sorted lists. A table says where to start in each, which shortens the search."""

    cdef CutList[::1] lists
    cdef double[::1] cuts  # each list is followed by as many infinities, for a search to run into
    cdef int32_t[::1] cuts_before

    def __init__(self, const double[::1] cuts, const Py_ssize_t[::1] starts, Py_ssize_t padding):
        # List j is cuts[starts[j]:starts[j + 1] - padding].
        cdef Py_ssize_t j, room = 0
        self.lists = np.zeros(starts.shape[0], CUT_LIST)
        self.cuts = np.full(2 * cuts.shape[0] + starts.shape[0], np.inf)
        self.cuts_before = np.zeros(self.cuts.shape[0], np.int32)
        for j in range(starts.shape[0] - 1):
            self.lay_out(j, cuts[starts[j]:starts[j + 1] - padding], room)
            room += self.lists[j].n_cells

    cdef void lay_out(self, Py_ssize_t j, const double[::1] cuts, Py_ssize_t start) noexcept:
        cdef double lowest = INFINITY, highest = -INFINITY
        cdef Py_ssize_t n = cuts.shape[0], i, before = 0, most = 0
        cdef CutList listed = CutList(start, 2 * n + 1, 0, 0.0, 0.0)
        for i in range(n):
            self.cuts[start + i] = cuts[i]
            if fabs(cuts[i]) < INFINITY:
                lowest, highest = min(lowest, cuts[i]), max(highest, cuts[i])
        if lowest < highest:
            listed.lowest, listed.cells_a_unit = lowest, min(2 * n / (highest - lowest), 1e300)
        for i in range(n):
            self.cuts_before[start + cell_of(listed, cuts[i])] += 1
        for i in range(start, start + listed.n_cells):
            most = max(most, self.cuts_before[i])
            before, self.cuts_before[i] = before + self.cuts_before[i], before
        listed.first_step = 1LL << exponent_of(most) if most else 0
        self.lists[j] = listed

    cdef void find_bins(
        self, Py_ssize_t j, const double* values, Py_ssize_t n, int32_t* bins
    ) noexcept nogil:
        """One more than the number of cuts below each value. No step waits for the one before."""
        cdef CutList listed = self.lists[j]
        cdef const double* cuts = &self.cuts[listed.start]
        cdef const int32_t* cuts_before = &self.cuts_before[listed.start]
        cdef int32_t step = listed.first_step
        cdef Py_ssize_t i
        for i in range(n):
            bins[i] = cell_of(listed, values[i])
        for i in range(n):
            bins[i] = cuts_before[bins[i]]
        while step:
            for i in range(n):
                bins[i] += step & -<int32_t>(cuts[<Py_ssize_t>bins[i] + step - 1] < values[i])
            step >>= 1
        for i in range(n):
            bins[i] = bins[i] + 1 if values[i] == values[i] else MISSING_BIN


cdef inline void load_column(
    const real[:, :] x, Py_ssize_t first, Py_ssize_t n, Py_ssize_t feature, double* values
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        values[i] = x[first + i, feature]


def bin_rows(const real[:, :] x, SortedCuts cuts not None, bin_code[:, ::1] bins):
    """Write the bins of row i to bins[:, i]. A value on a cut is in the lower bin."""
    cdef double values[BLOCK]
    cdef int32_t block_bins[BLOCK]
    cdef Py_ssize_t first, n, feature, i
    cdef bin_code* column
    with nogil:
        for first from 0 <= first < x.shape[0] by BLOCK:
            n = min(BLOCK, x.shape[0] - first)
            for feature in range(x.shape[1]):
                load_column(x, first, n, feature, values)
                cuts.find_bins(feature, values, n, block_bins)
                column = &bins[feature, first]
                for i in range(n):
                    column[i] = block_bins[i]
