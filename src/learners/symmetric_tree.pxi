# Symmetric trees: all the nodes of a level share one split, and a leaf's number is its path.
#
# Takes from
#   base/constants: BLOCK, MAX_DEPTH, MISSING_BIN
#   base/common: GRADIENT_PAIR, GradientPair, add_pair, list_wanted, minus
#   base/numerics: draw_below, exponent_of
#   base/rows: Term
#   losses/base: Loss
#   learners/columns: BinnedColumns
#   learners/base: Config
#   learners/split: Node, Split, descend, side_of
#   learners/histogram: HistogramLearner, SAMPLED_ROW, SampledRow, Scan, fill_pairs, has_missing,
#     improve
#   learners/packed: PACKED_BITS, PACKED_ROW, PackedRow, fill_packed, pack_pair, unpack_pairs

cdef enum:
    CHUNK = 65536   # rows sampled at a time
    STAGGER = 1024  # nodes lie an odd multiple of these bins apart, to spread over the cache's sets


cdef struct ActiveFeature:
    # An active feature, as this round's tree sees it. When cuts are sampled, 2**shift neighbouring
    # bins are merged, starting `phase` bins early.
    const uint8_t* bins
    Py_ssize_t feature, n_bins, start
    int shift, phase


NODE = np.dtype([(name, np.float64) for name in ("value", "weight", "low", "high")])


cdef void merge_bins(
    const uint8_t* bins, uint8_t* merged, Py_ssize_t n, int shift, int phase
) noexcept nogil:
    cdef uint16_t offset = phase + (1 << shift) - 1, factor = 1 << (16 - shift)
    cdef uint16_t shifted
    cdef Py_ssize_t i
    for i in range(n):
        shifted = bins[i] + offset
        merged[i] = (<uint32_t>shifted * factor) >> 16 if bins[i] != MISSING_BIN else MISSING_BIN


