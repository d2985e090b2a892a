# Deep, randomised trees: each node splits on the best of a few features drawn at random. Large
# nodes search the cuts of each; small ones try one random cut of each, which is both cheaper and
# smoother. Several workers can share a search but not a random cut, so cuts are drawn only in a run
# with so few rows that one worker has them all.
#
# Takes from
#   base/constants: BYTE_BINS, BY_CATEGORY, MASK_BYTES, MAX_LEAVES, MISSING_BIN, MISSING_LEFT,
#     MISSING_RIGHT
#   base/common: GRADIENT_PAIR, GradientPair, add_pair, in_mask, minus
#   base/numerics: draw, draw_below, to_fixed, weighted
#   base/rows: Term
#   losses/base: Loss
#   learners/columns: BinnedColumns
#   learners/base: Config
#   learners/split: Node, SPLIT, Split, no_split, put_in_mask
#   learners/histogram: HistogramLearner, Merging, Scan, draw_merging, has_missing, last_bin_of,
#     split_gain

cdef enum:
    SECOND_ROW_TRIES = 4     # draws of a second row that differs from the first
    CANDIDATES = 6     # features that a node tries
    SEARCH_ROWS = 100  # a node with fewer tries random cuts
    POLLED_ROWS = 10000  # a node with more looks for Ctrl-C
    ROWS_A_CUT = 16     # a search tries a cut for every so many rows, and at least max_cuts
    HISTOGRAM_ROOM = 260  # bins; padded, to spread over the cache's sets
    FINEST_SPLIT = 128  # a node with under 1 / this of the weight is a leaf


cdef struct BagRow:
    GradientPair sums
    uint32_t source  # its place in the columns
    uint32_t row


cdef struct OtherRow:
    # One that is outside the bag, or held out.
    uint32_t source, row


BAG_ROW = np.dtype([("sums", GRADIENT_PAIR), ("source", np.uint32), ("row", np.uint32)])
OTHER_ROW = np.dtype([("source", np.uint32), ("row", np.uint32)])

ctypedef fused AnyRow:
    BagRow
    OtherRow


cdef inline int64_t goes_right(
    const uint8_t* mask, uint8_t wrap, uint8_t first_right, uint8_t bin
) noexcept nogil:
    return <uint8_t>(bin - wrap) >= first_right if mask == NULL else in_mask(mask, bin)


cdef inline Py_ssize_t sort_out(
    const Split* split, const uint8_t* bins, const AnyRow* rows, Py_ssize_t n, AnyRow* divided,
    GradientPair* left_sums,
) noexcept nogil:
    """Count the rows that go left, and sum a bag's.

    Unless `divided` is NULL, they are copied to its front and the others to its back.
    """
    cdef const uint8_t* mask = NULL
    if split.rule == BY_CATEGORY:
        mask = &split.mask[0]
    cdef uint8_t wrap = split.rule == MISSING_RIGHT, first_right = split.bin + 1 - wrap
    cdef int64_t neg_gradient = 0, hessian = 0, side
    cdef Py_ssize_t left = 0, i
    for i in range(n):
        side = goes_right(mask, wrap, first_right, bins[rows[i].source])
        if AnyRow is BagRow:
            neg_gradient += rows[i].sums.neg_gradient & (side - 1)
            hessian += rows[i].sums.hessian & (side - 1)
        if divided != NULL:
            divided[left + ((n - 1 - i) & -side)] = rows[i]
        left += 1 - side
    if AnyRow is BagRow:
        left_sums[0] = GradientPair(neg_gradient, hessian)
    return left


cdef inline void fill_some(
    const uint8_t** columns, Py_ssize_t n_columns, GradientPair* histograms, const BagRow* rows,
    Py_ssize_t n,
) noexcept nogil:
    """All the columns share each load of a row. n_columns is a literal, so their loop unrolls."""
    cdef const uint8_t* bins[CANDIDATES]
    cdef GradientPair sums
    cdef Py_ssize_t i, k
    cdef size_t source
    for k in range(n_columns):
        bins[k] = columns[k]
    for i in range(n):
        sums, source = rows[i].sums, rows[i].source
        for k in range(n_columns):
            add_pair(histograms + k * HISTOGRAM_ROOM + bins[k][source], sums)


