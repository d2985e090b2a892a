LEARNERS = {}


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


cdef class Learner:
    """Turns the rows' negative gradients into a term, and keeps a record of it."""

    cdef Rows rows
    cdef Communicator comm
    cdef Loss loss
    cdef double learning_rate
    cdef const int32_t[::1] constraint  # each column's monotonic constraint
    cdef int32_t[::1] usable, active   # the columns that vary; those of this round
    cdef Py_ssize_t n_active
    cdef uint64_t stream

    def __init__(self, Loss loss not None, columns, layout, settings):
        self.loss = loss
        self.rows = loss.rows
        self.comm = loss.comm
        self.constraint = layout.direction
        usable = np.flatnonzero(layout.varies).astype(np.int32)
        self.usable = usable
        self.active = np.zeros(len(usable) + 1, np.int32)
        self.n_active = min(len(usable), max(1, int(settings.max_features * len(usable) + 0.5)))

    def retune(self, settings):
        self.learning_rate = settings.learning_rate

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
        """The terms grown since the last call, as a dict of arrays."""
        raise NotImplementedError
