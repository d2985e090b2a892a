# Prediction works on blocks of rows, copied feature by feature into a tile of doubles. The arrays
# have been checked by the time they get here.
#
# Takes from
#   base/constants: BYTE_BINS, BY_CATEGORY, MASK_BYTES, MISSING_LEFT, MISSING_RIGHT
#   base/common: bits_of, in_mask
#   base/numerics: ROUNDER, on_grid
#   learners/binning: SEARCHES, SortedCuts, load_column
#   learners/linear: Input, evaluate_term, standardise

cdef enum:
    SMALL_TILE = 128  # stays in the first-level cache
    TILE = 1024       # for free trees, whose tests are too many to fetch again every few rows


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


cdef inline void add_side(
    const Test* test, const uint8_t* masks, const double* x, int64_t* leaf, Py_ssize_t n
) noexcept nogil:
    cdef double cut = test.cut
    cdef Py_ssize_t i
    if test.rule == MISSING_LEFT:
        for i in range(n):
            leaf[i] = 2 * leaf[i] + (1 if x[i] > cut else 0)
    elif test.rule == MISSING_RIGHT:
        for i in range(n):
            leaf[i] = 2 * leaf[i] + (0 if x[i] <= cut else 1)
    else:
        for i in range(n):
            leaf[i] = 2 * leaf[i] + passes(test, masks, x[i])


