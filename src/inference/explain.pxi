# Shapley values of trees, with absent features averaged out by training weight (Lundberg's
# path-dependent TreeSHAP). A leaf's share for a feature is an integral of a polynomial over [0, 1]:
# the product over the other features on its path of (t * follows + (1 - t) * fraction). Gauss-
# Legendre points give it exactly, and let a subtree's leaves be added up before they are shared out.
#
# Takes from
#   base/constants: MAX_DEPTH, MAX_LEAVES, MAX_PATH
#   base/allreduce: Communicator
#   inference/forest: Test, passes

cdef enum:
    N_STATES = 3
    MAX_POINTS = MAX_PATH // 2  # m points integrate a polynomial of degree 2m - 1


cdef struct Branch:
    # A node of one tree, unfolded. Children come after their parents.
    Py_ssize_t test  # -1 at a leaf
    Py_ssize_t left, right
    double weight
    double mean


cdef struct Step:
    # From a node to its child. A row follows a step if it takes it, and followed the earlier one.
    Py_ssize_t parent, feature
    Py_ssize_t earlier  # the last step above that tests the same feature, or 0 for the root
    double fraction     # of the training weight that takes it and the earlier ones
    Py_ssize_t state    # of the present row: the earlier step is followed, plus this one is


STEP = np.dtype([
    ("parent", np.intp), ("feature", np.intp), ("earlier", np.intp), ("fraction", np.float64),
    ("state", np.intp),
], align=True)


