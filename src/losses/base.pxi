# What every loss does.
#
# Takes from
#   base/allreduce: Communicator
#   base/rows: Rows, Term

cdef extern from *:
    """
    #define LARGEST_STEP 8.0
    """
    const double LARGEST_STEP  # keeps separable data finite


cdef struct StepSums:
    # Sums over the bag that describe a weak hypothesis h, with values in [-1, 1].
    int64_t edge      # neg_gradient * h
    int64_t hessian   # hessian
    int64_t mean      # hessian * h
    int64_t absolute  # hessian * |h|
    int64_t square    # hessian * h * h


cdef class Loss:
    """Gives each row's gradient and hessian, and refits the thresholds after each term."""

    cdef Rows rows
    cdef Communicator comm
    cdef double[::1] thresholds
    cdef double value[2]       # the mean loss of the training rows and of the held-out ones
    cdef bint reports_value    # if not, a loss may leave `value` meaningless
    cdef bint skips_refit      # a loss may leave its thresholds alone after this round's term
    cdef bint measures_drift   # compute_gradients sets rows.drift
    cdef double newton_share   # how much of neg_gradient / hessian makes one Newton step

    def __init__(self, Rows rows not None, Communicator comm not None, bint reports_value):
        self.rows = rows
        self.comm = comm
        self.thresholds = np.zeros(rows.n_ranks - 1)
        self.reports_value = reports_value
        self.newton_share = 1.0

    cdef int start(self, bint has_thresholds) except -1 nogil:
        """Take the state from the potentials, and from the thresholds if they have been set."""
        return 0

    cdef void compute_gradients(self) noexcept nogil:
        """Fill rows.neg_gradient, rows.hessian and rows.total, in fixed point."""

    cdef double step(self, StepSums sums) noexcept nogil:
        """The weight of a hypothesis."""
        return 0

    cdef int add(self, const Term* term, bint checkpoint) except -1 nogil:
        """Move the potentials, refit the thresholds and update `value`."""
        return 0

    cdef void move_potentials(self, const Term* term) noexcept nogil:
        cdef double* potential = &self.rows.potential[0]
        cdef const uint16_t* leaf = term.leaf
        cdef const double* values = term.by_row if leaf == NULL else term.by_leaf
        cdef Py_ssize_t i
        if leaf == NULL:
            for i in range(self.rows.n):
                potential[i] += values[i]
        else:
            for i in range(self.rows.n):
                potential[i] += values[leaf[i]]
