# When a run stops, and which round it keeps.
#
# Takes nothing.


cdef struct Progress:
    int64_t rounds      # so far
    int64_t best_round  # that of the least loss, which is the one to keep
    double best_loss


@cython.final
cdef class EarlyStopping:
    """Watches a held-out loss, and says when it has stopped falling.

    A run stops after `patience` rounds without a gain, or after `patience_share` of the rounds up
    to its last gain if that is more. The default never stops.
    """

    cdef double patience, patience_share
    cdef Progress progress

    def __init__(self, double patience=INFINITY, double patience_share=0):
        self.patience, self.patience_share = patience, patience_share
        self.progress = Progress(0, 0, INFINITY)

    def __reduce__(self):
        return EarlyStopping, (self.patience, self.patience_share), self.progress

    def __setstate__(self, Progress progress):
        self.progress = progress

    cdef void note(self, Progress* progress, double loss, int64_t n_rounds) noexcept nogil:
        progress.rounds += n_rounds
        if loss < progress.best_loss or progress.best_round == 0:
            progress.best_loss, progress.best_round = loss, progress.rounds

    cdef bint stops_at(self, const Progress* progress) noexcept nogil:
        return progress.rounds - progress.best_round >= max(
            self.patience, self.patience_share * progress.best_round
        )

    def record(self, const double[:] losses, int64_t rounds_each=1):
        """Take in the loss after each further `rounds_each` rounds."""
        cdef Py_ssize_t i
        for i in range(losses.shape[0]):
            self.note(&self.progress, losses[i], rounds_each)

    @property
    def should_stop(self):
        return self.stops_at(&self.progress)

    @property
    def rounds_since_best(self):
        return self.progress.rounds - self.progress.best_round