@cython.final
cdef class Predictor:
    """Adds up an ensemble's terms for rows of raw feature values."""

    cdef const int64_t[::1] features  # the one in each slot of the tile
    cdef const Test[::1] tests
    cdef const uint8_t[::1] masks, symmetric
    cdef const Py_ssize_t[::1] test_starts, leaf_starts
    cdef const double[::1] leaves
    cdef bint has_categories
    cdef Py_ssize_t tile_rows
    # Folded stumps: a slot's table holds the value when missing, then one for each gap in its cuts.
    cdef const int64_t[::1] table_slots
    cdef const Py_ssize_t[::1] table_starts
    cdef SortedCuts table_cuts
    cdef const double[::1] table_values
    cdef const Input[::1] inputs  # their `feature` is a slot
    cdef const double[:, ::1] directions
    cdef const double[::1] term_weights, slopes

    def __init__(self, features, trees, tables, linear):
        self.features = features
        (
            self.tests, self.masks, self.symmetric, self.test_starts, self.leaf_starts, self.leaves
        ) = trees
        self.tile_rows = SMALL_TILE if np.all(self.symmetric) else TILE
        self.has_categories = self.masks.shape[0] > MASK_BYTES
        self.table_slots, self.table_starts, cuts, self.table_values = tables
        self.table_cuts = SortedCuts(cuts, self.table_starts, 2)
        self.inputs, self.directions, self.term_weights, self.slopes = linear

    def __call__(self, x, double[::1] potential, bint is_compact):
        # x is a float32 or float64 matrix. If it is compact, it has only the features in use.
        cdef const float[:, :] single
        cdef const double[:, :] full
        cdef bint is_single = x.itemsize == 4
        cdef Py_ssize_t n_rows = potential.shape[0], first, n, slot, column, i
        cdef Py_ssize_t stride = (min(n_rows, self.tile_rows) // SEARCHES + 1) * SEARCHES
        if is_single:
            single = x
        else:
            full = x
        cdef bytearray scratch = bytearray(
            stride * (8 * self.features.shape[0] + 4 * self.inputs.shape[0]) + 8
        )
        cdef double* tile = <double*><char*>scratch
        cdef float* z = <float*>(tile + stride * self.features.shape[0])
        with nogil:
            for first from 0 <= first < n_rows by self.tile_rows:
                n = min(self.tile_rows, n_rows - first)
                for slot in range(self.features.shape[0]):
                    column = slot if is_compact else self.features[slot]
                    if is_single:
                        load_column(single, first, n, column, tile + slot * stride)
                    else:
                        load_column(full, first, n, column, tile + slot * stride)
                for i in range(n):
                    potential[first + i] = 0
                self.add_tables(tile, stride, &potential[first], n)
                self.add_trees(tile, stride, &potential[first], n)
                self.add_linear_terms(tile, z, stride, &potential[first], n)

    cdef void add_tables(
        self, const double* tile, Py_ssize_t stride, double* potential, Py_ssize_t n
    ) noexcept nogil:
        cdef Py_ssize_t bins[TILE]
        cdef Py_ssize_t table, i
        for table in range(self.table_slots.shape[0]):
            self.table_cuts.find_bins(table, tile + self.table_slots[table] * stride, n, bins)
            for i in range(n):
                potential[i] += self.table_values[self.table_starts[table] + bins[i]]

    cdef void add_trees(
        self, const double* tile, Py_ssize_t stride, double* potential, Py_ssize_t n
    ) noexcept nogil:
        cdef int64_t leaf[TILE]
        cdef const uint8_t* masks = &self.masks[0]
        cdef const Test* tests
        cdef const double* leaves
        cdef Py_ssize_t tree, n_tests, level, i
        for tree in range(self.symmetric.shape[0]):
            tests, leaves = &self.tests[self.test_starts[tree]], &self.leaves[self.leaf_starts[tree]]
            n_tests = self.test_starts[tree + 1] - self.test_starts[tree]
            if n == 1 and self.symmetric[tree]:
                i = 0
                for level in range(n_tests):
                    i = 2 * i + passes(tests + level, masks, tile[tests[level].slot * stride])
                potential[0] += leaves[i]
                continue
            memset(leaf, 0, n * sizeof(int64_t))
            if self.symmetric[tree]:
                for level in range(n_tests):
                    add_side(tests + level, masks, tile + tests[level].slot * stride, leaf, n)
            elif n_tests > 0:
                self.walk(tests, tile, stride, leaf, n)
            for i in range(n):
                potential[i] += leaves[leaf[i]]

    cdef void walk(
        self, const Test* tests, const double* tile, Py_ssize_t stride, int64_t* leaf, Py_ssize_t n
    ) noexcept nogil:
        """All rows go down a level together, and those that reach a leaf drop off the list."""
        cdef const uint8_t* masks = &self.masks[0]
        cdef int32_t walking[TILE]
        cdef int32_t at[TILE]
        cdef const Test* test
        cdef Py_ssize_t n_left, j
        cdef int32_t side, row, child
        cdef double x
        for j in range(n):
            walking[j], at[j] = j, 0
        while n > 0:
            for j in range(n):
                test = tests + at[j]
                x = tile[test.slot * stride + walking[j]]
                side = (x > test.cut) | ((x != x) & test.rule)
                if self.has_categories:  # both answers, because the rule cannot be foreseen
                    side ^= (test.rule >> 1) & (
                        side ^ in_mask(masks + MASK_BYTES * <Py_ssize_t>test.mask, category_bin(x))
                    )
                at[j] = (&test.left)[side]
            n_left = 0
            for j in range(n):
                row, child = walking[j], at[j]
                leaf[row] = ~child
                walking[n_left], at[n_left] = row, child
                n_left += child >= 0
            n = n_left

    cdef void add_linear_terms(
        self, const double* tile, float* z, Py_ssize_t stride, double* potential, Py_ssize_t n
    ) noexcept nogil:
        cdef double h[TILE]
        cdef Py_ssize_t n_inputs = self.inputs.shape[0], term, j, i
        cdef double weight
        for j in range(n_inputs):
            standardise(&self.inputs[j], tile + self.inputs[j].feature * stride, z + j * stride, n)
        for term in range(self.term_weights.shape[0]):
            evaluate_term(&self.directions[term, 0], self.slopes[term], z, stride, n_inputs, h, n)
            weight = self.term_weights[term]
            for i in range(n):
                potential[i] += on_grid(weight * h[i])
