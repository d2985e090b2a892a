# Trees whose leaves fit in bytes: each is the tree's lowest leaf plus up to 255 equal steps, and a
# step is a power of two. A processor looks up a whole vector of bytes at once. Their sums are exact,
# so the potentials are those that the doubles give. _model/trees.py rounds a blend to that form.
#
# Takes from
#   base/constants: BYTE_BINS
#   base/numerics: exponent_of, nearest, power_of_two

cdef enum:
    PIECE = 16         # bytes, in one look-up's table
    HALF_TABLE = 128   # leaves
    TREES_A_SUM = 256  # whose bytes add up in 16 bits


@cython.final
cdef class ByteLeaves:
    """The trees that have that form, in the order of their steps, and the others."""

    cdef Py_ssize_t[::1] trees, other_trees
    cdef double[::1] steps        # by tree; 0 for the others
    cdef Py_ssize_t[::1] starts   # of each tree's table, in the form that add_looked_up reads
    cdef uint8_t[::1] tables
    cdef double lowest            # the sum of those trees' lowest leaves

    def __init__(self, const double[::1] leaves, const Py_ssize_t[::1] leaf_starts):
        cdef Py_ssize_t tree
        n_pieces = (np.diff(leaf_starts) + PIECE - 1) // PIECE
        self.starts = np.append(0, np.cumsum(PIECE * n_pieces)).astype(np.intp)
        self.tables = np.zeros(self.starts[len(n_pieces)] + 1, np.uint8)
        self.steps = np.zeros(len(n_pieces))
        for tree in range(self.steps.shape[0] if ORBOOST_LOOKS_UP else 0):
            self.steps[tree] = self.fill_table(
                &leaves[leaf_starts[tree]], leaf_starts[tree + 1] - leaf_starts[tree],
                &self.tables[self.starts[tree]],
            )
        order = np.argsort(self.steps, kind="stable")
        self.other_trees, self.trees = np.split(order, [len(order) - np.count_nonzero(self.steps)])

    cdef double fill_table(self, const double* leaves, Py_ssize_t n, uint8_t* table) noexcept:
        """Returns the tree's step, or 0 if its leaves do not fit in bytes."""
        cdef double low = leaves[0], high = leaves[0], step, steps
        cdef Py_ssize_t i
        for i in range(n):
            low, high = min(low, leaves[i]), max(high, leaves[i])
        if n > BYTE_BINS or not 1e-30 < high - low < 1e30:
            return 0
        step = power_of_two(exponent_of(high - low) - 7)
        for i in range(n):
            steps = (leaves[i] - low) / step
            if steps != nearest(steps):
                return 0
            table[i] = <uint8_t>steps
        for i in range(n - 1, 0, -1):
            if i % HALF_TABLE >= PIECE:
                table[i] ^= table[i - PIECE]
        self.lowest += low
        return step
