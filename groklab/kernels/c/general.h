/* The few operations from which general.py makes all the others. Arrays are contiguous. */
typedef struct {
    long length;
    double *x;
} Elementwise;

#define IN_PLACE(name, function) \
    void name(const Elementwise *job) { \
        const Elementwise e = *job; \
        for (long i = 0; i < e.length; i++) e.x[i] = function(e.x[i]); \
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

/* As `dot`, or without y as `sum`, in float64. */
INLINE double dot64(const double *x, const double *y, long n) {
    double sums[SUMS] = {0};
    for (; n >= SUMS; n -= SUMS, x += SUMS, y += y ? SUMS : 0)
        for (int j = 0; j < SUMS; j++) sums[j] = y ? fma(x[j], y[j], sums[j]) : x[j] + sums[j];
    for (int j = 0; j < n; j++) sums[j] = y ? fma(x[j], y[j], sums[j]) : x[j] + sums[j];
    for (int half = SUMS / 2; half; half /= 2)
        for (int j = 0; j < half; j++) sums[j] += sums[j + half];
    return sums[0];
}

INLINE void add_scaled64(double *restrict to, double weight, const double *restrict from, long length) {
    for (long i = 0; i < length; i++) to[i] = fma(weight, from[i], to[i]);
}

typedef struct {
    long outer, terms, inner;
    const double *x;
    double *out; /* [outer][inner], which starts at 0 */
} Sums;

/* Over the middle of x[outer][terms][inner]: along rows as `sum` does, and down columns in order. */
void sums(const Sums *s) {
    for (long i = 0; i < s->outer; i++) {
        const double *x = s->x + i * s->terms * s->inner;
        if (s->inner == 1)
            s->out[i] = dot64(x, NULL, s->terms);
        else
            for (long t = 0; t < s->terms; t++) add_scaled64(s->out + i * s->inner, 1, x + t * s->inner, s->inner);
    }
}

typedef struct {
    long rows, width;
    double *table;
    const double *terms;
    const int64_t *index;
} Scatter64;

void scatter64(const Scatter64 *s) {
    for (long r = 0; r < s->rows; r++)
        add_scaled64(s->table + s->index[r] * s->width, 1, s->terms + r * s->width, s->width);
}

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
            _Pragma("omp simd") for (long j = 0; j < p.columns; j++)
                UNROLLED for (int t = 0; t < BLOCK; t++) out[j] = fma(a[t], b[t * p.columns + j], out[j]);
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
