# The training rows that a symmetric tree's search reads: all of them, or each round a few strata.
#
# A row's stratum follows from its key, so the sample does not depend on how the rows are divided.
# The caller puts the rows of one stratum side by side, and a sample is then a few long spans.
#
# Takes from
#   base/constants: STRATA
#   base/numerics: draw, draw_below
#   base/allreduce: Span
#   base/rows: Rows

cdef enum:
    CHUNK = 65536  # rows; no span is longer

SPAN = np.dtype([("start", np.intp), ("stop", np.intp)])


@cython.final
cdef class SearchedRows:
    cdef Span[::1] spans
    cdef Py_ssize_t n_spans
    cdef const Py_ssize_t[::1] run_starts  # of the runs of rows that have one stratum
    cdef const uint8_t[::1] run_strata

    def __init__(self, Rows rows, bint is_sampled):
        starts = np.arange(0, rows.n_train, CHUNK)
        strata = np.zeros(rows.n_train + 1, np.uint8)
        if is_sampled:
            strata = (np.asarray(rows.key)[:rows.n_train + 1] % STRATA).astype(np.uint8)
            starts = np.union1d(starts, np.flatnonzero(np.diff(strata[:rows.n_train])) + 1)
        self.run_starts = np.append(starts, rows.n_train).astype(np.intp)
        self.run_strata = strata[self.run_starts]
        self.spans = np.zeros(len(starts) + 1, SPAN)
        self.take(0, STRATA)

    cdef void draw(self, Py_ssize_t n_strata, uint64_t* stream) noexcept nogil:
        self.take(draw_below(stream, STRATA), n_strata)

    cdef void take(self, Py_ssize_t first, Py_ssize_t n_strata) noexcept nogil:
        """So many strata from the first on, and round to the start."""
        cdef Span* spans = &self.spans[0]
        cdef Span run
        cdef Py_ssize_t n = 0, i
        for i in range(self.run_starts.shape[0] - 1):
            if (self.run_strata[i] + STRATA - first) % STRATA >= n_strata:
                continue
            run = Span(self.run_starts[i], self.run_starts[i + 1])
            if n > 0 and spans[n - 1].stop == run.start and run.stop - spans[n - 1].start <= CHUNK:
                spans[n - 1].stop = run.stop
            else:
                spans[n] = run
                n += 1
        self.n_spans = n