@cython.final
cdef class SymmetricTreeLearner(HistogramLearner):
    """Grows a level at a time, from histograms that the workers add up."""

    cdef Py_ssize_t max_cuts, cuts_limit, depth_limit
    cdef bint can_merge
    cdef uint8_t[:, ::1] merged
    cdef uint8_t[::1] feature_storage
    cdef ActiveFeature* columns
    cdef Py_ssize_t n_columns  # the active features that may still join this round's tree
    cdef Py_ssize_t width  # bins in one node's histograms
    # A node's heavier child takes over its slot s, and the lighter one takes slot s + 2**level.
    cdef GradientPair[::1] histograms, slot_totals
    cdef uint16_t[::1] node_in_slot
    cdef int64_t[::1] offsets  # of each lighter node's histograms among the new ones, else -1
    cdef SampledRow[::1] sampled
    cdef bint is_packed
    cdef int pack_shift  # this round's
    cdef int64_t[::1] packed_pairs, packed_histograms
    cdef PackedRow[::1] packed_rows
    cdef double[::1] gains
    cdef GradientPair[::1] totals  # in heap order: node j of level d is at 2**d + j
    cdef Node[::1] nodes
    cdef Split levels[MAX_DEPTH]

    def __init__(self, Loss loss, BinnedColumns columns, Config config):
        HistogramLearner.__init__(self, loss, columns, config)
        self.max_cuts = self.cuts_limit = config.max_cuts
        self.depth_limit = self.max_depth
        n_bins = np.asarray(self.n_bins)
        is_thinned = (n_bins > self.max_cuts + 2) & (np.asarray(self.categorical) == 0)
        self.feature_storage = np.zeros((self.n_active + 1) * sizeof(ActiveFeature), np.uint8)
        self.columns = <ActiveFeature*>&self.feature_storage[0]
        widths = np.where(is_thinned, self.max_cuts + 3, n_bins)
        room = int(np.sort(widths)[::-1][:self.n_active].sum())
        room = (room + 2 * STAGGER * (room > 2 * STAGGER)) << (self.max_depth - 1)
        if room >= 2 ** 32:
            raise MemoryError("The histograms are too large. Lower max_depth or max_bins.")
        self.histograms = np.zeros(room + 1, GRADIENT_PAIR)
        self.slot_totals = np.zeros(1 << self.max_depth, GRADIENT_PAIR)
        self.node_in_slot = np.zeros(1 << self.max_depth, np.uint16)
        self.offsets = np.zeros(1 << self.max_depth, np.int64)
        self.gains = np.zeros(self.n_active + 1)
        self.is_packed = config.packs_pairs
        if self.is_packed:
            self.packed_rows = np.zeros(min(CHUNK, self.rows.n_train) + 1, PACKED_ROW)
            self.packed_pairs = np.zeros(self.rows.n_train + 1, np.int64)
            self.packed_histograms = np.zeros((room >> (self.max_depth > 1)) + 2, np.int64)
        else:
            self.sampled = np.zeros(min(CHUNK, self.rows.n_train) + 1, SAMPLED_ROW)
        self.totals = np.zeros(2 << self.max_depth, GRADIENT_PAIR)
        self.nodes = np.zeros(2 << self.max_depth, NODE)

    def retune(self, Config config not None):
        HistogramLearner.retune(self, config)
        self.max_depth = min(config.max_depth, self.depth_limit)
        self.max_cuts = min(config.max_cuts, self.cuts_limit)
        if not self.can_merge and np.max(self.n_bins) > self.max_cuts + 2:
            self.merged = np.zeros((self.n_active + 1, self.rows.n_train + 1), np.uint8)
            self.can_merge = True

    cdef int grow(self, Term* term) except -1 nogil:
        cdef Py_ssize_t depth = 0
        self.lay_out_columns()
        if self.is_packed:
            self.pack_pairs()
        memset(&self.leaf[0], 0, self.rows.n * sizeof(uint16_t))
        self.node_in_slot[0] = self.offsets[0] = 0
        while depth < self.max_depth and self.n_active > 0:
            self.fill_level(depth)
            if not self.split_level(depth):
                break
            descend(
                &self.levels[depth], &self.bins[self.levels[depth].feature, 0],
                &self.leaf[0], self.rows.n,
            )
            if self.interactions is not None:
                self.drop_columns(depth)
            depth += 1
        self.sum_leaf_weights(1 << depth)
        self.set_leaves(depth)
        return self.finish(self.levels, depth, term)

    cdef void drop_columns(self, Py_ssize_t depth) noexcept nogil:
        """Those that may not interact with the levels so far."""
        cdef Py_ssize_t n = 0, j
        self.interactions.take(depth, self.levels[depth].feature, depth + 1)
        for j in range(self.n_columns):
            self.columns[n] = self.columns[j]
            n += self.interactions.allows(depth + 1, self.columns[j].feature)
        self.n_columns = n

    cdef int pack_pairs(self) except -1 nogil:
        cdef const int64_t* neg_gradient = &self.rows.neg_gradient[0]
        cdef const int64_t* hessian = &self.rows.hessian[0]
        cdef int64_t* packed = &self.packed_pairs[0]
        cdef int64_t* totals = &self.packed_histograms[0]
        cdef int64_t total = 0
        cdef Py_ssize_t n = self.rows.n_train, i
        for i in range(n):
            total += max(neg_gradient[i], -neg_gradient[i])
        totals[0], totals[1] = total, self.rows.total.hessian
        self.comm.allreduce_sum(totals, 2)
        cdef int shift = max(exponent_of(max(totals[0], totals[1]) + 1.0) + 1 - PACKED_BITS, 0)
        for i in range(n):
            packed[i] = pack_pair(neg_gradient[i], hessian[i], shift)
        self.pack_shift = shift
        return 0

    cdef void lay_out_columns(self) noexcept nogil:
        cdef Py_ssize_t j, feature, n_cuts
        cdef ActiveFeature* column
        self.width, self.n_columns = 0, self.n_active
        for j in range(self.n_active):
            feature, column = self.active[j], &self.columns[j]
            column[0] = ActiveFeature(
                &self.bins[feature, 0], feature, self.n_bins[feature], self.width, 0, 0
            )
            n_cuts = column.n_bins - 2
            if n_cuts > self.max_cuts and not self.categorical[feature]:
                while n_cuts > self.max_cuts << column.shift:
                    column.shift += 1
                column.phase = draw_below(&self.stream, 1 << column.shift)
                merge_bins(
                    column.bins, &self.merged[j, 0], self.rows.n_train, column.shift, column.phase
                )
                column.bins = &self.merged[j, 0]
                column.n_bins = ((n_cuts + column.phase) >> column.shift) + 2
            self.width += column.n_bins
        if self.width > 2 * STAGGER:
            self.width = ((self.width + STAGGER - 1) // STAGGER | 1) * STAGGER

    cdef int fill_level(self, Py_ssize_t depth) except -1 nogil:
        """Sum the lighter child of each node from its rows; its sibling is the difference."""
        cdef Py_ssize_t inherited = ((1 << depth) >> 1) * self.width
        cdef Py_ssize_t size = max(inherited, self.width), first = 0, i
        cdef GradientPair* histograms = &self.histograms[0]
        cdef GradientPair* filled = histograms + inherited
        cdef GradientPair total = GradientPair(0, 0)
        cdef void* sums = <void*>&self.packed_histograms[0] if self.is_packed else <void*>filled
        cdef Py_ssize_t n_sums = size if self.is_packed else 2 * size
        memset(sums, 0, n_sums * sizeof(int64_t))
        while first < self.rows.n_train:
            self.fill_columns(filled, self.sample_rows(depth, first))
            first += CHUNK
            self.comm.poll()
        self.comm.allreduce_sum(sums, n_sums)
        if self.is_packed:
            unpack_pairs(&self.packed_histograms[0], size, self.pack_shift, filled)
        for i in range(inherited):
            histograms[i] = minus(histograms[i], filled[i])
        if depth == 0:
            for i in range(self.columns[0].n_bins):
                add_pair(&total, filled[i])
            self.totals[1] = self.slot_totals[0] = total
            self.set_scales(total.hessian)
        return 0

    cdef Py_ssize_t sample_rows(self, Py_ssize_t depth, Py_ssize_t start) noexcept nogil:
        """One chunk's rows in the bag and in a lighter node. A branch here would be a guess."""
        cdef Py_ssize_t stop = min(start + CHUNK, self.rows.n_train), first, n, i, row, count = 0
        cdef const int64_t* offsets = &self.offsets[0]
        cdef const int64_t* neg_gradient = &self.rows.neg_gradient[0]
        cdef const int64_t* hessian = &self.rows.hessian[0]
        cdef const uint16_t* leaf = &self.leaf[0]
        cdef const uint8_t* in_bag = &self.rows.in_bag[0]
        cdef const int64_t* pairs = &self.packed_pairs[0] if self.is_packed else NULL
        cdef PackedRow* packed = &self.packed_rows[0] if self.is_packed else NULL
        cdef SampledRow* sampled = NULL if self.is_packed else &self.sampled[0]
        cdef uint8_t wanted[4 * BLOCK + 8]
        cdef uint16_t places[4 * BLOCK + 8]
        cdef uint32_t lighter = 0
        for i in range(min(1 << depth, 32)):
            lighter |= <uint32_t>(offsets[i] >= 0) << i
        for first from start <= first < stop by 4 * BLOCK:
            n = min(4 * BLOCK, stop - first)
            if depth <= 5:  # a shift vectorises, and a look-up does not
                for i in range(n):
                    wanted[i] = (lighter >> leaf[first + i]) & in_bag[first + i]
            else:
                for i in range(n):
                    wanted[i] = (offsets[leaf[first + i]] >= 0) & in_bag[first + i]
            n = list_wanted(wanted, n, places)
            count += n
            if self.is_packed:
                for i in range(n):
                    row = first + places[i]
                    packed[i] = PackedRow(pairs[row], row, offsets[leaf[row]])
                packed += n
                continue
            for i in range(n):
                row = first + places[i]
                sampled[i].sums.neg_gradient = neg_gradient[row]
                sampled[i].sums.hessian = hessian[row]
                sampled[i].row, sampled[i].offset = row, offsets[leaf[row]]
            sampled += n
        return count

    cdef void fill_columns(self, GradientPair* filled, Py_ssize_t n_sampled) noexcept nogil:
        cdef const uint8_t* columns[4]
        cdef GradientPair* histograms[4]
        cdef int64_t* packed[4]
        cdef Py_ssize_t j, k, n
        for j in range(0, self.n_columns, 4):
            n = min(4, self.n_columns - j)
            for k in range(n):
                columns[k] = self.columns[j + k].bins
                histograms[k] = filled + self.columns[j + k].start
            if not self.is_packed:
                fill_pairs(columns, histograms, n, &self.sampled[0], n_sampled)
                continue
            for k in range(n):
                packed[k] = &self.packed_histograms[self.columns[j + k].start]
            fill_packed(columns, packed, n, &self.packed_rows[0], n_sampled)

    cdef Py_ssize_t choose_column(self, Py_ssize_t depth, Split* split) except -2 nogil:
        """The one with the best split, or -1. The first wins a tie, whichever thread scans it."""
        cdef double gain = 0
        cdef double* gains = &self.gains[0]
        cdef Py_ssize_t j, winner = -1
        memset(gains, 0, self.n_columns * sizeof(double))
        for j from self.comm.worker <= j < self.n_columns by self.comm.n_sharing:
            if self.try_column(j, depth, split, &gain):
                winner, gains[j] = j, gain
        if self.comm.n_sharing == 1:
            return winner
        self.comm.allreduce_sum(gains, self.n_columns)  # each is added only to zero bits
        gain = 0
        winner = improve(gains, 0, self.n_columns, &gain)
        if winner >= 0:
            gain = 0
            self.try_column(winner, depth, split, &gain)
        return winner

    cdef bint try_column(
        self, Py_ssize_t j, Py_ssize_t depth, Split* best, double* best_gain
    ) noexcept nogil:
        return self.try_feature(self.columns[j].feature, self.scan_of(j, depth), best, best_gain)

    cdef bint split_level(self, Py_ssize_t depth) except -1 nogil:
        cdef Split* split = &self.levels[depth]
        cdef Py_ssize_t winner = self.choose_column(depth, split)
        if winner < 0:
            return False
        cdef Scan scan = self.scan_of(winner, depth)
        cdef ActiveFeature column = self.columns[winner]
        self.divide_totals(&scan, split)
        split.bin = min((split.bin << column.shift) - column.phase, self.n_bins[split.feature] - 1)
        if not has_missing(&scan):
            self.place_unseen_missing(split)
        return True

    cdef Scan scan_of(self, Py_ssize_t j, Py_ssize_t depth) noexcept nogil:
        return Scan(
            &self.histograms[self.columns[j].start], self.width, self.columns[j].n_bins,
            &self.slot_totals[0], 1 << depth, 0.0, 0,
        )

    cdef void divide_totals(self, const Scan* scan, const Split* split) noexcept nogil:
        """Give each node's children their totals and their slots."""
        cdef Py_ssize_t n = scan.n_nodes, slot, bin, node, lighter
        cdef GradientPair sides[2]
        for slot in range(n):
            memset(sides, 0, sizeof(sides))
            for bin in range(scan.n_bins):
                add_pair(&sides[side_of(split, bin)], scan.histogram[slot * scan.stride + bin])
            node, lighter = 2 * self.node_in_slot[slot], sides[1].hessian < sides[0].hessian
            self.totals[2 * n + node], self.totals[2 * n + node + 1] = sides[0], sides[1]
            self.slot_totals[slot], self.slot_totals[slot + n] = sides[1 - lighter], sides[lighter]
            self.node_in_slot[slot], self.node_in_slot[slot + n] = node + 1 - lighter, node + lighter
            self.offsets[node + 1 - lighter], self.offsets[node + lighter] = -1, slot * self.width

    cdef void set_leaves(self, Py_ssize_t depth) noexcept nogil:
        cdef Py_ssize_t n_leaves = 1 << depth, level, node
        for node in range(n_leaves):
            self.nodes[n_leaves + node].weight = self.leaf_weights[node]
        for node in range(n_leaves - 1, 0, -1):
            self.nodes[node].weight = self.nodes[2 * node].weight + self.nodes[2 * node + 1].weight
        self.nodes[1] = Node(0.0, self.nodes[1].weight, -INFINITY, INFINITY)
        for level in range(depth):
            for node in range(1 << level, 2 << level):
                self.set_children(
                    self.nodes[node], self.constraint[self.levels[level].feature],
                    &self.totals[2 * node], &self.nodes[2 * node],
                )
        for node in range(n_leaves):
            self.leaf_values[node] = self.nodes[n_leaves + node].value
