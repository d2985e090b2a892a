/* What Cython cannot say: bit casts, atomics, the clock and the processor's features. */
#ifndef ORBOOST_PLATFORM_H
#define ORBOOST_PLATFORM_H

#include <stdint.h>
#include <string.h>

#if defined(_MSC_VER) && !defined(__clang__)
#define ORBOOST_MSVC
#include <intrin.h>
/* Before Visual Studio 2022, /fp:precise lets a * b + c fuse, which changes the last bit. */
#pragma fp_contract(off)
#endif
/* Define ORBOOST_PLAIN to build as for a processor that is neither of these. */
#if defined(ORBOOST_PLAIN)
#elif defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define ORBOOST_X86
#include <emmintrin.h>
#elif (defined(__aarch64__) && defined(__ARM_NEON) && !defined(__AARCH64EB__)) || defined(_M_ARM64)
#define ORBOOST_NEON
#include <arm_neon.h>
#endif

static inline int64_t bits_of(double value) {
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline double from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The first is the lowest. */
static inline uint64_t eight_bytes(const uint8_t *first) {
    uint64_t word;
    memcpy(&word, first, sizeof word);
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    word = __builtin_bswap64(word);
#endif
    return word;
}

typedef struct {
    int64_t neg_gradient, hessian;
} GradientPair;

/* Compilers do not reliably turn the two additions into one. */
static inline void add_pair(GradientPair *total, GradientPair term) {
#ifdef ORBOOST_X86
    __m128i both;
    memcpy(&both, &term, sizeof both);
    _mm_storeu_si128((__m128i *)total, _mm_add_epi64(_mm_loadu_si128((__m128i *)total), both));
#elif defined(ORBOOST_NEON)
    vst1q_s64(&total->neg_gradient, vaddq_s64(vld1q_s64(&total->neg_gradient), vld1q_s64(&term.neg_gradient)));
#else
    total->neg_gradient += term.neg_gradient;
    total->hessian += term.hessian;
#endif
}

/* The running sums of n pairs. */
static inline void add_up(const GradientPair *terms, size_t n, GradientPair *sums) {
    GradientPair total = {0, 0};
    size_t i;
    for (i = 0; i < n; i++) {
        add_pair(&total, terms[i]);
        sums[i] = total;
    }
}

#ifdef ORBOOST_MSVC
static inline int64_t shared_add(int64_t *at, int64_t n) { return _InterlockedExchangeAdd64(at, n) + n; }
static inline int64_t shared_read(int64_t *at) { return _InterlockedOr64(at, 0); }
#else
static inline int64_t shared_add(int64_t *at, int64_t n) { return __atomic_add_fetch(at, n, __ATOMIC_ACQ_REL); }
static inline int64_t shared_read(int64_t *at) { return __atomic_load_n(at, __ATOMIC_ACQUIRE); }
#endif

static inline void spin_once(void) {
#ifdef ORBOOST_X86
    _mm_pause();
#elif defined(ORBOOST_NEON) && defined(__GNUC__)
    __asm__ volatile("yield");
#endif
}

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#define NOMINMAX
#include <windows.h>
static inline int64_t milliseconds(void) { return (int64_t)GetTickCount64(); }
static inline void yield_core(void) { SwitchToThread(); }
static inline void nap(void) { Sleep(1); }
#else
#include <sched.h>
#include <time.h>
static inline int64_t milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
static inline void yield_core(void) { sched_yield(); }
static inline void nap(void) {
    struct timespec length = {0, 50000};
    nanosleep(&length, NULL);
}
#endif

#ifdef ORBOOST_X86
#ifndef ORBOOST_MSVC
#include <cpuid.h>
#endif
static inline unsigned cpu_register(int leaf, int which) {
#ifdef ORBOOST_MSVC
    int registers[4];
    __cpuidex(registers, leaf, 0);
#else
    unsigned registers[4];
    __cpuid_count(leaf, 0, registers[0], registers[1], registers[2], registers[3]);
#endif
    return (unsigned)registers[which];
}

static inline int cpu_has_avx2(void) {
    unsigned saved_state;
    const unsigned xsave_and_avx = 3u << 27;
    if (cpu_register(0, 0) < 7 || (cpu_register(1, 2) & xsave_and_avx) != xsave_and_avx) return 0;
#ifdef ORBOOST_MSVC
    saved_state = (unsigned)_xgetbv(0);
#else
    __asm__("xgetbv" : "=a"(saved_state) : "c"(0) : "edx");
#endif
    /* The system must also save the wide registers when it switches threads. */
    return (saved_state & 6) == 6 && (cpu_register(7, 1) & (1u << 5));
}
#else
static inline int cpu_has_avx2(void) { return 0; }
#endif

#endif
