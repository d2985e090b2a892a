# Lets the search for a stump pass over features that cannot win, and still find the same stump.
#
# A stump's output is +-1, so between two rounds its edge changes by at most the drift: the sum over
# the rows of the absolute change in the negative gradient. Now and then a round searches every
# feature and becomes the reference. Later rounds skip those whose best edge then, plus the drift
# since, is under an edge that they have found.
#
# Takes from
#   base/constants: MISSING_BIN
#   base/allreduce: Communicator
#   base/rows: Rows

cdef enum:
    BOUNDED_FEATURES = 8   # with fewer, measuring the drift costs more than it saves
    BOUNDED_ROWS = 30000   # with fewer, a feature of noise is seldom far behind the best

cdef int64_t UNBOUNDED = 1LL << 60


@cython.final
cdef class EdgeBounds:
    """For each feature, a bound on the absolute edge of any stump on it."""

    cdef Rows rows
    cdef Communicator comm
    cdef int64_t[::1] neg_gradient, edges  # in the reference round
    cdef int64_t drift

    def __init__(self, Rows rows not None, Communicator comm not None, Py_ssize_t n_features):
        self.rows, self.comm = rows, comm
        self.neg_gradient = np.zeros(rows.n_train + 1, np.int64)
        self.edges = np.full(n_features, UNBOUNDED, np.int64)

    cdef int measure_drift(self) except -1 nogil:
        cdef const int64_t* now = &self.rows.neg_gradient[0]
        cdef const int64_t* then = &self.neg_gradient[0]
        cdef int64_t drift = 0
        cdef Py_ssize_t i
        for i in range(self.rows.n_train):
            drift += max(now[i] - then[i], then[i] - now[i])
        self.drift = drift
        return self.comm.allreduce_sum(&self.drift, 1)

    cdef int64_t of(self, Py_ssize_t feature) noexcept nogil:
        return self.edges[feature] + self.drift

    cdef void begin_reference(self) noexcept nogil:
        """Make this round the reference. Every feature must then be noted."""
        memcpy(&self.neg_gradient[0], &self.rows.neg_gradient[0], self.rows.n_train * sizeof(int64_t))

    cdef void note(
        self, Py_ssize_t feature, const int64_t* histogram, Py_ssize_t n_bins, bint categorical
    ) noexcept nogil:
        """Over all stumps, also those that a constraint rules out or that this round has no use for."""
        cdef int64_t total = 0, lowest = 0, highest = 0, value
        cdef Py_ssize_t bin
        if categorical:
            for bin in range(1, n_bins):
                lowest += min(histogram[bin], 0)
                highest += max(histogram[bin], 0)
            total = lowest + highest
        else:
            for bin in range(1, n_bins):
                total += histogram[bin]
                lowest, highest = min(lowest, total), max(highest, total)
        value = histogram[MISSING_BIN]
        self.edges[feature] = max(total - 2 * lowest, 2 * highest - total) + max(value, -value)
