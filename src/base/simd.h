/* Vector steps that compilers do not find by themselves. Each has a plain form with the same bits. */
#ifndef ORBOOST_SIMD_H
#define ORBOOST_SIMD_H

#include "platform.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

static inline void prefetch(const void *address) {
#ifdef ORBOOST_X86
    _mm_prefetch((const char *)address, _MM_HINT_T0);
#elif defined(__GNUC__)
    __builtin_prefetch(address);
#endif
}

/* total[k] += x * values[k], for eight k. */
static inline void add_scaled(double *total, double x, const double *values) {
    int k;
#ifdef __AVX2__
    for (k = 0; k < 8; k += 4) {
        __m256d term = _mm256_mul_pd(_mm256_set1_pd(x), _mm256_loadu_pd(values + k));
        _mm256_storeu_pd(total + k, _mm256_add_pd(_mm256_loadu_pd(total + k), term));
    }
#else
    for (k = 0; k < 8; k++) total[k] += x * values[k];
#endif
}

/* The same with each product rounded to an integer, by adding `rounder` as to_fixed does. */
static inline void add_rounded(int64_t *total, double x, const double *values, double rounder) {
    int k;
#ifdef __AVX2__
    for (k = 0; k < 8; k += 4) {
        __m256d offset = _mm256_set1_pd(rounder);
        __m256d term = _mm256_mul_pd(_mm256_set1_pd(x), _mm256_loadu_pd(values + k));
        __m256i whole = _mm256_sub_epi64(
            _mm256_castpd_si256(_mm256_add_pd(term, offset)), _mm256_castpd_si256(offset));
        __m256i *at = (__m256i *)(total + k);
        _mm256_storeu_si256(at, _mm256_add_epi64(_mm256_loadu_si256(at), whole));
    }
#else
    for (k = 0; k < 8; k++) total[k] += bits_of(x * values[k] + rounder) - bits_of(rounder);
#endif
}

#endif
