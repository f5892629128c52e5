/* One tensor's AdamW update, rounding wherever PyTorch's fused one does for beta1 over a half.
 * Its length is a multiple of LANES.
 */
enum { PIECE_NUMBERS = 4096 };

typedef struct {
    float *weights, *gradient, *mean, *square, *step;
    const struct { double lr, decay, beta1, beta2, epsilon; } *settings;
    long length;
} AdamW;

typedef struct {
    AdamW of;
    float kept, rate, correction;
} Update;

static void update_numbers(const void *job, long piece, int thread) {
    const Update u = *(const Update *)job;
    const AdamW a = u.of;
    Vector of_mean = repeated(1 - a.settings->beta1);
    float beta2 = a.settings->beta2, of_square = 1 - a.settings->beta2, epsilon = a.settings->epsilon;
    for (long i = piece * PIECE_NUMBERS; i < MIN(a.length, (piece + 1) * PIECE_NUMBERS); i += LANES) {
        Vector g = load(a.gradient + i, LANES), mean = load(a.mean + i, LANES);
        Vector square = fused(of_square * g, g, load(a.square + i, LANES) * beta2);
        store(a.mean + i, LANES, mean = fused(of_mean, g - mean, mean));
        store(a.square + i, LANES, square);
        Vector move = u.rate * mean / (root(square) / u.correction + epsilon);
        store(a.weights + i, LANES, load(a.weights + i, LANES) * u.kept - move);
    }
}

void adamw(Team *team, const AdamW *a) {
    double step = ++*a->step, lr = a->settings->lr;
    Update u = {*a, 1 - lr * a->settings->decay, lr / (1 - pow(a->settings->beta1, step)),
                sqrt(1 - pow(a->settings->beta2, step))};
    share(team, update_numbers, &u, PIECES(a->length, PIECE_NUMBERS));
}
