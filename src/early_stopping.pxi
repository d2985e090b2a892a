# When a run stops, and which round it keeps.
#
# Takes nothing.


cdef struct Progress:
    int64_t rounds      # so far
    int64_t best_round  # that of the least loss, which is the one to keep
    int64_t gain_round  # that of the last gain that counted
    double best_loss, gain_loss


@cython.final
cdef class EarlyStopping:
    """Watches a held-out loss, and says when it has stopped falling.

    A run stops after `patience` rounds without a gain, or after `patience_share` of the rounds up
    to its last gain if that is more. A gain counts if it lowers loss + `loss_floor` by more than
    the fraction `least_gain`. The default never stops.
    """

    cdef double patience, patience_share, least_gain, loss_floor
    cdef Progress progress

    def __init__(
        self, double patience=INFINITY, double patience_share=0, double least_gain=0,
        double loss_floor=0,
    ):
        self.patience, self.patience_share = patience, patience_share
        self.least_gain, self.loss_floor = least_gain, loss_floor
        self.progress = Progress(0, 0, 0, INFINITY, INFINITY)

    def __reduce__(self):
        rule = self.patience, self.patience_share, self.least_gain, self.loss_floor
        return EarlyStopping, rule, self.progress

    def __setstate__(self, Progress progress):
        self.progress = progress

    cdef void note(self, Progress* progress, double loss, int64_t n_rounds) noexcept nogil:
        progress.rounds += n_rounds
        if loss < progress.best_loss or progress.best_round == 0:
            progress.best_loss, progress.best_round = loss, progress.rounds
        if loss + self.loss_floor < (progress.gain_loss + self.loss_floor) * (1 - self.least_gain):
            progress.gain_loss, progress.gain_round = loss, progress.rounds

    cdef bint stops_at(self, const Progress* progress) noexcept nogil:
        return progress.rounds - progress.gain_round >= max(
            self.patience, self.patience_share * progress.gain_round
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
