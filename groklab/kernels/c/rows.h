/* Matrices; gathering their rows, and the sums that are its gradient. */
enum { ROWS_A_PIECE = 32 };

/* `down` and `right` are the steps to the next row and column. Outside a product, `right` is 1.
 * With `down` 0, one row stands for all. With no data, the matrix is absent. */
typedef struct {
    float *data;
    long rows, columns, down, right;
} Matrix;

INLINE float *row(Matrix m, long r) { return m.data + r * m.down; }
INLINE long picked(const int64_t *index, long r) { return index ? index[r] : r; }

#define EACH_ROW_OF_PIECE(rows) \
    for (long r = piece * ROWS_A_PIECE; r < MIN(rows, (piece + 1) * ROWS_A_PIECE); r++)

typedef struct {
    Matrix out, table, plus;
    const int64_t *index, *plus_index; /* without one, each row is its own */
    long relu;
} Gather;

static void gather_rows(const void *job, long piece) {
    const Gather g = *(const Gather *)job;
    EACH_ROW_OF_PIECE(g.out.rows) {
        const float *from = row(g.table, picked(g.index, r)), *plus = row(g.plus, picked(g.plus_index, r));
        EACH_VECTOR(g.out.columns) {
            Vector value = load(from + i, n);
            if (g.plus.data) value += load(plus + i, n);
            store(row(g.out, r) + i, n, g.relu ? larger(repeated(0), value) : value);
        }
    }
}

/* out = table[index] + plus[plus_index] */
void gather(const Gather *g) { share(gather_rows, g, PIECES(g->out.rows, ROWS_A_PIECE)); }

static void clear(Matrix m) {
    for (long r = 0; r < (m.down ? m.rows : 1); r++) EACH_VECTOR(m.columns) store(row(m, r) + i, n, repeated(0));
}

typedef struct {
    Matrix table, terms;
    const int64_t *index;
    long begun; /* the table holds earlier terms */
} Scatter;

/* table[index] += terms, from the first row to the last. */
void scatter(const Scatter *job) {
    const Scatter s = *job;
    if (!s.begun) clear(s.table);
    for (long r = 0; r < s.terms.rows; r++)
        add_scaled(row(s.table, picked(s.index, r)), 1, row(s.terms, r), s.terms.columns);
}
