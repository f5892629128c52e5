/* Vectors of fp32, and all that depends on their width.
 *
 * `n` is how many numbers are left in the row. Those past its end read as 0, and are not written.
 */
#if defined PLAIN
#define LANES 1
#elif defined __AVX512F__
#define LANES 16
#elif defined __AVX2__ && defined __FMA__
#define LANES 8
#else
#define LANES 4
#endif

typedef float Vector __attribute__((vector_size(4 * LANES)));
typedef float Unaligned __attribute__((vector_size(4 * LANES), aligned(4)));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));

/* A loop over a row, in which `i` is a vector's place and `n` is how many numbers are left. */
#define EACH_VECTOR(length) for (long i = 0, n = (length); n > 0; i += LANES, n -= LANES)
#define EACH_LANE UNROLLED for (int lane = 0; lane < LANES; lane++)

/* `condition` is a comparison of vectors. */
#define choose(condition, a, b) \
    ((Vector)(((Bits)(condition) & (Bits)(a)) | (~(Bits)(condition) & (Bits)(b))))

#if LANES > 4
#include <immintrin.h>
INLINE __m128 halved(__m256 v) { return _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1); }
INLINE float tree_of_four(__m128 v) { return v += _mm_movehl_ps(v, v), v[0] + v[1]; }
#endif

#if LANES == 16
#define repeated (Vector) _mm512_set1_ps
#define fused (Vector) _mm512_fmadd_ps
#define larger (Vector) _mm512_max_ps
#define root (Vector) _mm512_sqrt_ps
#define swapped_in_pairs(v) (Vector) _mm512_permute_ps(v, 0xb1)
#define MASK(n) ((n) > 0 ? (1 << (n)) - 1 : 0)
#define load_part(from, n) (Vector) _mm512_maskz_loadu_ps(MASK(n), from)
#define store_part(to, n, v) _mm512_mask_storeu_ps(to, MASK(n), v)
INLINE float tree(Vector v) {
    return tree_of_four(halved(_mm512_castps512_ps256(v) + _mm512_extractf32x8_ps(v, 1)));
}
/* The first halves of a and b, or the second, in turns: a[0], b[0], a[1], b[1]... */
INLINE Vector interleaved(Vector a, Vector b, int half) {
    Bits places = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    return _mm512_permutex2var_ps(a, (__m512i)(places + 8 * half), b);
}

#elif LANES == 8
#define repeated (Vector) _mm256_set1_ps
#define fused (Vector) _mm256_fmadd_ps
#define larger (Vector) _mm256_max_ps
#define root (Vector) _mm256_sqrt_ps
#define swapped_in_pairs(v) (Vector) _mm256_permute_ps(v, 0xb1)
#define MASK(n) _mm256_cmpgt_epi32(_mm256_set1_epi32(n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
#define load_part(from, n) (Vector) _mm256_maskload_ps(from, MASK(n))
#define store_part(to, n, v) _mm256_maskstore_ps(to, MASK(n), v)
INLINE float tree(Vector v) { return tree_of_four(halved(v)); }
INLINE Vector interleaved(Vector a, Vector b, int half) {
    Vector low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
    return half ? _mm256_permute2f128_ps(low, high, 0x31) : _mm256_permute2f128_ps(low, high, 0x20);
}

#else /* What those instructions mean. A compiler turns these loops into its CPU's own. */
#define BY_LANE(value) ({ Vector result; EACH_LANE result[lane] = (value); result; })
INLINE Vector repeated(float x) { return BY_LANE(x); }
#if defined __aarch64__ && LANES == 4
#include <arm_neon.h>
INLINE Vector fused(Vector a, Vector b, Vector c) { return vfmaq_f32(c, a, b); }
#else
INLINE Vector fused(Vector a, Vector b, Vector c) { return BY_LANE(fmaf(a[lane], b[lane], c[lane])); }
#endif
INLINE Vector larger(Vector a, Vector b) { return choose(a > b, a, b); }
INLINE Vector root(Vector v) { return BY_LANE(sqrtf(v[lane])); }
INLINE Vector swapped_in_pairs(Vector v) { return BY_LANE(v[(lane ^ 1) % LANES]); }
INLINE Vector load_part(const float *from, long n) { return BY_LANE(lane < n ? from[lane] : 0); }
INLINE void store_part(float *to, long n, Vector v) { EACH_LANE if (lane < n) to[lane] = v[lane]; }
INLINE float tree(Vector v) {
    for (int half = LANES / 2; half; half /= 2)
        for (int lane = 0; lane < half; lane++) v[lane] += v[lane + half];
    return v[0];
}
INLINE Vector interleaved(Vector a, Vector b, int half) {
    return BY_LANE((lane % 2 ? b : a)[(half * LANES + lane) / 2]);
}
#endif

INLINE Vector load(const float *from, long n) {
    return __builtin_expect(n >= LANES, 1) ? (Vector) * (const Unaligned *)from : load_part(from, n);
}

INLINE void store(float *to, long n, Vector v) {
    if (__builtin_expect(n >= LANES, 1))
        *(Unaligned *)to = v;
    else
        store_part(to, n, v);
}

/* A sum along a row is sixteen running sums, of every sixteenth term. Then the last eight are
 * added to the first eight, the last four of those to the first four, and so on. */
enum { SUMS = 16, SUM_VECTORS = SUMS / LANES };

INLINE float total(Vector sums[SUM_VECTORS]) {
    UNROLLED for (int half = SUM_VECTORS / 2; half; half /= 2)
        UNROLLED for (int j = 0; j < half; j++) sums[j] += sums[j + half];
    return tree(sums[0]);
}

INLINE float sum(const float *x, long n) {
    Vector sums[SUM_VECTORS] = {0};
    for (; n > 0; n -= SUMS, x += SUMS)
        UNROLLED for (int j = 0; j < SUM_VECTORS; j++) sums[j] += load(x + j * LANES, n - j * LANES);
    return total(sums);
}

INLINE float dot(const float *x, const float *y, long n) {
    Vector sums[SUM_VECTORS] = {0};
    for (; n > 0; n -= SUMS, x += SUMS, y += SUMS)
        UNROLLED for (int j = 0, at = 0; j < SUM_VECTORS; j++, at += LANES)
            sums[j] = fused(load(x + at, n - at), load(y + at, n - at), sums[j]);
    return total(sums);
}

/* to += weight × from */
INLINE void add_scaled(float *to, float weight, const float *from, long length) {
    EACH_VECTOR(length) store(to + i, n, fused(repeated(weight), load(from + i, n), load(to + i, n)));
}
