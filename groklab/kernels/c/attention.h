/* Softmax attention. Gradients are added up in the order of the output's rows. */

INLINE void score(const Mixer *m, Read read, long d) {
    float *scores = row(m->kept, read.out), scale = 1 / sqrtf(d);
    for (long h = 0; h < m->heads; h++) {
        const float *q = row(m->values.q, read.query) + h * d;
        float found[POSITIONS], most = -INFINITY;
        UNROLLED for (long j = 0; j < POSITIONS; j++) {
            found[j] = j > read.last ? -INFINITY : scale * dot(q, row(m->values.k, read.past[j]) + h * d, d);
            most = found[j] > most ? found[j] : most;
        }
        UNROLLED for (long j = 0; j < POSITIONS; j++) scores[j * m->heads + h] = found[j] - most;
    }
}

/* `kept` holds the exponentials of the scores, and is left holding the weights. */
INLINE void attend(const Mixer *m, Read read, long d) {
    for (long h = 0; h < m->heads; h++) {
        float *weights = row(m->kept, read.out) + h, sum = 0;
        EACH_PAST sum += weights[j * m->heads];
        EACH_PAST weights[j * m->heads] /= sum;
        EACH_VECTOR(d) {
            Vector out = {0};
            EACH_PAST out = fused(repeated(weights[j * m->heads]), load(row(m->values.v, read.past[j]) + h * d + i, n), out);
            store(row(m->out, read.out) + h * d + i, n, out);
        }
    }
}

INLINE void attend_backward(const Mixer *m, Read read, long d) {
    const Tables values = m->values, of = m->gradients;
    const float *weights = row(m->kept, read.out), *gradient = row(m->out, read.out), scale = 1 / sqrtf(d);
    float of_scores[m->heads][POSITIONS];
    for (long h = 0; h < m->heads; h++) {
        float of_weights[POSITIONS] = {0}, mean = 0;
        EACH_PAST of_weights[j] = dot(gradient + h * d, row(values.v, read.past[j]) + h * d, d);
        EACH_PAST mean = fmaf(weights[j * m->heads + h], of_weights[j], mean);
        EACH_PAST of_scores[h][j] = weights[j * m->heads + h] * (of_weights[j] - mean) * scale;
    }
    for (long h = 0, at = 0; h < m->heads; h++, at += d)
        EACH_PAST {
            add_scaled(row(of.v, read.past[j]) + at, weights[j * m->heads + h], gradient + at, d);
            add_scaled(row(of.k, read.past[j]) + at, of_scores[h][j], row(values.q, read.query) + at, d);
            add_scaled(row(of.q, read.query) + at, of_scores[h][j], row(values.k, read.past[j]) + at, d);
        }
}

static void attend_rows(const void *job, long piece) {
    const Mixer m = *(const Mixer *)job;
    EACH_ROW_OF_PIECE(m.out.rows) FOR_ITS_HEADS(score, &m, r);
    EACH_ROW_OF_PIECE(m.out.rows)
        EACH_VECTOR(m.kept.columns) store(row(m.kept, r) + i, n, exponential(load(row(m.kept, r) + i, n)));
    EACH_ROW_OF_PIECE(m.out.rows) FOR_ITS_HEADS(attend, &m, r);
}

void attention(const Mixer *m) { share(attend_rows, m, PIECES(m->out.rows, ROWS_A_PIECE)); }

void attention_backward(const Mixer *job) {
    const Mixer m = *job;
    clear_tables(m.gradients);
    for (long r = 0; r < m.out.rows; r++) FOR_ITS_HEADS(attend_backward, &m, r);
}
