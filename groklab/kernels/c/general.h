/* The few operations from which general.py makes all the others. Arrays are contiguous. */
typedef struct {
    long length;
    double *x;
} Elementwise;

#define IN_PLACE(name, function) \
    void name(const Elementwise *job) { \
        const Elementwise e = *job; \
        IN_VECTORS for (long i = 0; i < e.length; i++) e.x[i] = function(e.x[i]); \
    }
IN_PLACE(each_exp, exp64)
IN_PLACE(each_log, log64)
IN_PLACE(each_sqrt, sqrt)
IN_PLACE(each_cos_turns, cos_turns64)

typedef struct {
    long length;
    const float *x;
    float *out, *slopes;
} Gelu;

void each_gelu(const Gelu *g) {
    EACH_VECTOR(g->length) {
        Vector slope;
        store(g->out + i, n, gelu(load(g->x + i, n), &slope));
        store(g->slopes + i, n, slope);
    }
}

INLINE double total64(double sums[SUMS]) {
    UNROLLED for (int half = SUMS / 2; half; half /= 2)
        UNROLLED for (int j = 0; j < half; j++) sums[j] += sums[j + half];
    return sums[0];
}

INLINE double dot64(const double *x, const double *y, long n) {
    double sums[SUMS] = {0};
    for (; n >= SUMS; n -= SUMS, x += SUMS, y += SUMS)
        UNROLLED for (int j = 0; j < SUMS; j++) sums[j] = fma(x[j], y[j], sums[j]);
    for (int j = 0; j < n; j++) sums[j] = fma(x[j], y[j], sums[j]);
    return total64(sums);
}

INLINE void add_scaled64(double *restrict to, double weight, const double *restrict from, long length) {
    IN_VECTORS for (long i = 0; i < length; i++) to[i] = fma(weight, from[i], to[i]);
}

typedef struct {
    long outer, terms, inner;
    const void *x;
    long is_wide;         /* x is float64, and not fp32 */
    double *out;          /* [outer][inner] or, with an index, a table of such rows */
    const int64_t *index; /* the row of `out` to which each of x's rows is added */
} Sums;

INLINE double term_at(Sums s, long at, int is_wide) {
    return is_wide ? ((const double *)s.x)[at] : ((const float *)s.x)[at];
}

INLINE void add_terms(Sums s, int is_wide) {
    for (long i = 0, at = 0; i < s.outer; i++)
        if (s.inner == 1 && !s.index) {
            double sums[SUMS] = {0};
            long n = s.terms;
            for (; n >= SUMS; n -= SUMS, at += SUMS)
                UNROLLED for (int j = 0; j < SUMS; j++) sums[j] += term_at(s, at + j, is_wide);
            for (int j = 0; j < n; j++) sums[j] += term_at(s, at++, is_wide);
            s.out[i] += total64(sums);
        } else
            for (long t = 0; t < s.terms; t++, at += s.inner) {
                double *out = s.out + (s.index ? s.index[t] : i) * s.inner;
                IN_VECTORS for (long j = 0; j < s.inner; j++) out[j] += term_at(s, at + j, is_wide);
            }
}

/* Over the middle of x[outer][terms][inner], in float64: along rows as `sum` does, and down columns in order. */
void sums(const Sums *s) { s->is_wide ? add_terms(*s, 1) : add_terms(*s, 0); }

typedef struct {
    long count;
    Matrix out, a, b;
    long out_step, a_step, b_step; /* from one matrix to the next */
} Products;

void products(const Products *p) {
    Product one = {p->out, p->a, p->b};
    for (long i = 0; i < p->count; i++) {
        product(&one);
        one.out.data += p->out_step, one.a.data += p->a_step, one.b.data += p->b_step;
    }
}

typedef struct {
    long rows, terms, columns;
    double *out; /* it starts at 0 */
    const double *a, *b;
} Product64;

/* One chain for each output, as in fp32. A few rows of b at a time stay in the cache. */
void product64(const Product64 *job) {
    const Product64 p = *job;
    enum { BLOCK = 16 };
    long k = 0;
    for (; k + BLOCK <= p.terms; k += BLOCK)
        for (long i = 0; i < p.rows; i++) {
            double *restrict out = p.out + i * p.columns;
            const double *restrict a = p.a + i * p.terms + k, *restrict b = p.b + k * p.columns;
            IN_VECTORS for (long j = 0; j < p.columns; j++) {
                double sum = out[j];
                UNROLLED for (int t = 0; t < BLOCK; t++) sum = fma(a[t], b[t * p.columns + j], sum);
                out[j] = sum;
            }
        }
    for (; k < p.terms; k++)
        for (long i = 0; i < p.rows; i++)
            add_scaled64(p.out + i * p.columns, p.a[i * p.terms + k], p.b + k * p.columns, p.columns);
}

enum { OUT, OF_TABLE, OF_WEIGHTS };

/* out[r] = Σ_j weights[r][j] table[index[r][j]]. Whatever is written starts at 0. */
typedef struct {
    Matrix out, table, weights;
    const int64_t *index;
    long written; /* for a gradient, `out` holds the output's */
} Bags;

void bags(const Bags *job) {
    const Bags b = *job;
    for (long r = 0; r < b.weights.rows; r++)
        for (long j = 0; j < b.weights.columns; j++) {
            float *out = row(b.out, r), *weight = row(b.weights, r) + j;
            float *entry = row(b.table, b.index[r * b.weights.columns + j]);
            if (b.written == OUT) add_scaled(out, *weight, entry, b.out.columns);
            if (b.written == OF_TABLE) add_scaled(entry, *weight, out, b.out.columns);
            if (b.written == OF_WEIGHTS) *weight = dot(out, entry, b.out.columns);
        }
}
