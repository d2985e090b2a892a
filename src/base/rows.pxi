@cython.final
cdef class Rows:
    """One member's rows: the training rows, then the held-out ones, each sorted by rank.

    Segment s holds the training rows of rank s, and segment n_ranks + s the held-out ones. A loss
    therefore sweeps runs of rows with constant factors, whatever the number of ranks.
    """

    cdef Py_ssize_t n, n_train, n_ranks, n_parts
    cdef const Py_ssize_t[::1] starts
    cdef const double[::1] segment_weight  # over the whole team
    cdef double part_weight[2]
    cdef const double[::1] weights
    cdef double* weight                    # NULL when all are 1
    cdef const uint32_t[::1] key
    cdef double[::1] potential
    cdef int64_t[::1] pull, curve
    cdef uint8_t[::1] in_bag
    cdef Pair total        # of this member's bag
    cdef bint keeps_curve  # if not, a loss need only put the curvature into the total
    cdef uint32_t round_key

    def __init__(self, starts, segment_weight, weights, keys, potential):
        # Arrays over rows have one spare element, so that an empty member can be addressed.
        self.starts = starts
        self.segment_weight = segment_weight
        self.n_ranks = len(segment_weight) // 2
        self.n_train = starts[self.n_ranks]
        self.n = starts[2 * self.n_ranks]
        self.part_weight[0] = segment_weight[:self.n_ranks].sum()
        self.part_weight[1] = segment_weight[self.n_ranks:].sum()
        self.n_parts = 2 if self.part_weight[1] > 0 else 1
        if weights is not None:
            self.weights = weights
            self.weight = <double*>&self.weights[0]
        self.key = keys
        self.keeps_curve = True
        self.potential = potential
        self.pull = np.zeros(self.n_train + 1, np.int64)
        self.curve = np.zeros(self.n_train + 1, np.int64)
        self.in_bag = np.ones(self.n_train + 1, np.uint8)

    cdef const double* weights_from(self, Py_ssize_t row) noexcept nogil:
        return NULL if self.weight == NULL else self.weight + row

    cdef void sample(self, uint32_t round_key, double fraction) noexcept nogil:
        """Draw the round's bag, and silence the rows outside it."""
        self.round_key = round_key
        if fraction >= 1:
            return
        cdef uint32_t limit = <uint32_t>(fraction * 4294967296.0)
        cdef const uint32_t* key = &self.key[0]
        cdef uint8_t* in_bag = &self.in_bag[0]
        cdef int64_t* pull = &self.pull[0]
        cdef int64_t* curve = &self.curve[0]
        cdef int64_t total_pull = 0, total_curve = 0
        cdef Py_ssize_t i, n = self.n_train
        for i in range(n):
            in_bag[i] = row_draw(key[i], round_key) < limit
        for i in range(n):
            pull[i] &= -<int64_t>in_bag[i]
            curve[i] &= -<int64_t>in_bag[i]
            total_pull += pull[i]
            total_curve += curve[i]
        self.total = Pair(total_pull, total_curve)

    cdef double weight_scale(self) noexcept nogil:
        """The fixed-point scale for sums of weights."""
        return power_of_two(49 - exponent_of(self.part_weight[0]))


cdef struct Term:
    # What a round adds to each row's potential: by_leaf[leaf[row]], or else by_row[row].
    const uint16_t* leaf
    const double* by_leaf
    Py_ssize_t n_leaves
    const double* by_row
    double magnitude  # no row moves further
