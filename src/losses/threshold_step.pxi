# The Newton step for the thresholds of proportional odds. The logit loss takes one after each term,
# and odds_fit.pxi takes them to calibrate a potential. Each sums over its own rows.
#
# A rank between thresholds a and b adds -weight * log(1 - odds) to the loss whatever the potentials,
# where odds = e**(-slope * (b - a)). That ties neighbours together, so the hessian is tridiagonal.
#
# Takes nothing.


cdef void add_width_terms(
    const double[::1] rank_weight, const double[::1] width_odds, double slope,
    double[::1] neg_gradient, double[::1] diagonal, double[::1] coupling,
) noexcept nogil:
    """Add the ranks' own terms to the system that the rows gave. The end ranks have none."""
    cdef double first, second  # the derivatives in the rank's width, the first negated
    cdef Py_ssize_t k
    for k in range(1, neg_gradient.shape[0]):
        first = slope * rank_weight[k] * width_odds[k] / (1 - width_odds[k])
        second = slope * first / (1 - width_odds[k])
        neg_gradient[k] += first
        neg_gradient[k - 1] -= first
        diagonal[k] += second
        diagonal[k - 1] += second
        coupling[k] = -second


cdef void solve_tridiagonal(
    double[::1] diagonal, const double[::1] coupling, double[::1] target
) noexcept nogil:
    """Overwrites target with the solution. coupling[k] joins unknowns k - 1 and k."""
    cdef Py_ssize_t n = target.shape[0], k
    cdef double ratio
    for k in range(1, n):
        ratio = coupling[k] / diagonal[k - 1]
        diagonal[k] = max(diagonal[k] - ratio * coupling[k], 1e-12)
        target[k] -= ratio * target[k - 1]
    target[n - 1] /= diagonal[n - 1]
    for k in range(n - 2, -1, -1):
        target[k] = (target[k] - coupling[k + 1] * target[k + 1]) / diagonal[k]
