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

/* sides[i] is 1 if bit bins[i] of a 32-byte set is on, else 0. n is a multiple of 32. */
static inline void find_in_set(const uint8_t *bins, const uint8_t *set, uint8_t *sides, size_t n) {
    size_t i;
#ifdef __AVX2__
    const __m256i low = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)set));
    const __m256i high = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)(set + 16)));
    const __m256i bits = _mm256_set1_epi64x((long long)0x8040201008040201ULL);
    const __m256i fifteen = _mm256_set1_epi8(15);
    for (i = 0; i < n; i += 32) {
        __m256i bin = _mm256_loadu_si256((const __m256i *)(bins + i));
        __m256i place = _mm256_and_si256(_mm256_srli_epi16(bin, 3), fifteen);
        __m256i byte = _mm256_blendv_epi8(
            _mm256_shuffle_epi8(low, place), _mm256_shuffle_epi8(high, place), bin);
        __m256i bit = _mm256_shuffle_epi8(bits, _mm256_and_si256(bin, fifteen));
        __m256i side = _mm256_min_epu8(_mm256_and_si256(byte, bit), _mm256_set1_epi8(1));
        _mm256_storeu_si256((__m256i *)(sides + i), side);
    }
#else
    for (i = 0; i < n; i++) sides[i] = (set[bins[i] >> 3] >> (bins[i] & 7)) & 1;
#endif
}

#endif