cdef void merge_histogram(
    const GradientPair* histogram, Py_ssize_t n_bins, Merging merging, GradientPair* merged
) noexcept nogil:
    cdef Py_ssize_t bin = 1, into
    cdef GradientPair total
    merged[MISSING_BIN] = histogram[MISSING_BIN]
    for into in range(1, merging.n_bins):
        total = GradientPair(0, 0)
        while bin <= last_bin_of(merging, into, n_bins):
            add_pair(&total, histogram[bin])
            bin += 1
        merged[into] = total


cdef struct NodeRows:
    # The rows that have reached a node. Each kind has as many spare places in its other buffer.
    BagRow* bag
    BagRow* spare_bag
    OtherRow* others
    OtherRow* spare_others
    Py_ssize_t n, n_others


cdef struct NodeTotals:
    # Of a node's rows in the bag, over all the workers.
    GradientPair sums
    int64_t n
    int64_t weight  # in fixed point


cdef struct TreeNode:
    NodeRows rows
    NodeTotals totals
    Node node
    Split split  # while the tree grows, its children are places among the nodes
    Py_ssize_t parent, depth


cdef struct Search:
    # The features whose cuts one node searches. Their histograms follow one another.
    Py_ssize_t n
    Py_ssize_t features[CANDIDATES]
    Merging mergings[CANDIDATES]


