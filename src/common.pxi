cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np


cdef extern from "platform.h" nogil:
    ctypedef struct Pair:
        int64_t pull   # minus the loss's slope in the potential: up - down
        int64_t curve  # its curvature: up + down

    int64_t bits_of(double value)
    double from_bits(uint64_t bits)
    void add_pair(Pair* total, Pair term)
    int64_t shared_add(int64_t* at, int64_t n)
    int64_t shared_read(int64_t* at)
    void spin_once()
    void yield_core()
    void nap()
    int64_t milliseconds()
    int cpu_has_avx2()


ctypedef fused real:
    float
    double

ctypedef fused bin_code:
    uint8_t
    uint32_t

cdef enum:
    BLOCK = 256       # rows whose scratch values stay in the first-level cache
    MISSING_BIN = 0   # values are in bins 1, 2, ...; a category's bin is its code plus one
    MASK_BYTES = 32   # a set of bins, one bit each

cdef enum Rule:
    MISSING_LEFT = 0
    MISSING_RIGHT = 1
    BY_CATEGORY = 2

PAIR = np.dtype([("pull", np.int64), ("curve", np.int64)])


cdef inline Pair minus(Pair a, Pair b) noexcept nogil:
    a.pull -= b.pull
    a.curve -= b.curve
    return a


cdef inline bint in_mask(const uint8_t* mask, Py_ssize_t bin) noexcept nogil:
    return (mask[bin >> 3] >> (bin & 7)) & 1


def has_avx2():
    return bool(cpu_has_avx2())
