# What every weak learner does, and the settings that it reads.
#
# Takes from
#   base/numerics: draw_below
#   base/allreduce: Communicator
#   base/rows: Rows, Term
#   losses/base: Loss
#   learners/columns: Columns
#   learners/interactions: Interactions


@cython.final
cdef class RecordBuffer:
    """A growing array of records."""

    cdef object dtype
    cdef uint8_t[::1] storage
    cdef Py_ssize_t used, item_size

    def __init__(self, dtype):
        self.dtype = np.dtype(dtype)
        self.item_size = self.dtype.itemsize
        self.storage = np.zeros(1024, np.uint8)

    cdef int append(self, const void* records, Py_ssize_t n) except -1 nogil:
        cdef Py_ssize_t size = n * self.item_size
        if self.used + size >= self.storage.shape[0]:
            with gil:
                self.storage = np.resize(self.storage, 2 * (self.used + size))
        memcpy(&self.storage[self.used], records, size)
        self.used += size
        return 0

    def take(self):
        """The records since the last call."""
        records = np.asarray(self.storage)[:self.used].copy().view(self.dtype)
        self.used = 0
        return records


@cython.final
cdef class Config:
    """The settings of a run that the core reads. _training/settings.py explains them."""

    cdef double learning_rate, subsample, max_features, search_share
    cdef double min_samples_leaf, l2_regularization
    cdef Py_ssize_t max_depth, max_cuts, searched_strata, threshold_rounds
    cdef uint64_t seed
    cdef bint packs_pairs, has_few_rows

    def __init__(
        self, *, double learning_rate, double subsample, double max_features, double search_share,
        double min_samples_leaf, double l2_regularization, Py_ssize_t max_depth, Py_ssize_t max_cuts,
        uint64_t seed, bint packs_pairs, bint has_few_rows, Py_ssize_t searched_strata,
        Py_ssize_t threshold_rounds,
    ):
        self.learning_rate, self.subsample = learning_rate, subsample
        self.max_features, self.search_share = max_features, search_share
        self.min_samples_leaf, self.l2_regularization = min_samples_leaf, l2_regularization
        self.max_depth, self.max_cuts, self.seed = max_depth, max_cuts, seed
        self.packs_pairs = packs_pairs
        self.has_few_rows = has_few_rows
        self.searched_strata, self.threshold_rounds = searched_strata, threshold_rounds


cdef class Learner:
    """Turns the rows' negative gradients into a term, and keeps a record of it."""

    cdef Rows rows
    cdef Communicator comm
    cdef Loss loss
    cdef double learning_rate
    cdef const int32_t[::1] constraint, usable, stored
    cdef Interactions interactions  # None if all columns may interact
    cdef int32_t[::1] active  # the columns drawn for this round
    cdef Py_ssize_t n_active
    cdef const double[::1] column_shares  # by column: how often a tree keeps it, once it is drawn
    cdef uint64_t stream      # the state of this round's random draws

    def __init__(self, Loss loss not None, Columns columns not None, Config config not None):
        cdef Py_ssize_t n_usable = columns.usable.shape[0]
        self.loss, self.rows, self.comm = loss, loss.rows, loss.comm
        self.constraint, self.usable, self.stored = columns.constraint, columns.usable, columns.stored
        if columns.interaction_rules is not None:
            self.interactions = Interactions(*columns.interaction_rules)
        self.active = np.zeros(n_usable + 1, np.int32)
        self.n_active = min(n_usable, max(1, int(config.max_features * n_usable + 0.5)))

    def retune(self, Config config not None):
        self.learning_rate = config.learning_rate

    cdef void draw_columns(self) noexcept nogil:
        """A uniform sample, in rising order."""
        cdef Py_ssize_t n = self.usable.shape[0], taken = 0, j
        for j in range(n):
            if draw_below(&self.stream, n - j) < self.n_active - taken:
                self.active[taken] = self.usable[j]
                taken += 1

    cdef int grow(self, Term* term) except -1 nogil:
        return 0

    def take_terms(self):
        """The terms grown since the last call, as TreeRecords or LinearRecords."""
        raise NotImplementedError
