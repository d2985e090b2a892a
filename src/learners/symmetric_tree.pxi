# Symmetric trees: all the nodes of a level share one split, and a leaf's number is its path.
#
# Takes from
#   base/constants: BEST, BLOCK, BYTE_BINS, DRAW_RANGE, MAX_DEPTH, MAX_LEAVES, MISSING_BIN, STRATA
#   base/common: GRADIENT_PAIR, GradientPair, add_pair, bits_of, list_wanted, minus
#   base/numerics: draw, exponent_of, weighted
#   base/allreduce: Histograms, Span
#   base/rows: Term
#   losses/base: Loss
#   learners/columns: BinnedColumns
#   learners/base: Config
#   learners/split: Node, Split, descend, side_of
#   learners/histogram: HistogramLearner, Merging, SAMPLED_ROW, SampledRow, Scan, draw_merging,
#     fill_pairs, has_missing, last_bin_of
#   learners/packed: PACKED_BITS, PACKED_ROW, PackedRow, fill_packed, pack_pair, unpack_pairs
#   learners/searched: CHUNK, SearchedRows

cdef enum:
    STAGGER = 1024  # nodes lie an odd multiple of these bins apart, to spread over the cache's sets


cdef struct ActiveFeature:
    # An active feature, as this round's tree sees it.
    const uint8_t* bins
    Py_ssize_t feature, start
    Merging merging


cdef struct Candidate:
    # A worker's best split of a level. The workers keep the one whose first two fields are largest.
    int64_t gain_bits   # a positive double's bits sort as it does
    int64_t precedence  # minus its column's place, so that the first wins a tie
    Split split
    GradientPair sides[MAX_LEAVES]  # by slot: the totals of its left child, then of its right


cdef struct LeafSums:
    GradientPair sums
    int64_t weight  # in fixed point
    int64_t padding


NODE = np.dtype([(name, np.float64) for name in ("value", "weight", "low", "high")])


cdef void list_cells(ActiveFeature column, uint32_t* cells, Py_ssize_t n_bins) noexcept nogil:
    """Where in a node's histograms each of a column's bins is summed."""
    cdef uint32_t offset = column.merging.phase + (1 << column.merging.shift) - 1
    cdef uint32_t start = column.start
    cdef int bin
    for bin in range(n_bins):
        cells[bin] = start + ((bin + offset) >> column.merging.shift)
    cells[MISSING_BIN] = start + MISSING_BIN


