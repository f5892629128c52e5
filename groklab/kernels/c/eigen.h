/* The eigenvalues and eigenvectors of a symmetric float64 matrix, in no particular order. */
typedef struct {
    long n;
    double *matrix;  /* it is used up */
    double *vectors; /* the identity, which becomes a row for each eigenvector */
    double *values;
} Eigen;

/* Householder's reflections leave a diagonal, and the numbers `beside` it. */
static void make_tridiagonal(const Eigen e, double *beside) {
    long n = e.n;
    double w[n];
    for (long k = 0; k + 1 < n; k++) {
        long m = n - k - 1;
        double *u = e.matrix + k * n + k + 1, *rest = u + n, *vectors = e.vectors + (k + 1) * n;
        double length = copysign(sqrt(dot64(u, u, m)), u[0]);
        beside[k] = -length;
        if (length == 0) continue;
        u[0] += length;
        double scale = 1 / (length * u[0]); /* the reflection is I − scale u uᵀ */
        for (long i = 0; i < m; i++) w[i] = scale * dot64(rest + i * n, u, m);
        add_scaled64(w, -scale / 2 * dot64(u, w, m), u, m);
        for (long i = 0; i < m; i++) add_scaled64(rest + i * n, -u[i], w, m), add_scaled64(rest + i * n, -w[i], u, m);
        memset(w, 0, sizeof w);
        for (long i = 0; i < m; i++) add_scaled64(w, u[i], vectors + i * n, n);
        for (long i = 0; i < m; i++) add_scaled64(vectors + i * n, -scale * u[i], w, n);
    }
    for (long k = 0; k < n; k++) e.values[k] = e.matrix[k * n + k];
}

/* One implicit QR step on rows `low` to `high`, with Wilkinson's shift. */
static void chase_bulge(const Eigen e, double *beside, long low, long high) {
    double *d = e.values, half = (d[high - 1] - d[high]) / 2, square = beside[high - 1] * beside[high - 1];
    double x = d[low] - d[high] + square / (half + copysign(sqrt(half * half + square), half)), bulge = beside[low];
    for (long k = low; k < high; k++) {
        double length = sqrt(x * x + bulge * bulge), c = x / length, s = bulge / length;
        double upper = d[k], lower = d[k + 1], between = beside[k];
        if (k > low) beside[k - 1] = length;
        d[k] = c * c * upper + 2 * c * s * between + s * s * lower;
        d[k + 1] = s * s * upper - 2 * c * s * between + c * c * lower;
        x = beside[k] = c * s * (lower - upper) + (c * c - s * s) * between;
        if (k + 1 < high) bulge = s * beside[k + 1], beside[k + 1] *= c;
        double *restrict a = e.vectors + k * e.n, *restrict b = a + e.n;
        IN_VECTORS for (long i = 0; i < e.n; i++) {
            double first = a[i], second = b[i];
            a[i] = fma(c, first, s * second), b[i] = fma(c, second, -s * first);
        }
    }
}

void eigen(const Eigen *e) {
    double beside[e->n], tiny = 0x1p-53 * sqrt(dot64(e->matrix, e->matrix, e->n * e->n));
    make_tridiagonal(*e, beside);
    for (long high = e->n - 1; high > 0;) {
        long low = high;
        while (low > 0 && fabs(beside[low - 1]) > tiny) low--;
        if (low == high)
            high--;
        else
            chase_bulge(*e, beside, low, high);
    }
}
