# From potentials to probabilities and intervals, a row at a time. The modules of _model/ that call
# them say what each is for. They are here because one row's answer would otherwise take
# dozens of NumPy calls.
#
# Takes from
#   base/constants: POTENTIAL_GRID
#   base/numerics: clip, exp, log

cdef extern from *:
    """
    #define LARGEST_LOGIT 300.0
    #define LEAST_CHANCE 1e-15
    #define LEAST_SPREAD 0.01
    """
    const double LARGEST_LOGIT  # the logistic function is flat beyond it, and its exponential finite
    const double LEAST_CHANCE   # keeps logits finite; it is about the rounding of a chance near 1
    const double LEAST_SPREAD   # is added to a row's variance of the rank, which may be 0

globals().update(LARGEST_LOGIT=LARGEST_LOGIT, LEAST_CHANCE=LEAST_CHANCE, LEAST_SPREAD=LEAST_SPREAD)


def link_logits(
    const double[:] potentials, double slope, const double[:] cuts, const double[:] knots,
    const double[:, :] corrections,
):
    """cuts - slope * potential, plus corrections that are linear between the knots."""
    result = np.empty((potentials.shape[0], cuts.shape[0]))
    cdef double[:, ::1] logits = result
    cdef Py_ssize_t n_knots = knots.shape[0], left, i, k
    cdef double inside, along
    with nogil:
        for i in range(logits.shape[0]):
            for k in range(logits.shape[1]):
                logits[i, k] = cuts[k] - slope * potentials[i]
            if n_knots < 2:
                continue
            inside, left = clip(potentials[i], knots[0], knots[n_knots - 1]), 0
            for k in range(1, n_knots - 1):
                left += knots[k] <= inside
            along = (inside - knots[left]) / (knots[left + 1] - knots[left])
            for k in range(logits.shape[1]):
                logits[i, k] += corrections[left, k] * (1 - along) + corrections[left + 1, k] * along
    return result


def cumulative_of(const double[:, ::1] logits):
    """P(y <= k) from its logits, kept from falling along each row."""
    result = np.empty((logits.shape[0], logits.shape[1]))
    cdef double[:, ::1] cumulative = result
    cdef const double* logit = &logits[0, 0] if logits.shape[0] else NULL
    cdef double* chance = &cumulative[0, 0] if logits.shape[0] else NULL
    cdef Py_ssize_t i, k
    with nogil:
        for i in range(logits.shape[0] * logits.shape[1]):
            chance[i] = 1 / (1 + exp(clip(-logit[i], -LARGEST_LOGIT, LARGEST_LOGIT)))
        for i in range(logits.shape[0]):
            for k in range(1, logits.shape[1]):
                cumulative[i, k] = max(cumulative[i, k], cumulative[i, k - 1])
    return result


def deep_ranks(const double[:, ::1] cumulative, const double[:, ::1] least):
    """The lowest and the highest rank whose min(P(y <= k), P(y >= k)) reaches `least`, or one half.

    `least` has one row or one for each, and one column or one for each rank.
    """
    result = np.empty((cumulative.shape[0], 2), np.intp)
    cdef Py_ssize_t[:, ::1] ends = result
    cdef Py_ssize_t top = cumulative.shape[1], i, k, low, high
    cdef Py_ssize_t by_row = least.shape[0] > 1, by_rank = least.shape[1] > 1
    cdef double depth
    with nogil:
        for i in range(cumulative.shape[0]):
            low, high = -1, top
            for k in range(top + 1):
                depth = min(cumulative[i, k] if k < top else 1, 1 - cumulative[i, k - 1] if k else 1)
                if depth >= min(least[i * by_row, k * by_rank], 0.5):
                    low, high = k if low < 0 else low, k
            ends[i, 0], ends[i, 1] = max(low, 0), high
    return result


def tilted_logits(const double[:, ::1] cumulative, const double[:, ::1] tilts, double mean_kept):
    """logit P(y <= k) once each probability p[k] has become p[k] * exp(tilt[k]), rescaled.

    The potential already knows how generous a rater is. So the share `mean_kept` is taken off the
    tilts' slope in the rank, which is what moves the mean. That slope is weighted by the half-tilted
    probabilities.
    """
    cdef Py_ssize_t top = cumulative.shape[1], i, k
    result = np.empty((cumulative.shape[0], top))
    cdef double[:, ::1] logits = result
    cdef double[::1] scratch = np.empty(2 * top + 2)
    cdef double* chances = &scratch[0]
    cdef double* weights = chances + top + 1
    cdef double total, mean, slope, spread
    with nogil:
        for i in range(logits.shape[0]):
            for k in range(top + 1):
                total = (cumulative[i, k] if k < top else 1) - (cumulative[i, k - 1] if k else 0)
                chances[k] = max(total, LEAST_CHANCE)
            for k in range(top + 1):
                weights[k] = chances[k] * exp(0.5 * tilts[i, k])
            total = mean = slope = spread = 0
            for k in range(top + 1):
                total += weights[k]
                mean += weights[k] * k
            mean /= total
            for k in range(top + 1):
                slope += weights[k] * (k - mean) * tilts[i, k]
                spread += weights[k] * (k - mean) * (k - mean)
            slope *= mean_kept / (spread + LEAST_SPREAD * total)
            for k in range(top + 1):
                weights[k] = chances[k] * exp(tilts[i, k] - slope * (<int>k - mean))
            total = 0
            for k in range(top):
                total += weights[k]
                logits[i, k] = total
            total = 0
            for k in range(top, 0, -1):
                total += weights[k]
                logits[i, k - 1] /= total
            for k in range(top):
                logits[i, k] = log(clip(logits[i, k], 1e-300, 1e300))
    return result


def crossing_potentials(const double[:, ::1] logits, const double[::1] cuts, double slope):
    """Interpolate between the cuts, at the place where each row's logits cross 0.

    Beyond the first and the last, the logits are taken to have this slope.
    """
    result = np.empty(logits.shape[0])
    cdef double[::1] potentials = result
    cdef Py_ssize_t last = logits.shape[1] - 1, i, k
    cdef double total, rise
    with nogil:
        for i in range(logits.shape[0]):
            total = cuts[0] + (min(-logits[i, 0], 0) + max(-logits[i, last], 0)) / slope
            for k in range(last):
                rise = max(logits[i, k + 1] - logits[i, k], LEAST_CHANCE)
                total += clip(-logits[i, k] / rise, 0, 1) * (cuts[k + 1] - cuts[k])
            potentials[i] = rint(total * POTENTIAL_GRID) / POTENTIAL_GRID
    return result
