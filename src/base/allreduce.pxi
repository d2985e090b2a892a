# Every thread or worker runs the whole boosting loop on its own rows. All that passes between
# them is a buffer of integers to combine, in any order, so all reach the same model.
#
# Takes from
#   base/constants: Combine, MAXIMUM, SUM
#   base/common: bits_of, from_bits, milliseconds, shared_add, shared_read


cdef struct Histograms:
    # Of several nodes, in int64s. In each node, column j lies from starts[j] to starts[j + 1].
    int64_t* values
    Py_ssize_t n_nodes, stride
    const Py_ssize_t* starts
    Py_ssize_t n_columns


cdef struct Span:
    Py_ssize_t start, stop


cdef inline Span share_of(Span whole, Py_ssize_t place, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t n = whole.stop - whole.start
    return Span(whole.start + n * place // size, whole.start + n * (place + 1) // size)


class Cancelled(Exception):
    """Another worker failed or was interrupted."""


@cython.final
cdef class Cancellation:
    """A flag that stops every communicator that shares it."""

    cdef int64_t flag

    def set(self):
        shared_add(&self.flag, 1)


cdef class Communicator:
    """One worker's link to the others of its run. This base class is for a worker on its own."""

    cdef Cancellation cancellation
    cdef int64_t next_signal_check
    cdef bint alone
    cdef int64_t[::1] message  # not a local: other threads may write to it after a cancelled call

    def __init__(self, Cancellation cancellation not None):
        self.cancellation = cancellation
        self.alone = True

    cdef int poll(self) except -1 nogil:
        """Raise if the fit is cancelled or Ctrl-C was pressed."""
        if shared_read(&self.cancellation.flag):
            with gil:
                raise Cancelled
        cdef int64_t now = milliseconds()
        if now >= self.next_signal_check:
            self.next_signal_check = now + 100
            with gil:
                PyErr_CheckSignals()
        return 0

    def check(self):
        self.poll()

    cdef int allreduce(self, int64_t* values, Py_ssize_t n, Combine how) except -1 nogil:
        return 0

    cdef Span own_columns(self, Py_ssize_t n_columns) noexcept nogil:
        """This worker's share of them. The shares follow one another in the workers' order."""
        return Span(0, n_columns)

    cdef int reduce_scatter(self, Histograms histograms) except -1 nogil:
        """Add up the histograms, but give each worker the sums of its own columns alone."""
        return 0

    cdef int allreduce_sum(self, void* values, Py_ssize_t n) except -1 nogil:
        return self.allreduce(<int64_t*>values, n, SUM)

    def total(self, values):
        """The sum over the workers of a one-dimensional array of whole numbers."""
        self.message = np.append(values, 0).astype(np.int64)
        with nogil:
            self.allreduce(&self.message[0], self.message.shape[0], SUM)
        return np.array(self.message[:self.message.shape[0] - 1])

    def largest(self, double value):
        """The maximum over the workers of a number from 0 up, whose bits sort as it does."""
        self.message = np.array([bits_of(value + 0.0)], np.int64)
        with nogil:
            self.allreduce(&self.message[0], 1, MAXIMUM)
        return from_bits(self.message[0])
