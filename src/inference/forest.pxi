# Trees, for prediction. A tile of rows is binned once by the trees' own cuts, and each distinct split
# gives the set of rows that it sends right, a bit for each. A tree is then a few operations on those
# sets for each of its splits, however many rows reach it.
#
# In a free tree the leaves are numbered from the left, and G[i] is the set of rows whose leaf is i or
# more. A split whose leaves run from `low` to `high`, with those from `middle` on its right, gives
#     G[middle] = G[high] | (G[low] & its set).
# Bit b of a row's leaf flips at each multiple of 2**b, so it is the exclusive or of those G.
#
# A large model outgrows the cache, so each tree is read once for a batch of up to four tiles.
#
# Takes from
#   base/constants: BYTE_BINS, BY_CATEGORY, MASK_BYTES
#   base/common: add_looked_up, bits_of, find_in_set, flip_at_multiples, in_mask, number_rows,
#     prefetch, rows_from_bin, split_rows
#   base/numerics: ROUNDER
#   learners/binning: SortedCuts
#   inference/byte_leaves: ByteLeaves, PIECE, TREES_A_SUM

cdef enum:
    TILE = 256      # rows
    SET = 32        # bytes, in a set of them
    BATCH = 1024    # rows
    WIDE_SET = 128  # bytes, in a set of them
    FEW_ROWS = 12   # up to so many walk down each tree instead
    TREES_AT_ONCE = 4
    LINE = 64       # bytes, in a line of the cache
    LEAVES_A_LINE = 8


cdef struct TileSet:
    uint8_t bits[SET]


cdef struct BatchSet:
    uint8_t bits[WIDE_SET]


ctypedef fused row_set:
    TileSet
    BatchSet