@cython.final
cdef class Explainer:
    """Shares out trees among their features. It holds scratch space, so each thread needs one."""

    cdef const Test[::1] tests  # their `slot` is a feature
    cdef const uint8_t[::1] masks, symmetric
    cdef const Py_ssize_t[::1] test_starts, leaf_starts
    cdef const double[::1] leaves, weights
    cdef Branch branches[2 * MAX_LEAVES]
    cdef Py_ssize_t n_branches, depth, n_points
    cdef Step[::1] steps            # into each branch but the root
    cdef double[::1] tables         # by branch and state: a factor, then a share, at each point
    cdef double[::1] products       # by branch, at each point
    cdef Py_ssize_t[::1] last_step  # on the present path that tests each feature, or 0
    cdef double[::1] by_feature
    cdef double[:, ::1] by_leaf
    cdef uint8_t is_known[MAX_LEAVES]

    def __init__(self, trees, weights):
        (
            self.tests, self.masks, self.symmetric, self.test_starts, self.leaf_starts, self.leaves
        ) = trees
        self.weights = weights

    cdef void unfold(self, Py_ssize_t tree) noexcept nogil:
        self.n_branches = self.depth = 0
        cdef bint has_tests = self.test_starts[tree + 1] > self.test_starts[tree]
        self.unfold_from(tree, 0 if has_tests else -1, 0, 0)

    cdef Py_ssize_t unfold_from(
        self, Py_ssize_t tree, Py_ssize_t at, Py_ssize_t path, Py_ssize_t depth
    ) noexcept nogil:
        """`at` is a test or ~leaf, and `path` the sides taken to it in a symmetric tree."""
        cdef Py_ssize_t number = self.n_branches, leaf, left, right, test
        self.n_branches += 1
        self.depth = max(self.depth, depth)
        if at < 0:
            leaf = self.leaf_starts[tree] + ~at
            self.branches[number] = Branch(-1, 0, 0, self.weights[leaf], self.leaves[leaf])
            return number
        test = self.test_starts[tree] + at
        if not self.symmetric[tree]:
            left, right = self.tests[test].left, self.tests[test].right
        elif test + 1 < self.test_starts[tree + 1]:
            left, right, path = at + 1, at + 1, 2 * path
        else:
            left, right = ~(2 * path), ~(2 * path + 1)
        left = self.unfold_from(tree, left, path, depth + 1)
        right = self.unfold_from(tree, right, path + self.symmetric[tree], depth + 1)
        cdef Branch* branch = &self.branches[number]
        branch[0] = Branch(
            test, left, right, self.branches[left].weight + self.branches[right].weight, 0.0
        )
        branch.mean = (
            self.share(branch, left) * self.branches[left].mean
            + self.share(branch, right) * self.branches[right].mean
        )
        return number

    cdef double share(self, const Branch* parent, Py_ssize_t child) noexcept nogil:
        return self.branches[child].weight / parent.weight if parent.weight > 0 else 0.5

    def nodes(self, Py_ssize_t tree):
        """One tree, root first: each node's test (-1 at a leaf), children and mean value."""
        self.unfold(tree)
        return [
            (branch.test, branch.left, branch.right, branch.mean)
            for branch in self.branches[:self.n_branches]
        ]

    def add_variances(self, double[::1] by_feature):
        """Split the variance of each tree over its training rows among the features that it tests."""
        cdef Py_ssize_t tree, number
        cdef const Branch* branch
        cdef double gap
        with nogil:
            for tree in range(self.symmetric.shape[0]):
                self.unfold(tree)
                for number in range(self.n_branches):
                    branch = &self.branches[number]
                    if branch.test >= 0 and branch.weight > 0:
                        gap = self.branches[branch.left].mean - self.branches[branch.right].mean
                        by_feature[self.tests[branch.test].slot] += (
                            gap * gap * self.share(branch, branch.left)
                            * self.branches[branch.right].weight / self.branches[0].weight
                        )

    def add_contributions(
        self, const double[:, ::1] x, double[:, ::1] shares, const double[:, :, ::1] quadrature,
        Communicator comm not None,
    ):
        """quadrature[m - 1] holds the points and the weights of the m-point rule."""
        cdef Py_ssize_t n_features = x.shape[1], tree, row
        cdef Py_ssize_t n_branches = 2 * np.diff(self.leaf_starts).max(initial=1)
        self.steps, self.last_step = np.zeros(n_branches, STEP), np.zeros(n_features, np.intp)
        self.tables = np.empty(n_branches * N_STATES * 2 * MAX_POINTS)
        self.products = np.empty(n_branches * MAX_POINTS)
        self.by_feature, self.by_leaf = np.zeros(n_features), np.empty((n_branches, MAX_DEPTH))
        self.steps[0].fraction, self.steps[0].state = 1, 2
        with nogil:
            for tree in range(self.symmetric.shape[0]):
                comm.poll()
                self.unfold(tree)
                self.n_points = 2 * max((min(self.depth, n_features) + 3) // 4, 1)  # in pairs
                self.tabulate(
                    0, &quadrature[self.n_points - 1, 0, 0], &quadrature[self.n_points - 1, 1, 0]
                )
                memset(self.is_known, 0, (self.n_branches + 1) // 2)
                for row in range(x.shape[0]):
                    shares[row, n_features] += self.branches[0].mean
                    if self.symmetric[tree]:
                        self.recall(&self.tests[self.test_starts[tree]], &x[row, 0], &shares[row, 0])
                    else:
                        self.explain(&x[row, 0], &shares[row, 0])

    cdef void recall(self, const Test* tests, const double* x, double* shares) noexcept nogil:
        """In a symmetric tree, all the rows of one leaf have the same shares."""
        cdef Py_ssize_t leaf = 0, level
        for level in range(self.depth):
            leaf = 2 * leaf + passes(tests + level, &self.masks[0], x[tests[level].slot])
        if not self.is_known[leaf]:
            self.is_known[leaf] = True
            self.explain(x, &self.by_feature[0])
            for level in range(self.depth):
                self.by_leaf[leaf, level] = self.by_feature[tests[level].slot]
                self.by_feature[tests[level].slot] = 0
        for level in range(self.depth):
            shares[tests[level].slot] += self.by_leaf[leaf, level]

    cdef void tabulate(
        self, Py_ssize_t number, const double* points, const double* point_weights
    ) noexcept nogil:
        """All that does not depend on the row, for the steps below a branch."""
        cdef const Branch* branch = &self.branches[number]
        if branch.test < 0:
            return
        cdef Py_ssize_t feature = self.tests[branch.test].slot, earlier = self.last_step[feature]
        cdef Py_ssize_t n = self.n_points, side, child, state, k
        cdef double had = self.steps[earlier].fraction, fraction, followed, follows, before, after
        cdef double* table
        for side in range(2):
            child = branch.right if side else branch.left
            fraction = had * self.share(branch, child)
            self.steps[child] = Step(number, feature, earlier, fraction, 0)
            for state in range(N_STATES):
                table = &self.tables[(child * N_STATES + state) * 2 * n]
                followed, follows = state > 0, state > 1
                if follows == 0 and fraction < 1e-200:
                    memset(table, 0, 2 * n * sizeof(double))
                    continue
                for k in range(n):
                    before = points[k] * followed + (1 - points[k]) * had
                    after = points[k] * follows + (1 - points[k]) * fraction
                    table[k] = after / before
                    # The second term takes back what the earlier test of this feature will count.
                    table[n + k] = point_weights[k] * (
                        (follows - fraction) / after - (followed - had) / before
                    )
            self.last_step[feature] = child
            self.tabulate(child, points, point_weights)
        self.last_step[feature] = earlier

    cdef void explain(self, const double* x, double* shares) noexcept nogil:
        # A constant count lets the compiler unroll the loops over the points.
        if self.n_points == 2:
            sweep_tree(self, x, shares, 2)
        elif self.n_points == 4:
            sweep_tree(self, x, shares, 4)
        elif self.n_points == 6:
            sweep_tree(self, x, shares, 6)
        elif self.n_points == 8:
            sweep_tree(self, x, shares, 8)
        else:
            sweep_tree(self, x, shares, self.n_points)


cdef inline void sweep_tree(
    Explainer tree, const double* x, double* shares, Py_ssize_t n
) noexcept nogil:
    """Down, each leaf's product of factors; then up, their sums, of which each step takes a share."""
    cdef const Branch* branches = tree.branches
    cdef const double* tables = &tree.tables[0]
    cdef double* products = &tree.products[0]
    cdef Step* steps = &tree.steps[0]
    cdef double at_node[MAX_POINTS]
    cdef const Branch* branch
    cdef const double* table
    cdef Py_ssize_t number, followed, right, k
    cdef double share
    for k in range(n):
        products[k] = 1
    for number in range(tree.n_branches):
        branch = branches + number
        if branch.test < 0:
            for k in range(n):
                products[number * n + k] *= branch.mean
            continue
        followed = steps[steps[branch.left].earlier].state >> 1
        right = passes(&tree.tests[branch.test], &tree.masks[0], x[steps[branch.left].feature])
        steps[branch.left].state = followed + (followed & (1 - right))
        steps[branch.right].state = followed + (followed & right)
        for k in range(n):
            at_node[k] = products[number * n + k]
        table = tables + (branch.left * N_STATES + steps[branch.left].state) * 2 * n
        for k in range(n):
            products[branch.left * n + k] = at_node[k] * table[k]
        table = tables + (branch.right * N_STATES + steps[branch.right].state) * 2 * n
        for k in range(n):
            products[branch.right * n + k] = at_node[k] * table[k]
        for k in range(n):
            products[number * n + k] = 0
    for number in range(tree.n_branches - 1, 0, -1):
        table, share = tables + ((number * N_STATES + steps[number].state) * 2 + 1) * n, 0
        for k in range(n):
            at_node[k] = products[number * n + k]
        for k in range(n):
            products[steps[number].parent * n + k] += at_node[k]
        for k in range(0, n, 2):
            share += at_node[k] * table[k] + at_node[k + 1] * table[k + 1]
        shares[steps[number].feature] += share