@cython.final
cdef class DeepTreeLearner(HistogramLearner):
    """Grows a level at a time, keeping the rows of each node together.

    Workers that share a tree add up the histograms of a whole level in one exchange, and the totals
    of its children in another. A worker on its own takes one node at a time, to the same bits.
    """

    cdef BagRow[:, ::1] bags
    cdef OtherRow[:, ::1] others
    cdef Split[::1] tree
    cdef uint8_t[::1] node_storage
    cdef TreeNode* nodes
    cdef Py_ssize_t n_nodes, n_splits, n_leaves, n_candidates
    cdef Py_ssize_t n_allowed  # the active features that the present node may use, which come first
    cdef Py_ssize_t batch_size  # the most nodes that are split at once
    cdef double min_split_weight
    cdef bint draws_cuts
    cdef Search searches[FINEST_SPLIT]
    cdef Py_ssize_t batch[FINEST_SPLIT]
    # These two are not locals, since other threads may write to them after a cancelled call.
    cdef NodeTotals left_totals[FINEST_SPLIT]
    cdef GradientPair[::1] merged
    cdef GradientPair histograms[CANDIDATES][HISTOGRAM_ROOM]

    def __init__(self, Loss loss, BinnedColumns columns, Config config):
        HistogramLearner.__init__(self, loss, columns, config)
        self.symmetric = False
        self.draws_cuts = config.has_few_rows
        if self.draws_cuts and not self.comm.alone:
            raise ValueError("A deep tree on few rows needs all of them on one worker.")
        self.n_candidates = min(self.n_active, CANDIDATES)
        self.n_active = self.usable.shape[0]
        self.min_split_weight = max(
            2 * self.min_leaf_weight,
            self.subsample * self.rows.subset_weight[0] / FINEST_SPLIT,
        )
        self.bags = np.zeros((2, self.rows.n_train + 1), BAG_ROW)
        self.others = np.zeros((2, self.rows.n + 1), OTHER_ROW)
        self.tree = np.zeros(MAX_LEAVES, SPLIT)
        self.node_storage = np.empty(2 * MAX_LEAVES * sizeof(TreeNode), np.uint8)
        self.nodes = <TreeNode*>&self.node_storage[0]
        self.batch_size = 1 if self.comm.alone else FINEST_SPLIT
        self.merged = np.empty(self.batch_size * CANDIDATES * BYTE_BINS, GRADIENT_PAIR)

    cdef int grow(self, Term* term) except -1 nogil:
        cdef Py_ssize_t waiting = 0, n_tried = 0, n
        self.plant_root()
        while waiting < self.n_nodes:
            n = 0
            while waiting < self.n_nodes and n < self.batch_size:
                self.batch[n] = waiting
                if n_tried < MAX_LEAVES - 1 and self.may_split(&self.nodes[waiting]):
                    n += 1
                    n_tried += 1
                waiting += 1
            self.choose_splits(n)
            self.split_nodes(n)
        self.n_splits = self.n_leaves = 0
        self.record(0)
        return self.finish(&self.tree[0], self.n_splits, term)

    cdef int plant_root(self) except -1 nogil:
        cdef NodeRows rows = self.root_rows()
        self.left_totals[0] = self.totals_of(self.rows.total, rows)
        self.comm.allreduce_sum(self.left_totals, 4)
        cdef NodeTotals totals = self.left_totals[0]
        cdef Node node = Node(0.0, totals.weight / self.rows.weight_sum_scale, -INFINITY, INFINITY)
        self.set_scales(totals.sums.hessian)
        self.nodes[0] = TreeNode(rows, totals, node, no_split(), -1, 0)
        self.n_nodes = 1
        return 0

    cdef NodeRows root_rows(self) noexcept nogil:
        """Each row is written to both lists, and kept in one. That avoids a mispredicted branch."""
        cdef BagRow* bag = &self.bags[0, 0]
        cdef OtherRow* others = &self.others[0, 0]
        cdef const uint8_t* in_bag = &self.rows.in_bag[0]
        cdef const int64_t* neg_gradient = &self.rows.neg_gradient[0]
        cdef const int64_t* hessian = &self.rows.hessian[0]
        cdef Py_ssize_t n = 0, i
        cdef uint32_t source
        for i in range(self.rows.n_train):
            source = self.rows.source_of(i)
            bag[n].sums.neg_gradient, bag[n].sums.hessian = neg_gradient[i], hessian[i]
            bag[n].source, bag[n].row = source, i
            others[i - n] = OtherRow(source, i)
            n += in_bag[i]
        for i in range(self.rows.n_train, self.rows.n):
            others[i - n] = OtherRow(self.rows.source_of(i), i)
        return NodeRows(bag, &self.bags[1, 0], others, &self.others[1, 0], n, self.rows.n - n)

    cdef NodeTotals totals_of(self, GradientPair sums, NodeRows rows) noexcept nogil:
        """Of this worker's rows."""
        cdef double scale = self.rows.weight_sum_scale
        cdef int64_t weight = 0
        cdef Py_ssize_t i
        if self.rows.weight == NULL:
            weight = rows.n * to_fixed(scale)
        else:
            for i in range(rows.n):
                weight += weighted(scale, self.rows.weight, rows.bag[i].row)
        return NodeTotals(sums, rows.n, weight)

    cdef bint may_split(self, const TreeNode* at) noexcept nogil:
        return (
            at.depth < self.max_depth and at.totals.n > 1
            and at.node.weight >= self.min_split_weight
        )

    cdef int choose_splits(self, Py_ssize_t n) except -1 nogil:
        """Give each node of the batch its split, if it has a useful one."""
        cdef GradientPair* merged = &self.merged[0]
        cdef TreeNode* at
        cdef Py_ssize_t i
        for i in range(n):
            at = &self.nodes[self.batch[i]]
            if at.rows.n > POLLED_ROWS:
                self.comm.poll()
            self.find_allowed(at)
            if self.draws_cuts and at.totals.n < SEARCH_ROWS:
                self.searches[i].n = 0
                self.try_random_cuts(at.rows, at.totals.sums, &at.split)
            else:
                merged = self.sum_bins(at, &self.searches[i], merged)
        self.comm.allreduce_sum(&self.merged[0], 2 * (merged - &self.merged[0]))
        merged = &self.merged[0]
        for i in range(n):
            merged = self.search_cuts(&self.nodes[self.batch[i]], &self.searches[i], merged)
        return 0

    cdef int split_nodes(self, Py_ssize_t n) except -1 nogil:
        """Add the children of the batch's nodes that have a split."""
        cdef NodeRows halves[2]
        cdef GradientPair left_sums
        cdef TreeNode* at
        cdef Py_ssize_t first = self.n_nodes, n_split = 0, i, side
        for i in range(n):
            at = &self.nodes[self.batch[i]]
            if at.split.feature < 0:
                continue
            self.divide(&at.split, at.rows, halves, &left_sums)
            self.left_totals[n_split] = self.totals_of(left_sums, halves[0])
            n_split += 1
            at.split.left, at.split.right = self.n_nodes, self.n_nodes + 1
            for side in range(2):
                self.nodes[self.n_nodes] = TreeNode(
                    halves[side], at.totals, at.node, no_split(), self.batch[i], at.depth + 1
                )
                self.n_nodes += 1
        self.comm.allreduce_sum(self.left_totals, 4 * n_split)
        for i in range(n_split):
            self.value_children(&self.nodes[first + 2 * i], self.left_totals[i])
        return 0

    cdef void value_children(self, TreeNode* pair, NodeTotals left) noexcept nogil:
        cdef const TreeNode* parent = &self.nodes[pair[0].parent]
        cdef NodeTotals whole = parent.totals
        cdef GradientPair sums[2]
        cdef Node children[2]
        cdef Py_ssize_t side
        pair[0].totals = left
        pair[1].totals = NodeTotals(
            minus(whole.sums, left.sums), whole.n - left.n, whole.weight - left.weight
        )
        for side in range(2):
            sums[side] = pair[side].totals.sums
            children[side].weight = pair[side].totals.weight / self.rows.weight_sum_scale
        self.set_children(parent.node, self.constraint[parent.split.feature], sums, children)
        pair[0].node, pair[1].node = children[0], children[1]

    cdef int32_t record(self, Py_ssize_t place) noexcept nogil:
        """Number the splits and the leaves depth first. Returns the node's split, or ~leaf."""
        cdef Split split = self.nodes[place].split
        cdef Py_ssize_t number = self.n_splits
        if split.feature < 0:
            return self.make_leaf(self.nodes[place].rows, self.nodes[place].node)
        self.n_splits += 1
        split.left = self.record(split.left)
        split.right = self.record(split.right)
        self.tree[number] = split
        return number

    cdef void divide(
        self, const Split* split, NodeRows rows, NodeRows* halves, GradientPair* left_sums
    ) noexcept nogil:
        cdef const uint8_t* bins = self.bins_of(split.feature)
        cdef Py_ssize_t n = sort_out(split, bins, rows.bag, rows.n, rows.spare_bag, left_sums)
        cdef Py_ssize_t m = sort_out(split, bins, rows.others, rows.n_others, rows.spare_others, NULL)
        halves[0] = NodeRows(rows.spare_bag, rows.bag, rows.spare_others, rows.others, n, m)
        halves[1] = NodeRows(
            rows.spare_bag + n, rows.bag + n, rows.spare_others + m, rows.others + m,
            rows.n - n, rows.n_others - m,
        )

    cdef int32_t make_leaf(self, NodeRows rows, Node node) noexcept nogil:
        cdef Py_ssize_t leaf = self.n_leaves, i
        cdef uint16_t* leaf_of = &self.leaf[0]
        self.n_leaves += 1
        self.leaf_values[leaf], self.leaf_weights[leaf] = node.value, node.weight
        for i in range(rows.n):
            leaf_of[rows.bag[i].row] = leaf
        for i in range(rows.n_others):
            leaf_of[rows.others[i].row] = leaf
        return ~leaf

    cdef void follow_path(self, const TreeNode* at) noexcept nogil:
        """Tell the interactions of the splits above a node."""
        if at.depth > 0:
            self.follow_path(&self.nodes[at.parent])
            self.interactions.take(at.depth - 1, self.nodes[at.parent].split.feature, at.depth)

    cdef void find_allowed(self, const TreeNode* at) noexcept nogil:
        cdef Py_ssize_t n = 0, j
        self.n_allowed = self.n_active
        if self.interactions is None:
            return
        self.follow_path(at)
        for j in range(self.n_active):
            if self.interactions.allows(at.depth, self.active[j]):
                self.active[n], self.active[j] = self.active[j], self.active[n]
                n += 1
        self.n_allowed = n

    cdef Py_ssize_t draw_feature(self, Py_ssize_t drawn) noexcept nogil:
        """One step of a shuffle of the features."""
        cdef Py_ssize_t j = drawn + draw_below(&self.stream, self.n_allowed - drawn)
        self.active[drawn], self.active[j] = self.active[j], self.active[drawn]
        return self.active[drawn]

    cdef GradientPair* sum_bins(
        self, const TreeNode* at, Search* search, GradientPair* merged
    ) noexcept nogil:
        """Draw a node's features, and write this worker's histograms. Returns where those end."""
        cdef const uint8_t* columns[CANDIDATES]
        cdef Py_ssize_t most_cuts = max(self.max_cuts, at.totals.n // ROWS_A_CUT), k, feature
        search.n = min(self.n_candidates, self.n_allowed)
        for k in range(search.n):
            feature = search.features[k] = self.draw_feature(k)
            columns[k] = self.bins_of(feature)
            memset(self.histograms[k], 0, self.n_bins[feature] * sizeof(GradientPair))
        self.fill(columns, search.n, at.rows)
        for k in range(search.n):
            feature = search.features[k]
            search.mergings[k] = draw_merging(
                self.n_bins[feature], BYTE_BINS if self.categorical[feature] else most_cuts,
                &self.stream,
            )
            merge_histogram(self.histograms[k], self.n_bins[feature], search.mergings[k], merged)
            merged += search.mergings[k].n_bins
        return merged

    cdef GradientPair* search_cuts(
        self, TreeNode* at, const Search* search, GradientPair* merged
    ) noexcept nogil:
        """Read a node's histograms, once they are added up. Returns where they end."""
        cdef double gain = 0
        cdef Py_ssize_t k, feature
        cdef Scan scan
        for k in range(search.n):
            feature = search.features[k]
            scan = Scan(merged, 0, search.mergings[k].n_bins, &at.totals.sums, 1, 0.0, 0)
            if self.try_feature(feature, scan, &at.split, &gain):
                at.split.bin = last_bin_of(search.mergings[k], at.split.bin, self.n_bins[feature])
                if not has_missing(&scan):
                    self.place_unseen_missing(&at.split)
            merged += scan.n_bins
        return merged

    cdef void fill(self, const uint8_t** columns, Py_ssize_t n, NodeRows rows) noexcept nogil:
        cdef Py_ssize_t k
        if n == CANDIDATES:
            fill_some(columns, CANDIDATES, self.histograms[0], rows.bag, rows.n)
            return
        for k in range(0, n - 1, 2):
            fill_some(columns + k, 2, self.histograms[k], rows.bag, rows.n)
        if n % 2:
            fill_some(columns + n - 1, 1, self.histograms[n - 1], rows.bag, rows.n)

    cdef void try_random_cuts(self, NodeRows rows, GradientPair total, Split* best) noexcept nogil:
        cdef Py_ssize_t tried = 0, j, feature
        cdef double gain, best_gain = -INFINITY
        cdef Split split = no_split()
        cdef GradientPair left
        for j in range(min(self.n_allowed, 4 * self.n_candidates)):
            feature = self.draw_feature(j)
            if not self.draw_split(feature, rows, &split):
                continue
            sort_out(&split, self.bins_of(feature), rows.bag, rows.n, <BagRow*>NULL, &left)
            gain = split_gain(
                left.neg_gradient, left.hessian, total, self.ridge, self.constraint[feature]
            )
            if gain > best_gain and gain != 0:
                best_gain, best[0] = gain, split
            tried += 1
            if tried == self.n_candidates:
                return

    cdef bint draw_split(self, Py_ssize_t feature, NodeRows rows, Split* split) noexcept nogil:
        """A split that separates two rows drawn at random."""
        cdef const uint8_t* bins = self.bins_of(feature)
        cdef Py_ssize_t one = bins[rows.bag[draw_below(&self.stream, rows.n)].source]
        cdef Py_ssize_t other = one, j
        cdef uint64_t bits = 0
        for j in range(SECOND_ROW_TRIES):
            other = bins[rows.bag[draw_below(&self.stream, rows.n)].source]
            if other != one:
                break
        else:
            return False
        one, other = min(one, other), max(one, other)
        split.feature = feature
        if self.categorical[feature]:
            split.rule = BY_CATEGORY
            for j in range(MASK_BYTES):
                bits = draw(&self.stream) if j % 8 == 0 else bits >> 8
                split.mask[j] = bits & 255
            put_in_mask(split.mask, other, not in_mask(split.mask, one))
        elif one == MISSING_BIN:
            split.rule, split.bin = MISSING_RIGHT, self.n_bins[feature] - 1
        else:
            split.rule, split.bin = MISSING_LEFT, one + draw_below(&self.stream, other - one)
        if one != MISSING_BIN:
            self.place_unseen_missing(split)
        return True
