/* The two instructions of AVX-512 BF16 that the kernels use, as Intel's manual defines them.
 * With this included first, a CPU that has only AVX-512 runs the code that is meant for them. */
#include <immintrin.h>
#include <stdint.h>

#define __AVX512BF16__ 1
#define _mm512_dpbf16_ps(sums, a, b) dot_pairs(sums, (__m512i)(a), (__m512i)(b))
#define _mm512_cvtne2ps_pbh narrow_both

static inline __m512 dot_pairs(__m512 sums, __m512i a, __m512i b) {
    __m512i upper = _mm512_set1_epi32(0xffff0000);
    sums = _mm512_fmadd_ps((__m512)(a & upper), (__m512)(b & upper), sums);
    return _mm512_fmadd_ps((__m512)_mm512_slli_epi32(a, 16), (__m512)_mm512_slli_epi32(b, 16), sums);
}

static inline __m512i narrow_both(__m512 high, __m512 low) {
    union { __m512 halves[2]; uint32_t bits[32]; } given = {{low, high}};
    union { uint16_t bits[32]; __m512i whole; } result;
    for (int i = 0; i < 32; i++) result.bits[i] = (given.bits[i] + 0x7fff + (given.bits[i] >> 16 & 1)) >> 16;
    return result.whole;
}
