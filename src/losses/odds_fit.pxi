# Proportional odds by maximum likelihood, which calibrates potentials and blends them:
#     P(y <= k) = logistic(cuts[k] - sum over j of slopes[j] * z[j]), with no slope under 0.
# A fit makes hundreds of these, so the whole of Newton's method is here.
#
# Takes from
#   base/constants: BLOCK
#   base/numerics: clip, exp, log
#   losses/threshold_step: add_width_terms, solve_tridiagonal
#   losses/logit: Chances, fill_chances
#   learners/gram: factorise, solve_factorised

cdef enum:
    PARTIAL_SUMS = 8


cdef inline double ordered_dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    """The order of the additions is fixed, so the bits do not depend on the processor."""
    cdef double partial[PARTIAL_SUMS]
    cdef double total = 0
    cdef Py_ssize_t whole = n - n % PARTIAL_SUMS, i, k
    for k in range(PARTIAL_SUMS):
        partial[k] = 0
    for i in range(whole // PARTIAL_SUMS):
        for k in range(PARTIAL_SUMS):
            partial[k] += a[i * PARTIAL_SUMS + k] * b[i * PARTIAL_SUMS + k]
    for i in range(whole, n):
        total += a[i] * b[i]
    for k in range(PARTIAL_SUMS):
        total += partial[k]
    return total


@cython.final
cdef class OddsFit:
    """The penalised loss of rows that are sorted by rank. `starts` says where each rank begins."""

    cdef const double[:, ::1] z
    cdef const double[::1] weights
    cdef const Py_ssize_t[::1] starts
    cdef double ridge
    cdef Py_ssize_t n_slopes, n_cuts
    cdef double[::1] rank_weights, width_odds
    # The derivatives where the loss was last taken: in the cuts, in the slopes, and across the two.
    cdef double[::1] cut_gradient, diagonal, coupling, slope_gradient
    cdef double[:, ::1] slope_hessian, cross
    cdef double[:, ::1] follow, system  # scratch for a step, as are the next three
    cdef double[::1] pivots, solution
    cdef Py_ssize_t[::1] free

    def __init__(self, z, weights, starts, double ridge):
        self.z, self.weights, self.starts, self.ridge = z, weights, starts, ridge
        self.n_slopes, self.n_cuts = len(z), len(starts) - 2
        self.rank_weights = np.add.reduceat(weights, starts[:len(starts) - 1])
        self.width_odds = np.zeros(self.n_cuts + 1)
        self.cut_gradient, self.diagonal, self.coupling, self.pivots = np.zeros((4, self.n_cuts))
        self.slope_gradient, self.solution = np.zeros((2, self.n_slopes))
        self.slope_hessian, self.system = np.zeros((2, self.n_slopes, self.n_slopes))
        self.cross, self.follow = np.zeros((2, self.n_slopes, self.n_cuts))
        self.free = np.zeros(self.n_slopes, np.intp)

    def minimise(self, double[::1] slopes, double[::1] cuts, Py_ssize_t n_steps):
        """Improve the slopes and the cuts in place, halving any step that would raise the loss."""
        cdef double[::1] slope_step = np.zeros(self.n_slopes), new_slopes = np.zeros(self.n_slopes)
        cdef double[::1] cut_step = np.zeros(self.n_cuts), new_cuts = np.zeros(self.n_cuts)
        cdef double loss, new_loss, share
        cdef Py_ssize_t k
        with nogil:
            loss = self.evaluate(slopes, cuts)
            while n_steps > 0:
                self.newton_step(slopes, slope_step, cut_step)
                share, new_loss = 2.0, INFINITY
                while share > 2e-6 and not new_loss <= loss:
                    share *= 0.5
                    for k in range(self.n_slopes):
                        new_slopes[k] = max(slopes[k] + share * slope_step[k], 0.0)
                    for k in range(self.n_cuts):
                        new_cuts[k] = cuts[k] + share * cut_step[k]
                    new_loss = self.evaluate(new_slopes, new_cuts)
                if not new_loss <= loss:
                    break
                slopes[:] = new_slopes
                cuts[:] = new_cuts
                n_steps = n_steps - 1 if loss - new_loss >= 1e-7 * (1 + new_loss) else 0
                loss = new_loss

    cdef double evaluate(self, const double[::1] slopes, const double[::1] cuts) noexcept nogil:
        """The loss, which is infinite if the cuts are out of order. It also sets the derivatives."""
        cdef double loss = 0, lower, upper
        cdef Py_ssize_t rank, first, j
        self.cut_gradient[:] = 0
        self.diagonal[:] = 0
        self.slope_hessian[:, :] = 0
        self.cross[:, :] = 0
        for j in range(self.n_slopes):
            loss += 0.5 * self.ridge * slopes[j] * slopes[j]
            self.slope_gradient[j] = -self.ridge * slopes[j]
            self.slope_hessian[j, j] = self.ridge
        for rank in range(self.n_cuts + 1):
            lower = cuts[rank - 1] if rank > 0 else -INFINITY
            upper = cuts[rank] if rank < self.n_cuts else INFINITY
            if not upper >= lower:
                return INFINITY
            self.width_odds[rank] = exp(-clip(upper - lower, 1e-12, 300.0))
            loss -= self.rank_weights[rank] * log(1 - self.width_odds[rank])
            for first from self.starts[rank] <= first < self.starts[rank + 1] by BLOCK:
                loss += self.add_block(rank, first, &slopes[0], lower, upper)
        return loss

    cdef double add_block(
        self, Py_ssize_t rank, Py_ssize_t first, const double* slopes, double lower, double upper
    ) noexcept nogil:
        """Add some rows of one rank to the derivatives, and return their loss."""
        cdef double values[BLOCK]
        cdef double above[BLOCK]  # each row's curvature at its upper cut
        cdef double below[BLOCK]
        cdef double curved[BLOCK]
        cdef Chances chances
        cdef const double* weights = &self.weights[first]
        cdef const double* z
        cdef double width_odds = self.width_odds[rank], loss
        cdef Py_ssize_t n = min(BLOCK, self.starts[rank + 1] - first), i, j, k
        memset(values, 0, n * sizeof(double))
        for j in range(self.n_slopes):
            z = &self.z[j, first]
            for i in range(n):
                values[i] += 0.5 * slopes[j] * z[i]
        fill_chances(values, n, 0.5 * lower, 0.5 * upper, width_odds, &chances)
        for i in range(n):
            values[i] = log((1.0 + chances.odds[i]) * (1.0 + width_odds / chances.odds[i]))
        loss = ordered_dot(values, weights, n)
        for i in range(n):
            above[i] = chances.higher[i] * (1 - chances.higher[i])
            below[i] = chances.lower[i] * (1 - chances.lower[i])
        if rank < self.n_cuts:
            self.cut_gradient[rank] += ordered_dot(chances.higher, weights, n)
            self.diagonal[rank] += ordered_dot(above, weights, n)
        if rank > 0:
            self.cut_gradient[rank - 1] -= ordered_dot(chances.lower, weights, n)
            self.diagonal[rank - 1] += ordered_dot(below, weights, n)
        for i in range(n):
            chances.lower[i] -= chances.higher[i]
        for j in range(self.n_slopes):
            z = &self.z[j, first]
            for i in range(n):
                values[i] = weights[i] * z[i]
                curved[i] = values[i] * (above[i] + below[i])
            self.slope_gradient[j] += ordered_dot(values, chances.lower, n)
            if rank < self.n_cuts:
                self.cross[j, rank] += ordered_dot(values, above, n)
            if rank > 0:
                self.cross[j, rank - 1] += ordered_dot(values, below, n)
            for k in range(j + 1):
                self.slope_hessian[j, k] += ordered_dot(curved, &self.z[k, first], n)
        return loss

    cdef void eliminate(self, const double[::1] target, double[::1] result) noexcept nogil:
        """Solve the cuts' block of the Hessian, which is tridiagonal."""
        cdef Py_ssize_t k
        for k in range(self.n_cuts):
            self.pivots[k], result[k] = self.diagonal[k] + 1e-9, target[k]
        solve_tridiagonal(self.pivots, self.coupling, result)

    cdef void newton_step(
        self, const double[::1] slopes, double[::1] slope_step, double[::1] cut_step
    ) noexcept nogil:
        """The cuts are eliminated first. It uses up the derivatives."""
        cdef Py_ssize_t j, k
        add_width_terms(
            self.rank_weights, self.width_odds, 1.0, self.cut_gradient, self.diagonal, self.coupling
        )
        self.eliminate(self.cut_gradient, cut_step)
        for j in range(self.n_slopes):
            self.eliminate(self.cross[j], self.follow[j])
            self.slope_gradient[j] += ordered_dot(&self.cross[j, 0], &cut_step[0], self.n_cuts)
            for k in range(j + 1):
                self.slope_hessian[j, k] -= ordered_dot(
                    &self.cross[j, 0], &self.follow[k, 0], self.n_cuts
                )
                self.slope_hessian[k, j] = self.slope_hessian[j, k]
        self.step_slopes(slopes, slope_step)
        for j in range(self.n_slopes):
            for k in range(self.n_cuts):
                cut_step[k] += self.follow[j, k] * slope_step[j]

    cdef void step_slopes(self, const double[::1] slopes, double[::1] step) noexcept nogil:
        """A slope that would turn negative stops at zero, and the others are solved again."""
        cdef Py_ssize_t* free = &self.free[0]  # the first n are free
        cdef double* system = &self.system[0, 0]
        cdef Py_ssize_t n = self.n_slopes, lowest, i, j
        for i in range(n):
            free[i] = i
        while n > 0:
            for i in range(n):
                self.solution[i] = self.slope_gradient[free[i]]
                for j in range(n):
                    system[i * n + j] = self.slope_hessian[free[i], free[j]]
                for j in range(n, self.n_slopes):
                    self.solution[i] -= self.slope_hessian[free[i], free[j]] * step[free[j]]
            factorise(system, n)
            solve_factorised(system, n, &self.solution[0])
            lowest = 0
            for i in range(n):
                step[free[i]] = self.solution[i]
                if slopes[free[i]] + step[free[i]] < slopes[free[lowest]] + step[free[lowest]]:
                    lowest = i
            if slopes[free[lowest]] + step[free[lowest]] >= 0:
                return
            n -= 1
            free[lowest], free[n] = free[n], free[lowest]
            step[free[n]] = -slopes[free[n]]


def add_squared_errors(
    const double[::1] scores, const Py_ssize_t[::1] ranks, const double[::1] cuts,
    Py_ssize_t every, double[::1] errors,
):
    """Add to each row the squared errors of its P(y <= k), for every so many k from 0."""
    cdef double odds[BLOCK]
    cdef double factor, miss
    cdef Py_ssize_t first, n, i, k
    with nogil:
        for first from 0 <= first < scores.shape[0] by BLOCK:
            n = min(BLOCK, scores.shape[0] - first)
            for i in range(n):
                odds[i] = exp(clip(scores[first + i], -350.0, 350.0))
            for k from 0 <= k < cuts.shape[0] by every:
                factor = exp(clip(-cuts[k], -350.0, 350.0))
                for i in range(n):
                    miss = 1.0 / (1.0 + odds[i] * factor) - (1.0 if ranks[first + i] <= k else 0.0)
                    errors[first + i] += miss * miss
