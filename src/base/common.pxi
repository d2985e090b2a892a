# C declarations and small types that every kernel needs.
#
# Takes nothing.

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, NAN, fabs, rint, sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from collections import namedtuple

import numpy as np


cdef extern from "base/platform.h" nogil:
    ctypedef struct GradientPair:
        int64_t neg_gradient  # minus the loss's derivative in the potential
        int64_t hessian       # its second derivative

    int64_t bits_of(double value)
    double from_bits(uint64_t bits)
    uint64_t eight_bytes(const uint8_t* first)
    void add_pair(GradientPair* total, GradientPair term)
    void add_up(const GradientPair* terms, size_t n, GradientPair* sums)
    int64_t shared_add(int64_t* at, int64_t n)
    int64_t shared_read(int64_t* at)
    void spin_once()
    void yield_core()
    void nap()
    int64_t milliseconds()
    int cpu_has_avx2()

cdef extern from "base/simd.h" nogil:
    void prefetch(const void* address)
    void add_scaled(double* total, double x, const double* values)
    void add_rounded(int64_t* total, double x, const double* values, double rounder)
    void add_four_products(const float* w, const float* x, size_t n, float* sums)
    void add_weighted(float* total, const float* w, const float* values, size_t n)
    void multiply_row_of_sums(
        const float* sums, size_t i, const float* values, size_t n, float* product
    )
    void rows_from_bin(const uint8_t* bins, uint8_t wrap, uint8_t first, uint8_t* rows)
    void split_rows(
        const uint8_t* outer, const uint8_t* inner, const uint8_t* test, uint8_t* rows, size_t width
    )
    void flip_at_multiples(const uint8_t* sets, size_t n, int n_bits, uint8_t* by_bit, size_t width)
    void number_rows(const uint8_t** sets, size_t offset, uint8_t* numbers)
    const bint ORBOOST_LOOKS_UP
    void add_looked_up(
        const uint8_t* pieces, size_t n_pieces, const uint8_t* bytes, uint16_t* even, uint16_t* odd,
        size_t n,
    )
    void find_in_set(const uint8_t* bins, const uint8_t* bits, uint8_t* sides, size_t n)


ctypedef fused real:
    float
    double

ctypedef fused bin_code:
    uint8_t
    uint32_t

GRADIENT_PAIR = np.dtype([("neg_gradient", np.int64), ("hessian", np.int64)])


cdef inline GradientPair minus(GradientPair a, GradientPair b) noexcept nogil:
    a.neg_gradient -= b.neg_gradient
    a.hessian -= b.hessian
    return a


cdef inline bint in_mask(const uint8_t* mask, Py_ssize_t bin) noexcept nogil:
    return (mask[bin >> 3] >> (bin & 7)) & 1


cdef uint16_t SET_BITS[256][8]  # the places of each byte's set bits
cdef uint8_t BIT_COUNT[256]
for _byte in range(256):
    _places = [_bit for _bit in range(8) if _byte >> _bit & 1]
    SET_BITS[_byte], BIT_COUNT[_byte] = (_places + [0] * 8)[:8], len(_places)


cdef inline Py_ssize_t list_wanted(uint8_t* wanted, Py_ssize_t n, uint16_t* places) noexcept nogil:
    """The places of the ones among n zeros and ones, eight at a time. Both need 8 to spare."""
    cdef Py_ssize_t count = 0, first, k
    cdef uint64_t flags
    cdef uint16_t set_places[8]
    memset(wanted + n, 0, 8)
    for first in range(0, n, 8):
        flags = eight_bytes(wanted + first)
        flags = (flags * 0x0102040810204080ULL) >> 56
        for k in range(8):
            set_places[k] = SET_BITS[flags][k] + <uint16_t>first
        memcpy(places + count, set_places, sizeof(set_places))
        count += BIT_COUNT[flags]
    return count


def has_avx2():
    return bool(cpu_has_avx2())
