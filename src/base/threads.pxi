# Workers that are threads of one process, which read one another's buffers between barriers. On a
# cluster, the first thread of each process also speaks for it to the other processes.
#
# Takes from
#   base/constants: BEST, Combine, MAXIMUM, SUM
#   base/common: nap, shared_add, shared_read, spin_once, yield_core
#   base/allreduce: Cancellation, Communicator, Histograms, Span, share_of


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
    """`peers` are the other processes, if there are any. Buffers must outlive a cancelled call."""

    cdef Barrier barrier
    cdef int64_t expected_arrivals
    cdef object peers
    cdef int64_t[::1] for_peers
    cdef Py_ssize_t thread, process, n_processes

    def __init__(
        self, Cancellation cancellation, Barrier barrier not None, Py_ssize_t thread, peers=None
    ):
        Communicator.__init__(self, cancellation)
        self.barrier, self.thread, self.peers = barrier, thread, peers
        self.process, self.n_processes = (0, 1) if peers is None else (peers.place, peers.size)
        self.for_peers = np.empty(1, np.int64)
        self.alone = barrier.size == self.n_processes == 1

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

    cdef int show(self, int64_t* values) except -1 nogil:
        self.barrier.buffers[self.thread] = <size_t>values
        return self.wait_for_all()

    cdef int64_t* buffer(self, Py_ssize_t thread) noexcept nogil:
        return <int64_t*>self.barrier.buffers[thread]

    cdef void combine_into(self, Py_ssize_t thread, Span span, Combine how) noexcept nogil:
        cdef int64_t* total = self.buffer(thread)
        cdef const int64_t* theirs
        cdef Py_ssize_t other, i
        for other in range(self.barrier.size):
            theirs = self.buffer(other)
            if other == thread:
                continue
            if how == SUM:
                for i in range(span.start, span.stop):
                    total[i] += theirs[i]
            elif how == MAXIMUM:
                for i in range(span.start, span.stop):
                    total[i] = max(total[i], theirs[i])
            elif theirs[0] > total[0] or (theirs[0] == total[0] and theirs[1] > total[1]):
                self.copy(other, thread, span)

    cdef void copy(self, Py_ssize_t source, Py_ssize_t target, Span span) noexcept nogil:
        if source != target:
            memcpy(
                self.buffer(target) + span.start, self.buffer(source) + span.start,
                (span.stop - span.start) * sizeof(int64_t),
            )

    cdef int allreduce(self, int64_t* values, Py_ssize_t n, Combine how) except -1 nogil:
        if self.alone or n == 0:
            return 0
        cdef Span whole = Span(0, n), assigned = share_of(whole, self.thread, self.barrier.size)
        cdef Py_ssize_t other
        if how == BEST:  # a record cannot be combined in parts
            assigned = Span(0, n if self.thread == 0 else 0)
        self.show(values)
        if assigned.stop > assigned.start:
            self.combine_into(0, assigned, how)
        if self.n_processes > 1:
            self.wait_for_all()
            if self.thread == 0:
                with gil:
                    self.allreduce_with_peers(values, n, how)
            self.wait_for_all()
        for other in range(self.barrier.size):
            self.copy(0, other, assigned)
        return self.wait_for_all()

    cdef Span own_columns(self, Py_ssize_t n_columns) noexcept nogil:
        cdef Span of_process = share_of(Span(0, n_columns), self.process, self.n_processes)
        return share_of(of_process, self.thread, self.barrier.size)

    cdef int reduce_scatter(self, Histograms histograms) except -1 nogil:
        if self.alone:
            return 0
        cdef Span assigned = self.own_columns(histograms.n_columns)
        cdef Span summed = share_of(Span(0, histograms.n_columns), self.thread, self.barrier.size)
        cdef Py_ssize_t target = self.thread if self.n_processes == 1 else 0, node
        self.show(histograms.values)
        for node in range(histograms.n_nodes):
            self.combine_into(target, cells_of(&histograms, node, summed), SUM)
        if self.n_processes > 1:
            self.wait_for_all()
            if self.thread == 0:
                with gil:
                    self.reduce_scatter_with_peers(&histograms)
            self.wait_for_all()
            for node in range(histograms.n_nodes):
                self.copy(0, self.thread, cells_of(&histograms, node, assigned))
        return self.wait_for_all()

    cdef object copy_for_peers(self, const int64_t* values, Py_ssize_t n):
        """Not a view, which a traceback could keep for longer than the core keeps its memory.

        The copy's own memory is used again, because a Dask worker's allocator hands large blocks
        back to the system, and fresh ones are slow to touch.
        """
        if self.for_peers.shape[0] < n:
            self.for_peers = np.empty(n, np.int64)
        memcpy(&self.for_peers[0], values, n * sizeof(int64_t))
        return self.for_peers.base[:n]

    cdef int allreduce_with_peers(self, int64_t* values, Py_ssize_t n, Combine how) except -1:
        self.peers.allreduce(self.copy_for_peers(values, n), <int>how)
        memcpy(values, &self.for_peers[0], n * sizeof(int64_t))
        return 0

    cdef int reduce_scatter_with_peers(self, const Histograms* histograms) except -1:
        cdef Py_ssize_t n = self.n_processes, node, place, first
        bounds = [histograms.starts[histograms.n_columns * place // n] for place in range(n + 1)]
        cdef Py_ssize_t start = bounds[self.process], size = bounds[self.process + 1] - start
        message = self.copy_for_peers(histograms.values, histograms.n_nodes * histograms.stride)
        self.peers.reduce_scatter(message.reshape(histograms.n_nodes, histograms.stride), bounds)
        for node in range(histograms.n_nodes if size else 0):
            first = node * histograms.stride + start
            memcpy(histograms.values + first, &self.for_peers[first], size * sizeof(int64_t))
        return 0


cdef inline Span cells_of(const Histograms* histograms, Py_ssize_t node, Span columns) noexcept nogil:
    cdef Py_ssize_t first = node * histograms.stride
    return Span(first + histograms.starts[columns.start], first + histograms.starts[columns.stop])
