/* Gathering rows, and the sums that are its gradient, in the order in which PyTorch takes them.
 * A row's length is a multiple of LANES.
 */
enum { SLICES = 8, RUN = 16, LEVELS = 4 };

typedef struct {
    float *start;
    long step; /* 0 for one row that stands for all */
    const int64_t *index;
} Rows;

INLINE float *row(Rows rows, long r) {
    return rows.start + (rows.index ? rows.index[r] : r) * rows.step;
}

/* A share of a gradient: `count` rows, each of whose heads has a weight. */
typedef struct {
    Rows rows;
    long count, heads, d_head;
    const float *weights; /* [count, heads], times scale; NULL for 1 */
    float scale;
} Term;

INLINE Vector weight_of(const Term *term, long r, long h) {
    return repeated(term->weights ? term->weights[r * term->heads + h] * term->scale : 1);
}

/* For a row that stood for all. Rows are summed RUN at a time, and so are those sums. */
static void add_over_rows(Vector *total, Term term) {
    long each = term.d_head / LANES, vectors = term.heads * each;
    int shared = !term.rows.step; /* then the weights are summed first */
    Vector sums[LEVELS][vectors];
    memset(sums, 0, sizeof sums);
    for (long r = 0; r < term.count; r++) {
        const Vector *from = (Vector *)row(term.rows, r);
        for (long h = 0, i = 0; h < term.heads; h++)
            for (Vector weight = weight_of(&term, r, h); i < (h + 1) * each; i++)
                sums[0][i] += shared ? weight : weight * from[i];
        for (long level = 1, done = r + 1; level < LEVELS && done % RUN == 0; level++, done /= RUN)
            for (long i = 0; i < vectors; i++)
                sums[level][i] += sums[level - 1][i], sums[level - 1][i] = repeated(0);
    }
    for (long i = 0; i < vectors; i++) {
        Vector sum = sums[0][i] + sums[1][i] + sums[2][i] + sums[3][i];
        total[i] += shared ? sum * ((Vector *)term.rows.start)[i] : sum;
    }
}

/* For terms of one length, which are summed before they join the total. */
static void add_by_row(Rows total, const Term *terms, long count) {
    long heads = terms->heads, each = terms->d_head / LANES;
    Vector sum[heads * each];
    for (long r = 0, n = terms->count; r < n; r++) {
        Vector *to = (Vector *)row(total, r);
        for (long c = 0; c < count; c++) {
            const Term term = terms[c];
            const Vector *from = (Vector *)row(term.rows, r);
            for (long h = 0, i = 0; h < heads; h++)
                for (Vector weight = weight_of(&term, r, h); i < (h + 1) * each; i++) {
                    Vector value = weight * from[i];
                    if (c) value += sum[i];
                    if (c + 1 < count)
                        sum[i] = value;
                    else
                        to[i] += value;
                }
        }
    }
}

typedef struct {
    float *table, *out;
    const int64_t *index; /* each row of out's among the table's; without it, the same or the only */
    const float *plus;    /* a row to add to each, or NULL; backward, to add to the table's gradient */
    long table_rows, out_rows, width, out_step;
} Gather;

static Rows table_of(const Gather *g) {
    return (Rows){g->table, g->table_rows > 1 ? g->width : 0, g->index};
}

static void gather_slice(const void *job, long slice, int thread) {
    const Gather g = *(const Gather *)job;
    for (long r = g.out_rows * slice / SLICES; r < g.out_rows * (slice + 1) / SLICES; r++) {
        Vector *to = (Vector *)(g.out + r * g.out_step), *from = (Vector *)row(table_of(&g), r);
        for (long i = 0; i < g.width / LANES; i++) to[i] = from[i];
        for (long i = 0; g.plus && i < g.width / LANES; i++) to[i] += load(g.plus + i * LANES, LANES);
    }
}

void gather(Team *team, const Gather *g) { share(team, gather_slice, g, SLICES); }

/* Here table and out hold gradients. `plus` is as large as the table. */
void gather_backward(Team *team, const Gather *g) {
    Term term = {{g->out, g->out_step}, g->out_rows, 1, g->width};
    long size = g->table_rows * g->width;
    memset(g->table, 0, size * sizeof(float));
    if (g->table_rows > 1)
        add_by_row(table_of(g), &term, 1);
    else
        add_over_rows((Vector *)g->table, term);
    for (long i = 0; g->plus && i < size; i += LANES) *(Vector *)(g->table + i) += load(g->plus + i, LANES);
}
