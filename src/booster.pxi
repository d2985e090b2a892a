# The boosting loop.
#
# Takes from
#   base/constants: CHECKPOINT_ROUNDS
#   base/numerics: draw, hash_of, scramble
#   base/allreduce: Communicator
#   base/rows: Rows, Term
#   losses/base: Loss
#   learners/base: Config, Learner, RecordBuffer
#   early_stopping: EarlyStopping, Progress


@cython.final
cdef class Booster:
    """The boosting loop, for every loss, weak learner and communicator."""

    cdef Rows rows
    cdef Communicator comm
    cdef Loss loss
    cdef Learner learner
    cdef uint64_t seed
    cdef double subsample
    cdef int64_t round, threshold_rounds

    def __init__(self, Learner learner not None, Config config not None):
        self.rows, self.comm = learner.rows, learner.comm
        self.loss, self.learner = learner.loss, learner
        self.seed, self.subsample = scramble(config.seed), config.subsample
        self.threshold_rounds = config.threshold_rounds
        self.retune(config)

    def start(self, int64_t checkpoint, const double[::1] thresholds):
        """Begin after a round that is a multiple of CHECKPOINT_ROUNDS; at 0, without thresholds."""
        cdef bint has_thresholds = thresholds is not None
        self.round = checkpoint
        if has_thresholds:
            self.loss.thresholds[:] = thresholds
        with nogil:
            self.loss.start(has_thresholds)

    def retune(self, Config config not None, column_shares=None):
        """Go on with other settings, none of which asks for more memory than the first did."""
        self.learner.retune(config)
        self.learner.column_shares = column_shares

    @property
    def held_out_loss(self):
        return self.loss.value[1]

    def replay(self, const double[::1] values, double magnitude):
        """Add a term that is already known, to the same bits as when it was grown."""
        cdef Term term = Term(NULL, NULL, 0, &values[0], magnitude)
        with nogil:
            self.add(&term)

    cdef int add(self, const Term* term) except -1 nogil:
        self.round += 1
        self.loss.skips_refit = self.round % self.threshold_rounds != 0
        return self.loss.add(term, self.round % CHECKPOINT_ROUNDS == 0)

    def advance(self, Py_ssize_t n_rounds, EarlyStopping stopping not None):
        """Boost, and return the terms with each round's losses and thresholds.

        It ends sooner if `stopping` would. Workers share that, so the caller records the losses.
        """
        cdef RecordBuffer losses = RecordBuffer(np.float64), thresholds = RecordBuffer(np.float64)
        cdef Py_ssize_t n_thresholds = self.rows.n_ranks - 1
        cdef Progress progress = stopping.progress
        cdef Term term
        with nogil:
            while n_rounds > 0 and not stopping.stops_at(&progress):
                self.comm.poll()
                self.learner.stream = hash_of(self.seed, self.round)
                self.loss.compute_gradients()
                self.rows.sample(draw(&self.learner.stream) >> 32, self.subsample)
                self.learner.draw_columns()
                self.learner.grow(&term)
                self.add(&term)
                losses.append(self.loss.value, 2)
                thresholds.append(&self.loss.thresholds[0], n_thresholds)
                stopping.note(&progress, self.loss.value[1], 1)
                n_rounds -= 1
        return (
            self.learner.take_terms(), losses.take().reshape(-1, 2),
            thresholds.take().reshape(-1, n_thresholds),
        )
