/* Rounding to bf16, and the functions that libm would round differently from system to system. */

/* To the nearest bf16 number, and a tie to the even one. */
INLINE Vector rounded(Vector v) {
    Bits bits = (Bits)v;
    return (Vector)((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
}

INLINE Vector magnitude(Vector v) { return (Vector)((Bits)v & 0x7fffffff); }

/* By Horner's rule, with the highest power's coefficient first. */
#define POLYNOMIAL(x, ...) ({ \
    static const float terms[] = {__VA_ARGS__}; \
    Vector value = repeated(terms[0]); \
    UNROLLED for (int power = 1; power < sizeof terms / sizeof *terms; power++) \
        value = fused(value, x, repeated(terms[power])); \
    value; })

/* e^x for x ≤ 0, as 2^k e^r. It is 0 below -87.7. */
INLINE Vector exponential(Vector x) {
    const float shift = 0x1.8p23f + 127; /* adding it rounds k, and leaves k + 127 in the last bits */
    x = larger(repeated(-88), x);
    Vector shifted = fused(x, repeated(1.44269502f), repeated(shift)), k = shifted - shift;
    Vector r = fused(k, repeated(1.90465421e-9f), fused(k, repeated(-0.693147182f), x));
    return (Vector)((Bits)shifted << 23) *
           POLYNOMIAL(r, 0.00138145697f, 0.008368738f, 0.041668389f, 0.166665211f, 0.49999994f, 1, 1);
}

INLINE Vector sigmoid(Vector x) {
    Vector e = exponential(-magnitude(x));
    return choose(x > 0, repeated(1), e) / (1 + e);
}

/* x Φ(x). The tail Φ(−|x|) is e^(−x²/2) times a polynomial in t, fitted to within 1e-7. */
INLINE Vector gelu(Vector x, Vector *slope) {
    Vector t = 1 / fused(magnitude(x), repeated(0.3125f), repeated(1)), bell = exponential(-0.5f * x * x);
    Vector tail = t * bell * POLYNOMIAL(t, 0.0310212448f, -0.116916813f, 0.105984613f, 0.0290030949f,
                                        0.086561799f, 0.115741096f, 0.123871677f, 0.124733329f);
    Vector share = choose(x > 0, 1 - tail, tail);
    *slope = fused(0.398942292f * x, bell, share);
    return x * share;
}

/* The float64 ones are Taylor series. */
INLINE double from_bits(uint64_t bits) { return (union { uint64_t bits; double value; }){bits}.value; }
INLINE uint64_t bits_of(double value) { return (union { double value; uint64_t bits; }){value}.bits; }
#define LN2 0x1.62e42fefa39efp-1

/* It is 0 below -708.8, and infinite above 709.4. */
INLINE double exp64(double x) {
    const double shift = 0x1.8p52 + 1023;
    x = x < -709 ? -709 : x > 710 ? 710 : x;
    double shifted = fma(x, 0x1.71547652b82fep0, shift), k = shifted - shift;
    double r = fma(k, -0x1.abc9e3b39803fp-56, fma(k, -LN2, x)), series = 1;
    UNROLLED for (int i = 13; i; i--) series = fma(series, r * (1.0 / i), 1);
    return from_bits(bits_of(shifted) << 52) * series;
}

/* x = 2^k m with m between √½ and √2, and log m = 2 atanh s. */
INLINE double log64(double x) {
    int64_t k = (int64_t)(bits_of(x) - bits_of(0x1.6a09e667f3bcdp-1)) >> 52;
    double m = from_bits(bits_of(x) - ((uint64_t)k << 52)), s = (m - 1) / (m + 1), series = 0;
    UNROLLED for (int i = 21; i > 0; i -= 2) series = fma(series, s * s, 1.0 / i);
    return x > 0 && x < INFINITY ? fma((int)k, LN2, 2 * s * series) : x == 0 ? -INFINITY : x > 0 ? x : NAN;
}

/* cos 2πx */
INLINE double cos_turns64(double x) {
    double angle = 0x1.921fb54442d18p2 * (x - rint(x)), series = 1;
    UNROLLED for (int i = 28; i; i -= 2) series = fma(series, angle * angle * (-1.0 / (i * (i - 1))), 1);
    return series;
}
