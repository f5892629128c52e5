/* LayerNorm. */
typedef struct {
    Matrix out, x; /* backward, `out` is the gradient of x */
    const float *gain, *bias;
    float *moments; /* each row's mean, and 1 / its standard deviation */
    double epsilon;
    Matrix gradient, plus; /* `plus` joins the last rows of x's gradient */
    float *of_gain, *of_bias;
} Norm;

static void normalise_rows(const void *job, long piece) {
    const Norm m = *(const Norm *)job;
    long width = m.x.columns;
    /* A pass over the rows for each stage, so that one row need not wait for the one before. */
    EACH_ROW_OF_PIECE(m.x.rows) m.moments[2 * r] = sum(row(m.x, r), width) / width;
    EACH_ROW_OF_PIECE(m.x.rows) {
        float *centred = row(m.out, r), mean = m.moments[2 * r];
        EACH_VECTOR(width) store(centred + i, n, load(row(m.x, r) + i, n) - mean);
        m.moments[2 * r + 1] = 1 / sqrtf(dot(centred, centred, width) / width + (float)m.epsilon);
    }
    EACH_ROW_OF_PIECE(m.x.rows) {
        float *out = row(m.out, r), scale = m.moments[2 * r + 1];
        EACH_VECTOR(width)
            store(out + i, n, fused(load(out + i, n) * scale, load(m.gain + i, n), load(m.bias + i, n)));
    }
}

void norm(const Norm *m) { share(normalise_rows, m, PIECES(m->x.rows, ROWS_A_PIECE)); }

void norm_backward(const Norm *job) {
    const Norm m = *job;
    long width = m.x.columns, skipped = m.x.rows - m.plus.rows;
    float z[width], of_z[width];
    memset(m.of_gain, 0, sizeof z), memset(m.of_bias, 0, sizeof z);
    for (long r = 0; r < m.x.rows; r++) {
        float mean = m.moments[2 * r], scale = m.moments[2 * r + 1];
        EACH_VECTOR(width) {
            Vector normal = (load(row(m.x, r) + i, n) - mean) * scale, g = load(row(m.gradient, r) + i, n);
            store(z + i, n, normal), store(of_z + i, n, g * load(m.gain + i, n));
            store(m.of_gain + i, n, fused(g, normal, load(m.of_gain + i, n)));
            store(m.of_bias + i, n, g + load(m.of_bias + i, n));
        }
        float shift = sum(of_z, width) / width, slope = dot(of_z, z, width) / width;
        EACH_VECTOR(width) {
            Vector of_x = fused(repeated(-slope), load(z + i, n), load(of_z + i, n) - shift) * scale;
            store(row(m.out, r) + i, n, r < skipped ? of_x : of_x + load(row(m.plus, r - skipped) + i, n));
        }
    }
}
