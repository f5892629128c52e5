/* The optimizers' updates of one parameter. */
enum { NUMBERS_A_PIECE = 4096 };

/* Decay takes many numbers towards 0, and x86 and ARM flush differently at the very edge of the
 * denormals. So whatever an optimizer stores becomes 0 long before that edge. */
INLINE void keep(float *to, long n, Vector v) { store(to, n, choose(magnitude(v) < 0x1p-80f, repeated(0), v)); }

typedef struct {
    long length;
    float *weights;
    const float *gradient;
    float *mean, *square; /* the running averages that the optimizer has */
    float *steps;
    double lr, decay, beta1, beta2;
    long variant; /* Adam's decay is decoupled; SGD's momentum is Nesterov's */
} Update;

#define EACH_VECTOR_OF_PIECE(length) \
    for (long i = piece * NUMBERS_A_PIECE, n = MIN(NUMBERS_A_PIECE, (length) - i); n > 0; i += LANES, n -= LANES)

/* By repeated squaring. */
static double power(double base, long exponent) {
    double result = 1;
    for (; exponent; exponent /= 2, base *= base)
        if (exponent % 2) result *= base;
    return result;
}

INLINE Vector averaged(Vector mean, Vector value, double beta) { return fused(repeated(1 - beta), value - mean, mean); }

INLINE Vector averaged_square(Vector square, Vector value, double beta) {
    return fused((float)(1 - beta) * value, value, (float)beta * square);
}

static void adam_piece(const void *job, long piece) {
    const Update u = *(const Update *)job;
    Vector rate = repeated(-u.lr / (1 - power(u.beta1, *u.steps)));
    Vector unbias = repeated(1 / sqrt(1 - power(u.beta2, *u.steps)));
    EACH_VECTOR_OF_PIECE(u.length) {
        Vector w = load(u.weights + i, n), g = load(u.gradient + i, n);
        if (u.variant)
            w *= (float)(1 - u.lr * u.decay);
        else
            g = fused(repeated(u.decay), w, g);
        Vector mean = averaged(load(u.mean + i, n), g, u.beta1);
        Vector square = averaged_square(load(u.square + i, n), g, u.beta2);
        keep(u.mean + i, n, mean), keep(u.square + i, n, square);
        keep(u.weights + i, n, fused(rate, mean / fused(root(square), unbias, repeated(1e-8f)), w));
    }
}

void adam(const Update *u) {
    ++*u->steps;
    share(adam_piece, u, PIECES(u->length, NUMBERS_A_PIECE));
}

void rmsprop(const Update *job) {
    const Update u = *job;
    ++*u.steps;
    EACH_VECTOR(u.length) {
        Vector w = load(u.weights + i, n), g = fused(repeated(u.decay), w, load(u.gradient + i, n));
        Vector square = averaged_square(load(u.square + i, n), g, u.beta2);
        keep(u.square + i, n, square);
        keep(u.weights + i, n, fused(repeated(-u.lr), g / (root(square) + 1e-8f), w));
    }
}

void sgd(const Update *job) {
    const Update u = *job;
    EACH_VECTOR(u.length) {
        Vector w = load(u.weights + i, n), g = fused(repeated(u.decay), w, load(u.gradient + i, n));
        if (u.mean) {
            Vector velocity = fused(repeated(u.beta1), load(u.mean + i, n), g);
            keep(u.mean + i, n, velocity);
            g = u.variant ? fused(repeated(u.beta1), velocity, g) : velocity;
        }
        keep(u.weights + i, n, fused(repeated(-u.lr), g, w));
    }
}

/* Muon, before its Newton-Schulz steps: `square` becomes Nesterov's direction, in bf16 and of norm 1. */
void muon_direction(const Update *job) {
    const Update u = *job;
    EACH_VECTOR(u.length) {
        Vector g = load(u.gradient + i, n), mean = averaged(load(u.mean + i, n), g, u.beta1);
        keep(u.mean + i, n, mean);
        store(u.square + i, n, rounded(averaged(mean, g, u.beta1)));
    }
    Vector norm = repeated(sqrtf(dot(u.square, u.square, u.length)));
    norm = rounded(larger(repeated(1e-7f), norm));
    EACH_VECTOR(u.length) store(u.square + i, n, rounded(load(u.square + i, n) / norm));
}

/* And after them, with their result in `square`. `beta2` scales the step for the matrix's shape. */
void muon_step(const Update *job) {
    const Update u = *job;
    EACH_VECTOR(u.length) {
        Vector w = load(u.weights + i, n) * (float)(1 - u.lr * u.decay);
        keep(u.weights + i, n, fused(repeated(-u.lr * u.beta2), load(u.square + i, n), w));
    }
}
