# A worker's rows, and the term that a round adds to their potentials.
#
# Takes from
#   base/constants: DRAW_RANGE
#   base/common: GradientPair
#   base/numerics: fixed_point_scale, row_draw


@cython.final
cdef class Rows:
    """One worker's rows: the training rows, then the held-out ones, each sorted by rank.

    Segment s holds the training rows of rank s, and segment n_ranks + s the held-out ones. A loss
    therefore sweeps runs of rows with constant factors, whatever the number of ranks.
    """

    cdef Py_ssize_t n, n_train, n_ranks, n_subsets
    cdef const Py_ssize_t[::1] starts
    cdef const double[::1] segment_weight  # over all the workers
    cdef double subset_weight[2]           # of the training rows, and of the held-out ones
    cdef const double[::1] weights
    cdef double* weight                    # NULL when all are 1
    cdef const uint32_t[::1] key
    # Where the rows lie in columns that several folds share: each row's place, and the runs of rows
    # that are neighbours there too. Run r starts at row run_starts[r], and no run crosses n_train.
    cdef const uint32_t[::1] sources
    cdef const uint32_t* source  # NULL when each row's place is its own number
    cdef const Py_ssize_t[::1] run_starts
    cdef double[::1] potential
    cdef int64_t[::1] neg_gradient, hessian
    cdef uint8_t[::1] in_bag
    cdef GradientPair total  # of this worker's bag
    cdef int64_t drift       # the summed absolute change in neg_gradient, if the loss measures it
    cdef bint keeps_hessians  # if not, a loss need only put the hessians into the total
    cdef uint32_t round_key
    cdef double weight_sum_scale  # the fixed-point scale for sums of training weights

    def __init__(self, starts, segment_weight, weights, keys, potential, sources=None):
        # Arrays over rows have one spare element, so that an empty worker can be addressed.
        self.starts = starts
        self.segment_weight = segment_weight
        self.n_ranks = len(segment_weight) // 2
        self.n_train = starts[self.n_ranks]
        self.n = starts[2 * self.n_ranks]
        self.subset_weight[0] = segment_weight[:self.n_ranks].sum()
        self.subset_weight[1] = segment_weight[self.n_ranks:].sum()
        self.n_subsets = 2 if self.subset_weight[1] > 0 else 1
        self.weight_sum_scale = fixed_point_scale(self.subset_weight[0])
        if weights is not None:
            self.weights = weights
            self.weight = <double*>&self.weights[0]
        self.key = keys
        breaks = []
        if sources is not None:
            self.sources = sources
            self.source = &self.sources[0]
            breaks = np.flatnonzero(sources[1:self.n] != sources[:max(self.n - 1, 0)] + 1) + 1
        self.run_starts = np.union1d(breaks, [0, self.n_train, self.n]).astype(np.intp)
        self.keeps_hessians = True
        self.potential = potential
        self.neg_gradient = np.zeros(self.n_train + 1, np.int64)
        self.hessian = np.zeros(self.n_train + 1, np.int64)
        self.in_bag = np.ones(self.n_train + 1, np.uint8)

    cdef inline Py_ssize_t source_of(self, Py_ssize_t row) noexcept nogil:
        return row if self.source == NULL else self.source[row]

    cdef const double* weights_from(self, Py_ssize_t row) noexcept nogil:
        return NULL if self.weight == NULL else self.weight + row

    cdef void sample(self, uint32_t round_key, double fraction) noexcept nogil:
        """Draw the round's bag, and silence the rows outside it."""
        self.round_key = round_key
        if fraction >= 1:
            return
        cdef uint32_t limit = <uint32_t>(fraction * DRAW_RANGE)
        cdef const uint32_t* key = &self.key[0]
        cdef uint8_t* in_bag = &self.in_bag[0]
        cdef int64_t* neg_gradient = &self.neg_gradient[0]
        cdef int64_t* hessian = &self.hessian[0]
        cdef int64_t total_neg_gradient = 0, total_hessian = 0
        cdef Py_ssize_t i, n = self.n_train
        for i in range(n):
            in_bag[i] = row_draw(key[i], round_key) < limit
        for i in range(n):
            neg_gradient[i] &= -<int64_t>in_bag[i]
            hessian[i] &= -<int64_t>in_bag[i]
            total_neg_gradient += neg_gradient[i]
            total_hessian += hessian[i]
        self.total = GradientPair(total_neg_gradient, total_hessian)


cdef struct Term:
    # What a round adds to each row's potential: by_leaf[leaf[row]], or else by_row[row].
    const uint16_t* leaf
    const double* by_leaf
    Py_ssize_t n_leaves
    const double* by_row
    double magnitude  # no row moves further
