# Trees, for prediction. A tile of rows is binned once by the trees' own cuts. Each split is then one
# pass over a column of bytes, with no branch, which the compiler turns into vector operations.
#
# Takes from
#   base/constants: BYTE_BINS, BY_CATEGORY, MASK_BYTES
#   base/common: bits_of, find_in_set, in_mask
#   base/numerics: ROUNDER
#   learners/binning: SortedCuts

cdef enum:
    TILE = 256     # rows
    VECTOR = 32    # bytes; passes run over a multiple of this many rows
    FEW_ROWS = 12  # up to so many walk down each tree instead
    TREES_AT_ONCE = 4


cdef struct Test:
    # A split in terms of a feature's own values.
    double cut
    int32_t slot   # the feature's place in the tile
    int32_t rule
    int32_t mask   # which one, under BY_CATEGORY
    int32_t left   # in a free tree: the next test, or ~leaf
    int32_t right


TEST = np.dtype([
    ("cut", np.float64), ("slot", np.int32), ("rule", np.int32), ("mask", np.int32),
    ("left", np.int32), ("right", np.int32),
], align=True)


cdef inline Py_ssize_t category_bin(double code) noexcept nogil:
    # Adding the rounder leaves a small whole number in the low bits. Any value gives some bin.
    return (bits_of(code + (ROUNDER + 1.0)) & (BYTE_BINS - 1)) & -<int64_t>(code == code)


cdef inline bint passes(const Test* test, const uint8_t* masks, double x) noexcept nogil:
    """Whether a value goes right."""
    if test.rule == BY_CATEGORY:
        return in_mask(masks + MASK_BYTES * <Py_ssize_t>test.mask, category_bin(x))
    return (x > test.cut) | ((x != x) & test.rule)


cdef struct ByteTest:
    # A split in terms of a column of bytes. A row goes right if its bin - wrap >= first_right.
    int32_t column
    int32_t mask  # -1 unless it is by category
    uint16_t first_leaf, first_right_leaf  # in a free tree, counting leaves from the left
    uint8_t wrap, first_right


BYTE_TEST = np.dtype([
    ("column", np.int32), ("mask", np.int32), ("first_leaf", np.uint16),
    ("first_right_leaf", np.uint16), ("wrap", np.uint8), ("first_right", np.uint8),
], align=True)

ctypedef fused leaf_number:
    uint8_t
    uint16_t


cdef inline void find_leaves(
    const ByteTest* tests, Py_ssize_t n_tests, bint symmetric, const uint8_t* bins,
    const uint8_t* masks, leaf_number* found, Py_ssize_t n,
) noexcept nogil:
    """In a free tree, each row holds the leftmost leaf that it can still reach."""
    cdef leaf_number leaf[TILE]
    cdef uint8_t sides[TILE]
    cdef const uint8_t* column
    cdef leaf_number first_leaf, step
    cdef int8_t offset, last_left
    cdef Py_ssize_t t, i
    memset(leaf, 0, n * sizeof(leaf_number))
    for t in range(n_tests):
        column = bins + tests[t].column * <Py_ssize_t>TILE
        if tests[t].mask >= 0:
            find_in_set(column, masks + MASK_BYTES * <Py_ssize_t>tests[t].mask, sides, n)
            column = sides
        # Processors compare signed bytes, so both sides are moved by 128.
        offset, last_left = 128 - tests[t].wrap, tests[t].first_right - 129
        if symmetric:
            for i in range(n):
                leaf[i] = 2 * leaf[i] + (<int8_t>(column[i] + offset) > last_left)
        else:
            first_leaf = tests[t].first_leaf
            step = tests[t].first_right_leaf - first_leaf
            for i in range(n):
                leaf[i] += step if (
                    (<int8_t>(column[i] + offset) > last_left) & (leaf[i] == first_leaf)
                ) else <leaf_number>0
    memcpy(found, leaf, n * sizeof(leaf_number))