cdef inline Py_ssize_t next_batch(Py_ssize_t rows_left) noexcept nogil:
    """How many rows to take. A batch that would be half empty costs more than its tiles."""
    return min(rows_left, BATCH if rows_left > BATCH // 2 else TILE)


cdef inline Py_ssize_t set_bytes(Py_ssize_t batch_rows) noexcept nogil:
    return sizeof(BatchSet) if batch_rows > TILE else sizeof(TileSet)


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
    uint8_t wrap, first_right


BYTE_TEST = np.dtype([
    ("column", np.int32), ("mask", np.int32), ("wrap", np.uint8), ("first_right", np.uint8),
], align=True)


cdef packed struct Fork:
    # A split of a tree. The rest serve only a free one.
    uint32_t test  # its ByteTest
    uint16_t low, middle, high


FORK = np.dtype([("test", np.uint32)] + [(n, np.uint16) for n in ("low", "middle", "high")])


@cython.final
cdef class Forest:
    """Terms lie on a grid, so the order in which these trees are added does not change a bit."""

    cdef const Test[::1] tests
    cdef const uint8_t[::1] masks, symmetric
    cdef const Py_ssize_t[::1] test_starts, leaf_starts
    cdef const double[::1] leaves
    cdef double[::1] leaves_from_left
    cdef ByteLeaves byte_leaves
    cdef const ByteTest[::1] byte_tests  # in order of column
    cdef Fork[::1] forks  # a free tree's are in order of depth, so that few wait for the one before
    cdef Py_ssize_t n_sets  # one for each byte test, and then room for G
    cdef const int64_t[::1] column_slots  # where in the tile each column of bytes comes from
    cdef Py_ssize_t n_cut_columns         # the rest hold categories
    cdef SortedCuts cuts

    def __init__(self, trees, byte_tests, places, column_slots, cuts, cut_starts):
        # `places` has each split's place among the byte tests.
        (
            self.tests, self.masks, self.symmetric, self.test_starts, self.leaf_starts, self.leaves
        ) = trees
        self.byte_tests, self.column_slots = byte_tests, column_slots
        self.cuts, self.n_cut_columns = SortedCuts(cuts, cut_starts, 0), len(cut_starts) - 1
        self.leaves_from_left = np.array(self.leaves)
        forks = np.zeros(len(places) + 1, FORK)
        forks["test"][:len(places)] = places
        self.forks = forks
        cdef int64_t[::1] keys = np.arange(len(forks), dtype=np.int64)
        cdef Py_ssize_t tree
        for tree in range(self.symmetric.shape[0]):
            if not self.symmetric[tree] and self.test_starts[tree + 1] > self.test_starts[tree]:
                self.number_leaves(tree, 0, 0, 0, &keys[0])
        self.forks = forks[np.argsort(keys, kind="stable")]
        self.byte_leaves = ByteLeaves(self.leaves_from_left, self.leaf_starts)
        free_splits = np.diff(self.test_starts)[np.equal(self.symmetric, 0)]
        self.n_sets = len(byte_tests) + int(free_splits.max(initial=0)) + 2

    cdef Py_ssize_t scratch_bytes(self, Py_ssize_t batch_rows) noexcept:
        return LINE + self.n_sets * set_bytes(batch_rows) if batch_rows > FEW_ROWS else 0

    cdef Py_ssize_t number_leaves(
        self, Py_ssize_t tree, Py_ssize_t at, Py_ssize_t first, Py_ssize_t depth, int64_t* keys
    ) noexcept:
        """`at` is a test or ~leaf, whose leaves count from `first`. Returns the next number."""
        cdef Py_ssize_t start = self.leaf_starts[tree], test = self.test_starts[tree] + at
        if at < 0:
            self.leaves_from_left[start + first] = self.leaves[start + ~at]
            return first + 1
        cdef Fork* fork = &self.forks[test]
        keys[test], fork.low = self.test_starts[tree] + depth, first
        fork.middle = self.number_leaves(tree, self.tests[test].left, first, depth + 1, keys)
        fork.high = self.number_leaves(tree, self.tests[test].right, fork.middle, depth + 1, keys)
        return fork.high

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

    cdef void bin_column(
        self, Py_ssize_t column, const double* values, Py_ssize_t n, uint8_t* bins
    ) noexcept nogil:
        cdef int32_t wide_bins[TILE]
        cdef Py_ssize_t i
        if column < self.n_cut_columns:
            self.cuts.find_bins(column, values, n, wide_bins)
        else:
            for i in range(n):
                wide_bins[i] = category_bin(values[i])
        for i in range(n):
            bins[i] = wide_bins[i]

    cdef void find_sets(
        self, const double* tile, Py_ssize_t stride, Py_ssize_t n, uint8_t* sets, Py_ssize_t width
    ) noexcept nogil:
        """The rows of a tile that each distinct split sends right, in sets `width` bytes apart."""
        cdef uint8_t bins[TILE]
        cdef uint8_t sides[TILE]
        cdef ByteTest test
        cdef Py_ssize_t binned = -1, t
        memset(bins, 0, TILE)
        for t in range(self.byte_tests.shape[0]):
            test = self.byte_tests[t]
            if test.column != binned:
                binned = test.column
                self.bin_column(binned, tile + self.column_slots[binned] * stride, n, bins)
            if test.mask >= 0:
                find_in_set(bins, &self.masks[MASK_BYTES * <Py_ssize_t>test.mask], sides, TILE)
                rows_from_bin(sides, test.wrap, test.first_right, sets + t * width)
            else:
                rows_from_bin(bins, test.wrap, test.first_right, sets + t * width)

    cdef void find_leaves(
        self, Py_ssize_t tree, row_set* sets, Py_ssize_t n_rows, uint8_t* low_bytes,
        uint8_t* high_bytes,
    ) noexcept nogil:
        """Each row's leaf. G comes after the tests' sets, and starts with the set of all the rows."""
        cdef const Fork* forks = &self.forks[self.test_starts[tree]]
        cdef Py_ssize_t n = self.test_starts[tree + 1] - self.test_starts[tree], t, bit, first
        cdef Py_ssize_t n_leaves = self.leaf_starts[tree + 1] - self.leaf_starts[tree]
        cdef int n_bits = 16 if n_leaves > BYTE_BINS else 8
        cdef row_set* beyond = sets + self.byte_tests.shape[0]
        cdef row_set flips[16]
        cdef const uint8_t* by_bit[16]
        if self.symmetric[tree]:
            memset(flips, 0, sizeof(row_set))
            for bit in range(n_bits):
                by_bit[bit] = <uint8_t*>(sets + forks[n - 1 - bit].test if bit < n else &flips[0])
        else:
            memset(beyond + n_leaves, 0, sizeof(row_set))
            for t in range(n):
                split_rows(
                    beyond[forks[t].low].bits, beyond[forks[t].high].bits, sets[forks[t].test].bits,
                    beyond[forks[t].middle].bits, sizeof(row_set),
                )
            flip_at_multiples(<uint8_t*>beyond, n_leaves, n_bits, <uint8_t*>flips, sizeof(row_set))
            for bit in range(n_bits):
                by_bit[bit] = flips[bit].bits
        for first from 0 <= first < n_rows by TILE:
            number_rows(by_bit, first // 8, low_bytes + first)
            if n_bits > 8:
                number_rows(by_bit + 8, first // 8, high_bytes + first)

    cdef inline void fetch_leaves(self, Py_ssize_t tree) noexcept nogil:
        """The processor cannot foresee a tree's look-ups."""
        cdef Py_ssize_t leaf
        for leaf from self.leaf_starts[tree] <= leaf < self.leaf_starts[tree + 1] by LEAVES_A_LINE:
            prefetch(&self.leaves_from_left[leaf])

    cdef void find_batch_leaves(
        self, Py_ssize_t tree, uint8_t* sets, Py_ssize_t n, uint8_t* low_bytes, uint8_t* high_bytes
    ) noexcept nogil:
        if n > TILE:
            self.find_leaves(tree, <BatchSet*>sets, n, low_bytes, high_bytes)
        else:
            self.find_leaves(tree, <TileSet*>sets, n, low_bytes, high_bytes)

    cdef void add_byte_trees(self, uint8_t* sets, double* potential, Py_ssize_t n) noexcept nogil:
        """Trees that have one step are added up as whole numbers."""
        cdef uint8_t leaves[BATCH]
        cdef uint16_t sums[2][BATCH >> 1]  # of the even rows, and of the odd ones
        cdef Py_ssize_t n_trees = self.byte_leaves.trees.shape[0], done = 0, first, tree, i
        cdef Py_ssize_t start, stop
        cdef double step
        while done < n_trees:
            first, step = done, self.byte_leaves.steps[self.byte_leaves.trees[done]]
            memset(sums, 0, sizeof(sums))
            while done < min(n_trees, first + TREES_A_SUM):
                tree = self.byte_leaves.trees[done]
                if self.byte_leaves.steps[tree] != step:
                    break
                start, stop = self.byte_leaves.starts[tree], self.byte_leaves.starts[tree + 1]
                self.find_batch_leaves(tree, sets, n, leaves, NULL)
                add_looked_up(
                    &self.byte_leaves.tables[start], (stop - start) // PIECE, leaves, sums[0],
                    sums[1], (n + TILE - 1) // TILE * TILE,
                )
                done += 1
            for i in range(n):
                potential[i] += step * sums[i & 1][i >> 1]
        for i in range(n):
            potential[i] += self.byte_leaves.lowest

    cdef void add_other_trees(self, uint8_t* sets, double* potential, Py_ssize_t n) noexcept nogil:
        cdef uint8_t leaves[TREES_AT_ONCE][BATCH]
        cdef uint8_t high_bytes[BATCH]
        cdef const double* values[TREES_AT_ONCE]
        cdef Py_ssize_t n_trees = self.byte_leaves.other_trees.shape[0], waiting = 0, place, tree, i
        for place in range(n_trees):
            tree = self.byte_leaves.other_trees[place]
            values[waiting] = &self.leaves_from_left[self.leaf_starts[tree]]
            self.fetch_leaves(self.byte_leaves.other_trees[min(place + TREES_AT_ONCE, n_trees - 1)])
            self.find_batch_leaves(tree, sets, n, leaves[waiting], high_bytes)
            if self.leaf_starts[tree + 1] - self.leaf_starts[tree] > BYTE_BINS:
                for i in range(n):
                    potential[i] += values[waiting][leaves[waiting][i] + (high_bytes[i] << 8)]
                continue
            waiting += 1
            if waiting == TREES_AT_ONCE:
                waiting = 0
                for i in range(n):
                    potential[i] += (
                        (values[0][leaves[0][i]] + values[1][leaves[1][i]])
                        + (values[2][leaves[2][i]] + values[3][leaves[3][i]])
                    )
        for tree in range(waiting):
            for i in range(n):
                potential[i] += values[tree][leaves[tree][i]]

    cdef void add(
        self, const double* tile, Py_ssize_t stride, uint8_t* scratch, double* potential,
        Py_ssize_t first, Py_ssize_t batch_rows,
    ) noexcept nogil:
        """Takes a batch's tiles in order. Its potentials are whole after the last one."""
        cdef Py_ssize_t n = min(TILE, batch_rows - first), i
        if batch_rows <= FEW_ROWS:
            for i in range(n):
                potential[i] += self.walk(tile + i, stride)
            return
        cdef uint8_t* sets = scratch + (-<size_t>scratch & (LINE - 1))
        self.find_sets(tile, stride, n, sets + first // 8, set_bytes(batch_rows))
        if first + n == batch_rows:
            n = set_bytes(batch_rows)
            memset(sets + n * self.byte_tests.shape[0], 255, n)  # the first of G is all the rows
            self.add_byte_trees(sets, potential, batch_rows)
            self.add_other_trees(sets, potential, batch_rows)
