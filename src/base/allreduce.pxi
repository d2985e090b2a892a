# Every thread or worker runs the whole boosting loop on its own rows. All that passes between
# them is a buffer of integers to add up or take the maximum of, so all reach the same model.
#
# Takes from
#   base/common: bits_of, from_bits, milliseconds, nap, shared_add, shared_read, spin_once,
#     yield_core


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
    cdef Py_ssize_t worker, n_sharing  # how to share work on what all know, where that is cheap

    def __init__(self, Cancellation cancellation not None):
        self.cancellation = cancellation
        self.alone = True
        self.n_sharing = 1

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

    cdef int allreduce(self, int64_t* values, Py_ssize_t n, bint maximum) except -1 nogil:
        return 0

    cdef int allreduce_sum(self, void* values, Py_ssize_t n) except -1 nogil:
        return self.allreduce(<int64_t*>values, n, False)

    def total(self, values):
        """The sum over the workers of a one-dimensional array of whole numbers."""
        self.message = np.append(values, 0).astype(np.int64)
        with nogil:
            self.allreduce(&self.message[0], self.message.shape[0], False)
        return np.array(self.message[:self.message.shape[0] - 1])

    def largest(self, double value):
        """The maximum over the workers of a number from 0 up, whose bits sort as it does."""
        self.message = np.array([bits_of(value + 0.0)], np.int64)
        with nogil:
            self.allreduce(&self.message[0], 1, True)
        return from_bits(self.message[0])


@cython.final
cdef class Barrier:
    """What the threads of one run share."""

    cdef Py_ssize_t size
    cdef int64_t arrivals
    cdef size_t[::1] buffers

    def __init__(self, Py_ssize_t size):
        self.size = size
        self.buffers = np.zeros(size, np.uintp)


@cython.final
cdef class ThreadCommunicator(Communicator):
    """Workers are threads, which read one another's buffers between two barriers."""

    cdef Barrier barrier
    cdef int64_t expected_arrivals

    def __init__(self, Cancellation cancellation, Barrier barrier not None, Py_ssize_t worker):
        Communicator.__init__(self, cancellation)
        self.barrier = barrier
        self.worker, self.n_sharing = worker, barrier.size
        self.alone = barrier.size == 1

    cdef int wait_for_all(self) except -1 nogil:
        cdef int64_t tries = 0
        self.expected_arrivals += self.barrier.size
        shared_add(&self.barrier.arrivals, 1)
        while shared_read(&self.barrier.arrivals) < self.expected_arrivals:
            tries += 1
            if tries < 500:
                spin_once()
                continue
            self.poll()
            if tries < 20000:
                yield_core()
            else:
                nap()
        return 0

    cdef int allreduce(self, int64_t* values, Py_ssize_t n, bint maximum) except -1 nogil:
        """Each worker reduces one slice of all the buffers. They must outlive a cancelled call."""
        if self.alone:
            return 0
        cdef Py_ssize_t size = self.barrier.size, other, i
        cdef Py_ssize_t start = n * self.worker // size, stop = n * (self.worker + 1) // size
        cdef int64_t* theirs
        self.barrier.buffers[self.worker] = <size_t>values
        self.wait_for_all()
        for other in range(size):
            theirs = <int64_t*>self.barrier.buffers[other]
            if other == self.worker:
                continue
            if maximum:
                for i in range(start, stop):
                    values[i] = max(values[i], theirs[i])
            else:
                for i in range(start, stop):
                    values[i] += theirs[i]
        for other in range(size):
            theirs = <int64_t*>self.barrier.buffers[other]
            if other != self.worker:
                memcpy(theirs + start, values + start, (stop - start) * sizeof(int64_t))
        return self.wait_for_all()


@cython.final
cdef class RemoteCommunicator(Communicator):
    """Workers are processes: `exchange(values, maximum)` returns the combination of them all."""

    cdef object exchange

    def __init__(self, Cancellation cancellation, exchange):
        Communicator.__init__(self, cancellation)
        self.exchange = exchange
        self.alone = False

    cdef int allreduce(self, int64_t* values, Py_ssize_t n, bint maximum) except -1 nogil:
        if n > 0:
            with gil:
                self.send(values, n, maximum)
        return 0

    cdef int send(self, int64_t* values, Py_ssize_t n, bint maximum) except -1:
        cdef int64_t[::1] message = np.empty(n, np.int64)
        memcpy(&message[0], values, n * sizeof(int64_t))
        cdef const int64_t[::1] answer = self.exchange(message.base, maximum)
        if answer.shape[0] != n:
            raise RuntimeError("The workers of this fit are out of step.")
        memcpy(values, &answer[0], n * sizeof(int64_t))
        return 0