@cython.final
cdef class Forest:
    """Terms lie on a grid, so the order in which these trees are added does not change a bit."""

    cdef const Test[::1] tests
    cdef const uint8_t[::1] masks, symmetric
    cdef const Py_ssize_t[::1] test_starts, leaf_starts
    cdef const double[::1] leaves
    cdef double[::1] leaves_from_left
    cdef ByteTest[::1] byte_tests
    cdef const int64_t[::1] column_slots  # where in the tile each column of bytes comes from
    cdef Py_ssize_t n_cut_columns         # the rest hold categories
    cdef SortedCuts cuts

    def __init__(self, trees, byte_tests, column_slots, cuts, cut_starts):
        (
            self.tests, self.masks, self.symmetric, self.test_starts, self.leaf_starts, self.leaves
        ) = trees
        self.byte_tests, self.column_slots = byte_tests, column_slots
        self.cuts, self.n_cut_columns = SortedCuts(cuts, cut_starts, 0), len(cut_starts) - 1
        self.leaves_from_left = np.array(self.leaves)
        cdef Py_ssize_t tree
        for tree in range(self.symmetric.shape[0]):
            if not self.symmetric[tree] and self.test_starts[tree + 1] > self.test_starts[tree]:
                self.number_leaves(tree, 0, 0)

    cdef Py_ssize_t number_leaves(self, Py_ssize_t tree, Py_ssize_t at, Py_ssize_t first) noexcept:
        """`at` is a test or ~leaf, whose leaves count from `first`. Returns the next number."""
        cdef Py_ssize_t start = self.leaf_starts[tree], test = self.test_starts[tree] + at, middle
        if at < 0:
            self.leaves_from_left[start + first] = self.leaves[start + ~at]
            return first + 1
        middle = self.number_leaves(tree, self.tests[test].left, first)
        self.byte_tests[test].first_leaf, self.byte_tests[test].first_right_leaf = first, middle
        return self.number_leaves(tree, self.tests[test].right, middle)

    cdef double walk(self, const double* x, Py_ssize_t stride) noexcept nogil:
        """One row's sum."""
        cdef const uint8_t* masks = &self.masks[0]
        cdef const Test* tests
        cdef double total = 0
        cdef Py_ssize_t tree, n_tests, level, at
        for tree in range(self.symmetric.shape[0]):
            tests, at = &self.tests[self.test_starts[tree]], 0
            n_tests = self.test_starts[tree + 1] - self.test_starts[tree]
            if self.symmetric[tree]:
                for level in range(n_tests):
                    at = 2 * at + passes(tests + level, masks, x[tests[level].slot * stride])
            elif n_tests > 0:
                while at >= 0:
                    at = (&tests[at].left)[passes(tests + at, masks, x[tests[at].slot * stride])]
                at = ~at
            total += self.leaves[self.leaf_starts[tree] + at]
        return total

    cdef void bin_tile(
        self, const double* tile, Py_ssize_t stride, uint8_t* bins, Py_ssize_t n
    ) noexcept nogil:
        cdef int32_t found[TILE]
        cdef const double* values
        cdef Py_ssize_t j, i
        for j in range(self.column_slots.shape[0]):
            values = tile + self.column_slots[j] * stride
            if j < self.n_cut_columns:
                self.cuts.find_bins(j, values, n, found)
            else:
                for i in range(n):
                    found[i] = category_bin(values[i])
            for i in range(n):
                bins[j * TILE + i] = found[i]

    cdef void add(
        self, const double* tile, Py_ssize_t stride, uint8_t* bins, double* potential, Py_ssize_t n
    ) noexcept nogil:
        """`bins` is room for TILE bytes a column."""
        cdef uint8_t few_leaves[TREES_AT_ONCE][TILE]
        cdef uint16_t many_leaves[TILE]
        cdef const double* values[TREES_AT_ONCE]
        cdef const ByteTest* tests
        cdef Py_ssize_t padded = (n + VECTOR - 1) // VECTOR * VECTOR, waiting = 0, tree, n_tests, i
        if n <= FEW_ROWS:
            for i in range(n):
                potential[i] += self.walk(tile + i, stride)
            return
        self.bin_tile(tile, stride, bins, n)
        for tree in range(self.symmetric.shape[0]):
            tests = &self.byte_tests[self.test_starts[tree]]
            n_tests = self.test_starts[tree + 1] - self.test_starts[tree]
            values[waiting] = &self.leaves_from_left[self.leaf_starts[tree]]
            if self.leaf_starts[tree + 1] - self.leaf_starts[tree] > BYTE_BINS:
                find_leaves[uint16_t](
                    tests, n_tests, self.symmetric[tree], bins, &self.masks[0], many_leaves, padded
                )
                for i in range(n):
                    potential[i] += values[waiting][many_leaves[i]]
                continue
            find_leaves[uint8_t](
                tests, n_tests, self.symmetric[tree], bins, &self.masks[0], few_leaves[waiting],
                padded,
            )
            waiting += 1
            if waiting == TREES_AT_ONCE:
                waiting = 0
                for i in range(n):
                    potential[i] += (
                        (values[0][few_leaves[0][i]] + values[1][few_leaves[1][i]])
                        + (values[2][few_leaves[2][i]] + values[3][few_leaves[3][i]])
                    )
        for tree in range(waiting):
            for i in range(n):
                potential[i] += values[tree][few_leaves[tree][i]]
