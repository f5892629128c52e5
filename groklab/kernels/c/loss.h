/* Cross-entropy in fp32, with its gradient and the count of right answers. */
typedef struct {
    Matrix logits, gradient; /* the gradient may be absent */
    const int64_t *answers;
    const float *weights; /* without them, each row has `weight` */
    double weight;
    double *totals; /* the weighted losses, added from the first row on; how many rows are right */
} CrossEntropy;

INLINE float largest(const float *x, long length) {
    Vector most = repeated(x[0]);
    if (length < LANES)
        for (long i = 0; i < length; i++) most = larger(repeated(x[i]), most);
    else
        EACH_VECTOR(length) most = larger(load(x + MIN(i, length - LANES), LANES), most);
    UNROLLED for (int done = 1; done < LANES; done *= 2)
        most = larger(interleaved(most, most, 0), interleaved(most, most, 1));
    return most[0];
}

/* Whether no earlier logit is as large as the answer's. */
INLINE int is_first(const float *x, long answer) {
    Vector ties = {0};
    for (long i = 0; i + LANES <= answer; i += LANES) ties += choose(load(x + i, LANES) == x[answer], repeated(1), repeated(0));
    for (long i = answer / LANES * LANES; i < answer; i++)
        if (x[i] == x[answer]) return 0;
    return tree(ties) == 0;
}

void cross_entropy(const CrossEntropy *job) {
    const CrossEntropy c = *job;
    long classes = c.logits.columns, right = 0;
    float scratch[classes], most[ROWS_A_PIECE];
    double loss = 0, sums[ROWS_A_PIECE] = {0};
    for (long piece = 0; piece * ROWS_A_PIECE < c.logits.rows; piece++) {
        EACH_ROW_OF_PIECE(c.logits.rows) most[r % ROWS_A_PIECE] = largest(row(c.logits, r), classes);
        EACH_ROW_OF_PIECE(c.logits.rows) {
            float *x = row(c.logits, r), *odds = c.gradient.data ? row(c.gradient, r) : scratch;
            EACH_VECTOR(classes) store(odds + i, n, exponential(load(x + i, n) - most[r % ROWS_A_PIECE]));
            sums[r % ROWS_A_PIECE] = sum(odds, classes);
        }
        if (c.gradient.data) EACH_ROW_OF_PIECE(c.logits.rows) {
            float *odds = row(c.gradient, r), each = 1 / (float)sums[r % ROWS_A_PIECE];
            float weight = c.weights ? c.weights[r] : c.weight, of_answer = (odds[c.answers[r]] * each - 1) * weight;
            EACH_VECTOR(classes) store(odds + i, n, load(odds + i, n) * each * weight);
            odds[c.answers[r]] = of_answer;
        }
        IN_VECTORS for (long r = 0; r < ROWS_A_PIECE; r++) sums[r] = log64(sums[r]);
        EACH_ROW_OF_PIECE(c.logits.rows) {
            float *x = row(c.logits, r), behind = most[r % ROWS_A_PIECE] - x[c.answers[r]];
            loss += (c.weights ? c.weights[r] : c.weight) * ((float)sums[r % ROWS_A_PIECE] + behind);
            right += !c.gradient.data && behind == 0 && is_first(x, c.answers[r]);
        }
    }
    c.totals[0] = loss, c.totals[1] = right;
}
