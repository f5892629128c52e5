/* Gated DeltaNet, read backwards as in models/gdn.py. A row of gates is each head's α, then each β. */

/* What one head's read passes through at each position, from the last to the first. */
typedef struct {
    float match, scale; /* the residual query's dot product with the key; the α since, over √d */
} Stage;

/* `residuals` is [position][head][d], and `stages` [position][head]. */
INLINE void carry_query(const Mixer *m, Read read, long d, float *residuals, Stage *stages) {
    long heads = m->heads, width = heads * d;
    EACH_VECTOR(width) store(residuals + read.last * width + i, n, load(row(m->values.q, read.query) + i, n));
    for (long h = 0; h < heads; h++) stages[read.last * heads + h].scale = 1 / sqrtf(d);
    for (long j = read.last; j >= 0; j--)
        for (long h = 0; h < heads; h++) {
            const float *k = row(m->values.k, read.past[j]) + h * d, *gates = row(m->values.gates, read.past[j]);
            float *residual = residuals + j * width + h * d;
            Stage *stage = stages + j * heads + h;
            stage->match = dot(residual, k, d);
            if (!j) continue;
            stage[-heads].scale = stage->scale * gates[h];
            Vector erased = repeated(-(gates[heads + h] * stage->match));
            EACH_VECTOR(d) store(residual - width + i, n, fused(erased, load(k + i, n), load(residual + i, n)));
        }
}

INLINE void recall(const Mixer *m, Read read, long d) {
    long heads = m->heads;
    float residuals[POSITIONS * heads * d];
    Stage stages[POSITIONS * heads];
    carry_query(m, read, d, residuals, stages);
    for (long h = 0; h < heads; h++)
        EACH_VECTOR(d) {
            Vector out = {0};
            for (long j = 0; j <= read.last; j++) {
                Stage stage = stages[j * heads + h];
                float weight = stage.scale * (row(m->values.gates, read.past[j])[heads + h] * stage.match);
                out = fused(repeated(weight), load(row(m->values.v, read.past[j]) + h * d + i, n), out);
            }
            store(row(m->out, read.out) + h * d + i, n, out);
        }
}

INLINE void recall_backward(const Mixer *m, Read read, long d) {
    long heads = m->heads, width = heads * d;
    float residuals[POSITIONS * width], of_residual[width], of_scale[heads];
    Stage stages[POSITIONS * heads];
    carry_query(m, read, d, residuals, stages);
    EACH_VECTOR(width) store(of_residual + i, n, repeated(0));
    for (long h = 0; h < heads; h++) of_scale[h] = 0;
    const Tables values = m->values, of = m->gradients;
    for (long j = 0; j <= read.last; j++)
        for (long h = 0, at = 0, r = read.past[j]; h < heads; h++, at += d) {
            const float *gradient = row(m->out, read.out) + at, *k = row(values.k, r) + at;
            Stage stage = stages[j * heads + h];
            float alpha = row(values.gates, r)[h], beta = row(values.gates, r)[heads + h];
            float written = beta * stage.match, of_weight = dot(gradient, row(values.v, r) + at, d);
            float of_written = stage.scale * of_weight - dot(of_residual + at, k, d);
            row(of.gates, r)[h] += of_scale[h] * stage.scale;
            row(of.gates, r)[heads + h] += of_written * stage.match;
            of_scale[h] = of_scale[h] * alpha + written * of_weight;
            add_scaled(row(of.v, r) + at, stage.scale * written, gradient, d);
            add_scaled(row(of.k, r) + at, -written, of_residual + at, d);
            add_scaled(row(of.k, r) + at, of_written * beta, residuals + j * width + at, d);
            add_scaled(of_residual + at, of_written * beta, k, d);
        }
    add_scaled(row(of.q, read.query), 1, of_residual, width);
}

static void recall_rows(const void *job, long piece) {
    const Mixer m = *(const Mixer *)job;
    EACH_ROW_OF_PIECE(m.out.rows) FOR_ITS_HEADS(recall, &m, r);
}

void gdn(const Mixer *m) { share(recall_rows, m, PIECES(m->out.rows, ROWS_A_PIECE)); }

void gdn_backward(const Mixer *job) {
    const Mixer m = *job;
    clear_tables(m.gradients);
    for (long r = 0; r < m.out.rows; r++) FOR_ITS_HEADS(recall_backward, &m, r);
}

typedef struct {
    Matrix gates, gradient;
} Gates;

/* The sigmoid in place or, given a gradient, its slope times that gradient in place. */
void gate(const Gates *g) {
    for (long r = 0; r < g->gates.rows; r++)
        EACH_VECTOR(g->gates.columns) {
            float *value = row(g->gates, r) + i, *gradient = row(g->gradient, r) + i;
            if (g->gradient.data)
                store(gradient, n, load(gradient, n) * (1 - load(value, n)) * load(value, n));
            else
                store(value, n, sigmoid(load(value, n)));
        }
}

/* The norm of each head's query or key: an RMSNorm with a gain, and without one to length 1. */
typedef struct {
    Matrix out, x; /* backward, `out` is the output's gradient, and becomes that of x */
    Matrix scales; /* [row][head] */
    const float *gain;
    double epsilon;
    float *of_gain;
} HeadNorm;

INLINE void normalise_heads(const HeadNorm m, long r, long d) {
    float *scales = row(m.scales, r), count = m.gain ? d : 1;
    for (long h = 0; h < m.scales.columns; h++)
        scales[h] = 1 / sqrtf(dot(row(m.x, r) + h * d, row(m.x, r) + h * d, d) / count + (float)m.epsilon);
    for (long h = 0; h < m.scales.columns; h++)
        EACH_VECTOR(d) {
            Vector z = load(row(m.x, r) + h * d + i, n) * scales[h];
            store(row(m.out, r) + h * d + i, n, m.gain ? z * load(m.gain + i, n) : z);
        }
}

INLINE void normalise_heads_backward(const HeadNorm m, long r, long d) {
    for (long h = 0; h < m.scales.columns; h++) {
        float *x = row(m.x, r) + h * d, *gradient = row(m.out, r) + h * d, scale = row(m.scales, r)[h];
        if (m.gain) EACH_VECTOR(d) {
            store(m.of_gain + i, n, fused(load(gradient + i, n), load(x + i, n) * scale, load(m.of_gain + i, n)));
            store(gradient + i, n, load(gradient + i, n) * load(m.gain + i, n));
        }
        Vector slope = repeated(-(dot(gradient, x, d) * scale * scale / (m.gain ? d : 1)));
        EACH_VECTOR(d) store(gradient + i, n, fused(slope, load(x + i, n), load(gradient + i, n)) * scale);
    }
}

static void normalise_heads_of_rows(const void *job, long piece) {
    const HeadNorm m = *(const HeadNorm *)job;
    long d = m.x.columns / m.scales.columns;
    EACH_ROW_OF_PIECE(m.x.rows) d == USUAL_HEAD ? normalise_heads(m, r, USUAL_HEAD) : normalise_heads(m, r, d);
}

void head_norm(const HeadNorm *m) { share(normalise_heads_of_rows, m, PIECES(m->x.rows, ROWS_A_PIECE)); }

void head_norm_backward(const HeadNorm *job) {
    const HeadNorm m = *job;
    long d = m.x.columns / m.scales.columns;
    if (m.gain) memset(m.of_gain, 0, d * sizeof(float));
    for (long r = 0; r < m.x.rows; r++)
        d == USUAL_HEAD ? normalise_heads_backward(m, r, USUAL_HEAD) : normalise_heads_backward(m, r, d);
}
