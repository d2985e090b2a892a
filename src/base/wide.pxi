# Non-negative numbers with a 64-bit exponent. Long runs drive e**H far out of a double's range.
#
# Takes from
#   base/numerics: LN2, exponent_of, log, power_of_two


cdef struct Wide:
    double mantissa  # in [1, 2), or 0
    int64_t exponent


WIDE = np.dtype([("mantissa", np.float64), ("exponent", np.int64)])


cdef inline Wide wide(double value, int64_t exponent) noexcept nogil:
    """value * 2**exponent"""
    if value <= 0:
        return Wide(0.0, -(1LL << 50))
    cdef int64_t shift = exponent_of(value)
    return Wide(value * power_of_two(-shift), exponent + shift)


cdef inline double narrow(Wide a) noexcept nogil:
    """As a double, flushed to zero or capped near the ends of the range."""
    if a.exponent < -1000:
        return 0.0
    return a.mantissa * power_of_two(min(a.exponent, 1000))


cdef inline Wide wide_add(Wide a, Wide b) noexcept nogil:
    if a.exponent < b.exponent:
        a, b = b, a
    if a.exponent - b.exponent > 60:
        return a
    return wide(a.mantissa + b.mantissa * power_of_two(b.exponent - a.exponent), a.exponent)


cdef inline Wide wide_times(Wide a, Wide b) noexcept nogil:
    return wide(a.mantissa * b.mantissa, a.exponent + b.exponent)


cdef inline Wide wide_over(Wide a, Wide b) noexcept nogil:
    return wide(a.mantissa / b.mantissa, a.exponent - b.exponent)


cdef inline Wide wide_sqrt(Wide a) noexcept nogil:
    cdef int64_t odd = a.exponent & 1
    return Wide(sqrt(a.mantissa * (1 + odd)), (a.exponent - odd) // 2)


cdef inline double wide_log(Wide a) noexcept nogil:
    return log(a.mantissa) + a.exponent * LN2


cdef inline bint wide_less(Wide a, Wide b) noexcept nogil:
    return a.exponent < b.exponent or (a.exponent == b.exponent and a.mantissa < b.mantissa)
