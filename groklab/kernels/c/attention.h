/* Softmax attention. Gradients are added up in the order of the output's rows. */

/* The weights of one read, as [position][head]. */
INLINE void find_pattern(const Mixer *m, Read read, long d, float *pattern) {
    long heads = m->heads;
    const float *q = row(m->values.q, read.query), scale = 1 / sqrtf(d);
    for (long h = 0; h < heads; h++) {
        float most = -INFINITY;
        for (long j = 0; j <= read.last; j++) {
            float score = scale * dot(q + h * d, row(m->values.k, read.past[j]) + h * d, d);
            pattern[j * heads + h] = score, most = score > most ? score : most;
        }
        for (long j = 0; j <= read.last; j++) pattern[j * heads + h] -= most;
    }
    EACH_VECTOR((read.last + 1) * heads) store(pattern + i, n, exponential(load(pattern + i, n)));
    for (long h = 0; h < heads; h++) {
        float sum = 0;
        for (long j = 0; j <= read.last; j++) sum += pattern[j * heads + h];
        for (long j = 0; j <= read.last; j++) pattern[j * heads + h] /= sum;
    }
}

INLINE void attend(const Mixer *m, Read read, long d) {
    float pattern[POSITIONS * m->heads + LANES];
    find_pattern(m, read, d, pattern);
    for (long h = 0; h < m->heads; h++)
        EACH_VECTOR(d) {
            Vector out = {0};
            for (long j = 0; j <= read.last; j++)
                out = fused(repeated(pattern[j * m->heads + h]), load(row(m->values.v, read.past[j]) + h * d + i, n), out);
            store(row(m->out, read.out) + h * d + i, n, out);
        }
}

INLINE void attend_backward(const Mixer *m, Read read, long d) {
    float pattern[POSITIONS * m->heads + LANES], scale = 1 / sqrtf(d);
    find_pattern(m, read, d, pattern);
    const Tables values = m->values, of = m->gradients;
    for (long h = 0, at = 0; h < m->heads; h++, at += d) {
        const float *gradient = row(m->out, read.out) + at;
        float of_weight[POSITIONS], mean = 0;
        for (long j = 0; j <= read.last; j++) {
            of_weight[j] = dot(gradient, row(values.v, read.past[j]) + at, d);
            mean = fmaf(pattern[j * m->heads + h], of_weight[j], mean);
        }
        for (long j = 0; j <= read.last; j++) {
            float weight = pattern[j * m->heads + h], of_score = weight * (of_weight[j] - mean) * scale;
            add_scaled(row(of.v, read.past[j]) + at, weight, gradient, d);
            add_scaled(row(of.k, read.past[j]) + at, of_score, row(values.q, read.query) + at, d);
            add_scaled(row(of.q, read.query) + at, of_score, row(values.k, read.past[j]) + at, d);
        }
    }
}

static void attend_rows(const void *job, long piece) {
    const Mixer m = *(const Mixer *)job;
    EACH_ROW_OF_PIECE(m.out.rows) FOR_ITS_HEADS(attend, &m, r);
}

void attention(const Mixer *m) { share(attend_rows, m, PIECES(m->out.rows, ROWS_A_PIECE)); }

void attention_backward(const Mixer *job) {
    const Mixer m = *job;
    clear_tables(m.gradients);
    for (long r = 0; r < m.out.rows; r++) FOR_ITS_HEADS(attend_backward, &m, r);
}