@cython.final
cdef class SymmetricTreeLearner(HistogramLearner):
    """Grows a level at a time, from histograms that the workers add up.

    Each worker gets the sums of a share of the columns, and searches those alone. With many rows the
    search may read a sample of them, and the leaves are then set by one more pass over all.
    """

    cdef Py_ssize_t cuts_limit, depth_limit
    cdef SearchedRows searched
    cdef Py_ssize_t n_strata  # that the search reads; 0 if it reads the bag
    cdef int64_t[::1] leaf_sums  # a LeafSums for each leaf
    cdef uint32_t[:, ::1] cells  # by column of this round's tree, and by bin
    cdef uint8_t[::1] feature_storage
    cdef ActiveFeature* columns
    cdef Py_ssize_t n_laid_out  # the active features that have histograms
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
    cdef Py_ssize_t[::1] sum_starts  # of each column in a node's histograms, counted in integers
    cdef Span own_bins               # of a node's histograms: those that this worker searches
    cdef Candidate best
    cdef GradientPair[::1] totals  # in heap order: node j of level d is at 2**d + j
    cdef Node[::1] nodes
    cdef Split levels[MAX_DEPTH]

    def __init__(self, Loss loss, BinnedColumns columns, Config config):
        HistogramLearner.__init__(self, loss, columns, config)
        self.cuts_limit = config.max_cuts
        self.searched = SearchedRows(self.rows, config.searched_strata > 0)
        self.leaf_sums = np.zeros(4 << self.max_depth, np.int64)
        self.cells = np.zeros((self.n_active + 1, BYTE_BINS), np.uint32)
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
        self.sum_starts = np.zeros(self.n_active + 1, np.intp)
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
        self.n_strata = config.searched_strata
        if self.n_strata:
            self.subsample = self.n_strata / <double>STRATA

    cdef int grow(self, Term* term) except -1 nogil:
        cdef Py_ssize_t depth = 0
        self.lay_out_columns()
        if self.n_strata:
            self.searched.draw(self.n_strata, &self.stream)
        if self.is_packed:
            self.pack_pairs()
        memset(&self.leaf[0], 0, self.rows.n * sizeof(uint16_t))
        self.node_in_slot[0] = self.offsets[0] = 0
        while depth < self.max_depth and self.n_laid_out > 0:
            self.fill_level(depth)
            if not self.split_level(depth):
                break
            self.descend_level(&self.levels[depth])
            if self.interactions is not None:
                self.drop_columns(depth)
            depth += 1
        if self.n_strata:
            self.sum_leaves(1 << depth)
        else:
            self.sum_leaf_weights(1 << depth)
        self.set_leaves(depth)
        return self.finish(self.levels, depth, term)

    cdef void descend_level(self, const Split* split) noexcept nogil:
        cdef Py_ssize_t run, first
        for run in range(self.rows.run_starts.shape[0] - 1):
            first = self.rows.run_starts[run]
            descend(
                split, self.bins_of(split.feature) + self.rows.source_of(first), &self.leaf[first],
                self.rows.run_starts[run + 1] - first,
            )

    cdef void drop_columns(self, Py_ssize_t depth) noexcept nogil:
        """Those that may not interact with the levels so far."""
        cdef Py_ssize_t n = 0, j
        self.interactions.take(depth, self.levels[depth].feature, depth + 1)
        for j in range(self.n_columns):
            self.columns[n] = self.columns[j]
            if n < j:
                memcpy(&self.cells[n, 0], &self.cells[j, 0], BYTE_BINS * sizeof(uint32_t))
            n += self.interactions.allows(depth + 1, self.columns[j].feature)
        self.n_columns = n

    cdef int pack_pairs(self) except -1 nogil:
        cdef const int64_t* neg_gradient = &self.rows.neg_gradient[0]
        cdef const int64_t* hessian = &self.rows.hessian[0]
        cdef int64_t* packed = &self.packed_pairs[0]
        cdef int64_t* totals = &self.packed_histograms[0]
        cdef int64_t total = 0, total_hessian = 0
        cdef Span span
        cdef Py_ssize_t i, j
        for j in range(self.searched.n_spans):
            span = self.searched.spans[j]
            for i in range(span.start, span.stop):
                total += max(neg_gradient[i], -neg_gradient[i])
                total_hessian += hessian[i]
        totals[0], totals[1] = total, total_hessian
        self.comm.allreduce_sum(totals, 2)
        cdef int shift = max(exponent_of(max(totals[0], totals[1]) + 1.0) + 1 - PACKED_BITS, 0)
        for j in range(self.searched.n_spans):
            span = self.searched.spans[j]
            for i in range(span.start, span.stop):
                packed[i] = pack_pair(neg_gradient[i], hessian[i], shift)
        self.pack_shift = shift
        return 0

    cdef Py_ssize_t thin_columns(self) noexcept nogil:
        """Keep each active column as often as its share says, and return how many are left."""
        cdef Py_ssize_t n = 0, j
        if self.column_shares is None:
            return self.n_active
        for j in range(self.n_active):
            self.active[n] = self.active[j]
            n += (draw(&self.stream) >> 32) < self.column_shares[self.active[j]] * DRAW_RANGE
        return max(n, min(self.n_active, 1))

    cdef void lay_out_columns(self) noexcept nogil:
        cdef Py_ssize_t j, feature, most_cuts
        cdef Merging merging
        self.width = 0
        self.n_columns = self.n_laid_out = self.thin_columns()
        for j in range(self.n_laid_out):
            feature = self.active[j]
            most_cuts = BYTE_BINS if self.categorical[feature] else self.max_cuts
            merging = draw_merging(self.n_bins[feature], most_cuts, &self.stream)
            self.columns[j] = ActiveFeature(self.bins_of(feature), feature, self.width, merging)
            list_cells(self.columns[j], &self.cells[j, 0], self.n_bins[feature])
            self.width += merging.n_bins
            self.sum_starts[j + 1] = self.width * self.sums_a_bin()
        cdef Span assigned = self.comm.own_columns(self.n_laid_out)
        self.own_bins = Span(
            self.sum_starts[assigned.start] // self.sums_a_bin(),
            self.sum_starts[assigned.stop] // self.sums_a_bin(),
        )
        if self.width > 2 * STAGGER:
            self.width = ((self.width + STAGGER - 1) // STAGGER | 1) * STAGGER

    cdef Py_ssize_t sums_a_bin(self) noexcept nogil:
        return 1 if self.is_packed else 2

    cdef int fill_level(self, Py_ssize_t depth) except -1 nogil:
        """Sum the lighter child of each node from its rows; its sibling is the difference."""
        cdef Py_ssize_t n_parents = (1 << depth) >> 1, n_filled = max(n_parents, 1), first, slot, i
        cdef Py_ssize_t stride = self.width * self.sums_a_bin()
        cdef Py_ssize_t n_own = self.own_bins.stop - self.own_bins.start
        cdef GradientPair* histograms = &self.histograms[0]
        cdef GradientPair* filled = histograms + n_parents * self.width
        cdef int64_t* sums = &self.packed_histograms[0] if self.is_packed else <int64_t*>filled
        memset(sums, 0, n_filled * stride * sizeof(int64_t))
        self.fill_from_rows(filled, depth)
        self.comm.reduce_scatter(
            Histograms(sums, n_filled, stride, &self.sum_starts[0], self.n_laid_out)
        )
        for slot in range(n_filled):
            first = slot * self.width + self.own_bins.start
            if self.is_packed:
                unpack_pairs(sums + first, n_own, self.pack_shift, filled + first)
            for i in range(first, first + n_own * (depth > 0)):
                histograms[i] = minus(histograms[i], filled[i])
        return 0

    cdef int fill_from_rows(self, GradientPair* filled, Py_ssize_t depth) except -1 nogil:
        cdef Py_ssize_t n_listed = 0, n_read = 0, i
        cdef Span span
        for i in range(self.searched.n_spans):
            span = self.searched.spans[i]
            if n_read + span.stop - span.start > CHUNK:
                self.fill_columns(filled, n_listed)
                self.comm.poll()
                n_listed = n_read = 0
            n_listed = self.list_rows(depth, span, n_listed)
            n_read += span.stop - span.start
        self.fill_columns(filled, n_listed)
        return self.comm.poll()

    cdef Py_ssize_t list_rows(self, Py_ssize_t depth, Span span, Py_ssize_t count) noexcept nogil:
        """Add to a list of `count` rows those that are in the bag and in a lighter node.

        It is free of branches, since they would be mispredicted.
        """
        cdef Py_ssize_t start = span.start, stop = span.stop, first, n, i, row
        cdef const int64_t* offsets = &self.offsets[0]
        cdef const int64_t* neg_gradient = &self.rows.neg_gradient[0]
        cdef const int64_t* hessian = &self.rows.hessian[0]
        cdef const uint16_t* leaf = &self.leaf[0]
        cdef const uint8_t* in_bag = &self.rows.in_bag[0]
        cdef const uint32_t* source = self.rows.source
        cdef const int64_t* pairs = &self.packed_pairs[0] if self.is_packed else NULL
        cdef PackedRow* packed = &self.packed_rows[count] if self.is_packed else NULL
        cdef SampledRow* sampled = NULL if self.is_packed else &self.sampled[count]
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
                    packed[i] = PackedRow(
                        pairs[row], row if source == NULL else source[row], offsets[leaf[row]]
                    )
                packed += n
                continue
            for i in range(n):
                row = first + places[i]
                sampled[i].sums.neg_gradient = neg_gradient[row]
                sampled[i].sums.hessian = hessian[row]
                sampled[i].row = row if source == NULL else source[row]
                sampled[i].offset = offsets[leaf[row]]
            sampled += n
        return count

    cdef void fill_columns(self, GradientPair* filled, Py_ssize_t n_sampled) noexcept nogil:
        cdef const uint8_t* columns[4]
        cdef GradientPair* pairs[4]
        cdef int64_t* packed[4]
        cdef const uint32_t* cells
        cdef Py_ssize_t j, k, n, start
        cdef bint merges
        for j in range(0, self.n_columns, 4):
            n, cells, merges = min(4, self.n_columns - j), &self.cells[j, 0], False
            for k in range(n):
                columns[k] = self.columns[j + k].bins
                merges |= self.columns[j + k].merging.shift > 0
            for k in range(n):
                start = 0 if merges else self.columns[j + k].start
                pairs[k] = filled + start
                packed[k] = &self.packed_histograms[start] if self.is_packed else NULL
            if self.is_packed and merges:
                fill_packed(columns, n, cells, True, packed, &self.packed_rows[0], n_sampled)
            elif self.is_packed:
                fill_packed(columns, n, cells, False, packed, &self.packed_rows[0], n_sampled)
            elif merges:
                fill_pairs(columns, n, cells, True, pairs, &self.sampled[0], n_sampled)
            else:
                fill_pairs(columns, n, cells, False, pairs, &self.sampled[0], n_sampled)

    cdef bint split_level(self, Py_ssize_t depth) except -1 nogil:
        cdef Py_ssize_t n_slots = 1 << depth
        cdef char* end = <char*>&self.best.sides[0] + 2 * n_slots * sizeof(GradientPair)
        self.propose_split(depth)
        self.comm.allreduce(<int64_t*>&self.best, (end - <char*>&self.best) // sizeof(int64_t), BEST)
        if self.best.gain_bits == 0:
            return False
        if depth == 0:
            self.set_scales(self.best.sides[0].hessian + self.best.sides[1].hessian)
        self.levels[depth] = self.best.split
        self.give_slots(n_slots)
        return True

    cdef void propose_split(self, Py_ssize_t depth) noexcept nogil:
        """Set `best` from this worker's own columns."""
        cdef Split* split = &self.best.split
        cdef Py_ssize_t winner = -1, j, slot, bin
        cdef double gain = 0
        cdef Scan scan
        for j in range(self.n_columns):
            if self.own_bins.start <= self.columns[j].start < self.own_bins.stop:
                scan = self.scan_of(j, depth)
                if depth == 0 and self.columns[j].start == self.own_bins.start:
                    self.total_up_root(&scan)
                if self.try_feature(self.columns[j].feature, scan, split, &gain):
                    winner = j
        self.best.gain_bits, self.best.precedence = bits_of(gain), -winner
        if winner < 0:
            return
        cdef ActiveFeature column = self.columns[winner]
        scan = self.scan_of(winner, depth)
        memset(self.best.sides, 0, 2 * scan.n_nodes * sizeof(GradientPair))
        for slot in range(scan.n_nodes):
            for bin in range(scan.n_bins):
                add_pair(
                    &self.best.sides[2 * slot + side_of(split, bin)],
                    scan.histogram[slot * scan.stride + bin],
                )
        split.bin = last_bin_of(column.merging, split.bin, self.n_bins[split.feature])
        if not has_missing(&scan):
            self.place_unseen_missing(split)

    cdef void total_up_root(self, const Scan* scan) noexcept nogil:
        """Every column's bins add up to the same."""
        cdef Py_ssize_t bin
        memset(&self.slot_totals[0], 0, sizeof(GradientPair))
        for bin in range(scan.n_bins):
            add_pair(&self.slot_totals[0], scan.histogram[bin])
        self.set_scales(self.slot_totals[0].hessian)

    cdef Scan scan_of(self, Py_ssize_t j, Py_ssize_t depth) noexcept nogil:
        return Scan(
            &self.histograms[self.columns[j].start], self.width, self.columns[j].merging.n_bins,
            &self.slot_totals[0], 1 << depth, 0.0, 0,
        )

    cdef void give_slots(self, Py_ssize_t n) noexcept nogil:
        """Give the children of n nodes their totals and their slots."""
        cdef Py_ssize_t slot, node, lighter
        cdef const GradientPair* sides
        for slot in range(n):
            sides = &self.best.sides[2 * slot]
            node, lighter = 2 * self.node_in_slot[slot], sides[1].hessian < sides[0].hessian
            self.totals[2 * n + node], self.totals[2 * n + node + 1] = sides[0], sides[1]
            self.slot_totals[slot], self.slot_totals[slot + n] = sides[1 - lighter], sides[lighter]
            self.node_in_slot[slot], self.node_in_slot[slot + n] = node + 1 - lighter, node + lighter
            self.offsets[node + 1 - lighter], self.offsets[node + lighter] = -1, slot * self.width

    cdef int sum_leaves(self, Py_ssize_t n_leaves) except -1 nogil:
        """Put the totals of all the training rows in place of the sample's."""
        cdef LeafSums* by_leaf = <LeafSums*>&self.leaf_sums[0]
        cdef const uint16_t* leaf = &self.leaf[0]
        cdef const int64_t* neg_gradient = &self.rows.neg_gradient[0]
        cdef const int64_t* hessian = &self.rows.hessian[0]
        cdef const double* weight = self.rows.weight
        cdef double scale = self.rows.weight_sum_scale
        cdef Py_ssize_t i
        memset(by_leaf, 0, n_leaves * sizeof(LeafSums))
        for i in range(self.rows.n_train):
            add_pair(&by_leaf[leaf[i]].sums, GradientPair(neg_gradient[i], hessian[i]))
            by_leaf[leaf[i]].weight += weighted(scale, weight, i)
        self.comm.allreduce_sum(by_leaf, 4 * n_leaves)
        self.compare_gains(by_leaf, n_leaves)
        for i in range(n_leaves):
            self.totals[n_leaves + i] = by_leaf[i].sums
            self.leaf_weights[i] = by_leaf[i].weight / scale
        for i in range(n_leaves - 1, 0, -1):
            self.totals[i] = self.totals[2 * i]
            add_pair(&self.totals[i], self.totals[2 * i + 1])
        self.set_ridge(self.totals[1].hessian, 1.0)
        return 0

    cdef int compare_gains(self, const LeafSums* by_leaf, Py_ssize_t n_leaves) except -1 nogil:
        """Record what the sample's own leaves gain on the sample, and what on the other rows.

        Both are for a unit of the hessian. The first is larger by what the search took from noise.
        """
        cdef double gains[2]
        cdef double step, hessian = 1, other_hessian = 1
        cdef GradientPair sampled, others
        cdef Py_ssize_t i
        gains[0] = gains[1] = 0
        for i in range(n_leaves if n_leaves > 1 else 0):
            sampled = self.totals[n_leaves + i]
            others = minus(by_leaf[i].sums, sampled)
            step = sampled.neg_gradient / (sampled.hessian + self.ridge)
            gains[0] += step * sampled.neg_gradient
            gains[1] += step * others.neg_gradient
            hessian += sampled.hessian
            other_hessian += others.hessian
        gains[0] /= hessian
        gains[1] /= other_hessian
        return self.gains.append(gains, 2)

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
