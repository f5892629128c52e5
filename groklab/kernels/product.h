/* out[M, N] = a[M, K] b[K, N], with the casts, the sums and the activation around it.
 *
 * Each output is summed over K from first to last, in blocks whose totals are then added up. With
 * the right block length that is the order in which PyTorch's libraries sum, and so their bits.
 * A negative length means that the last two blocks share their terms evenly.
 *
 * A word is 32 bits of an operand: one number or, with native bf16, two that are neighbours in K.
 * With BF16 defined, an fp32 operand is rounded as it is read.
 */
typedef float Word;

#ifdef __AVX512F__
enum { TILE_ROWS = 4, TILE_VECTORS = 4, PIECE_ROWS = 32 };
#else
enum { TILE_ROWS = 6, TILE_VECTORS = 2, PIECE_ROWS = 24 };
#endif
enum { PANEL = LANES * TILE_VECTORS, PACKED_WORDS = 32 };

enum { PLAIN, ADD, ADD_ROUNDED, GELU, TIMES_SLOPE, BIAS, BIAS_RELU, WHERE_POSITIVE };

typedef struct {
    Array a, b, out;
    Array other;           /* what to add; a ReLU's output; or the GELU's input, to write or read */
    long a_along, b_along; /* whether K is the contiguous dimension */
    long M, N, K, block, ending;
    const float *table; /* the GELU or its slope at every bf16 number */
    Word *panels;       /* room for b as [N / PANEL][words][PANEL], then each thread's rows of a */
} Product;

#ifdef __AVX512BF16__
enum { PER_WORD = 2 };
#define is_words(x) ((x).narrow)
#define add_product(sum, a, b) (Vector) _mm512_dpbf16_ps(sum, (__m512bh)(a), (__m512bh)(b))
/* The words of the n numbers from `at` on, or the first LANES of them. */
INLINE Vector words_along(Array x, long at, long n) {
    __m512i low = _mm512_castsi256_si512(load_narrow(x, at, n));
    return (Vector)_mm512_inserti64x4(low, load_narrow(x, at + LANES, n - LANES), 1);
}
/* A word for each of n columns, from the row at `at` and the next of the `rows` that are left. */
INLINE Vector words_across(Array x, long at, long n, long width, long rows) {
    __m512i second = spaced(load_narrow(x, at + width, rows > 1 ? n : 0));
    return (Vector)(spaced(load_narrow(x, at, n)) | _mm512_slli_epi32(second, 16));
}
#else
enum { PER_WORD = 1 };
#define add_product(sum, a, b) fused(a, b, sum)
#define words_across(x, at, n, width, rows) words_along(x, at, n)
#ifdef BF16
#define is_words(x) 0
INLINE Vector words_along(Array x, long at, long n) {
    return x.narrow ? widened(load_narrow(x, at, n)) : rounded(load((float *)x.data + at, n));
}
#else
#define is_words(x) 1
#define words_along(x, at, n) load((float *)(x).data + (at), n)
#endif
#endif

static void pack_b_along(const void *job, long piece, int thread) {
    const Product p = *(const Product *)job;
    long words = PIECES(p.K, PER_WORD), first = piece * LANES;
    Word *panel = p.panels + first / PANEL * PANEL * words + first % PANEL;
    for (long w = 0; w < words; w += LANES) {
        Vector square[LANES];
        for (long i = 0, n = first, k = w * PER_WORD; i < LANES; i++, n++)
            square[i] = words_along(p.b, n * p.K + k, n < p.N ? p.K - k : 0);
        transpose(square);
        for (long j = 0; j < MIN(LANES, words - w); j++) *(Vector *)(panel + (w + j) * PANEL) = square[j];
    }
}

static void pack_b_across(const void *job, long piece, int thread) {
    const Product p = *(const Product *)job;
    long words = PIECES(p.K, PER_WORD), end = MIN(words, (piece + 1) * PACKED_WORDS);
    for (long w = piece * PACKED_WORDS, k = w * PER_WORD; w < end; w++, k += PER_WORD)
        for (long left = 0; left < p.N; left += PANEL) {
            Vector *to = (Vector *)(p.panels + left * words + w * PANEL);
            UNROLLED for (long j = 0, at = left; j < TILE_VECTORS; j++, at += LANES)
                to[j] = WHOLE_OR_PART(p.N - at, LANES, words_across(p.b, k * p.N + at, n, p.N, p.K - k));
        }
}

/* A NaN counts as positive, as it does in PyTorch's ReLU. */
INLINE Vector where_positive(Vector test, Vector v) {
    return (Vector)((__typeof__(test <= 0))v & ~(test <= 0));
}

INLINE Vector ended(const Product *p, long at, long column, long n, Vector sum) {
    long ending = p->ending;
#ifdef BF16
    if (ending == GELU) {
        if (p->other.data) put(p->other, at, n, sum);
        return _mm512_i32gather_ps(spaced(narrowed(sum)), p->table, 4);
    }
    if (ending == TIMES_SLOPE)
        return rounded(sum) * _mm512_i32gather_ps(spaced(load_narrow(p->other, at, n)), p->table, 4);
#endif
    if (ending == PLAIN) return rounded(sum);
    if (ending == WHERE_POSITIVE) return where_positive(load((float *)p->other.data + at, n), sum);
    if (ending == BIAS || ending == BIAS_RELU) {
        sum += load((float *)p->other.data + column, n);
        return ending == BIAS ? sum : where_positive(sum, sum);
    }
    sum = rounded(sum) + load((float *)p->other.data + at, n);
    return ending == ADD ? sum : rounded(sum);
}

typedef Vector Tile[TILE_ROWS][TILE_VECTORS];

/* Row i's word w is a[i * down + w * right]. */
INLINE void multiply_tile(Tile total, int first, const Word *a, long down, long right,
                          const Vector *b, long words) {
    Tile sum;
    UNROLLED for (int i = 0; i < TILE_ROWS; i++)
        UNROLLED for (int j = 0; j < TILE_VECTORS; j++) sum[i][j] = repeated(0);
    _Pragma("GCC unroll 2") for (long w = 0; w < words; w++, a += right, b += TILE_VECTORS) {
        UNROLLED for (int i = 0; i < TILE_ROWS; i++) {
            Vector word = repeated(a[i * down]);
            UNROLLED for (int j = 0; j < TILE_VECTORS; j++)
                sum[i][j] = add_product(sum[i][j], b[j], word);
        }
    }
    UNROLLED for (int i = 0; i < TILE_ROWS; i++)
        UNROLLED for (int j = 0; j < TILE_VECTORS; j++) {
            if (!first) sum[i][j] += total[i][j];
            total[i][j] = sum[i][j];
        }
}

INLINE void write_panel(const Product *p, const Vector *sums, long top, long left, long rows, long width) {
    for (long at = top * p->N + left; rows--; at += p->N)
        UNROLLED for (long j = 0; j < PANEL; j += LANES)
            put(p->out, at + j, width - j, ended(p, at + j, left + j, width - j, *sums++));
}

INLINE long next_block(const Product *p, long left) {
    long block = PIECES(p->block < 0 ? -p->block : p->block, PER_WORD);
    return left <= block ? left : p->block < 0 ? MIN(block, PIECES(left, 2)) : block;
}

static void multiply_rows(const void *job, long piece, int thread) {
    const Product p = *(const Product *)job;
    long words = PIECES(p.K, PER_WORD);
    long top = piece * PIECE_ROWS, rows = MIN(PIECE_ROWS, p.M - top), tiles = PIECES(rows, TILE_ROWS);
    long length = (PIECES(words, LANES) | 1) * LANES; /* odd in vectors, to spread over the cache */
    Word *a = p.panels + PIECES(p.N, PANEL) * PANEL * words + thread * PIECE_ROWS * length;
    if (p.a_along && rows == PIECE_ROWS && is_words(p.a) && p.K % PER_WORD == 0)
        a = (Word *)p.a.data + top * words, length = words; /* it is words already */
    else if (p.a_along)
        for (long i = 0; i < tiles * TILE_ROWS; i++)
            for (long w = 0, k = 0; w < words; w += LANES, k += LANES * PER_WORD)
                *(Vector *)(a + i * length + w) = WHOLE_OR_PART(
                    i < rows ? p.K - k : 0, LANES * PER_WORD, words_along(p.a, (top + i) * p.K + k, n));
    else
        for (long w = 0, k = 0; w < words; w++, k += PER_WORD)
            UNROLLED for (long i = 0; i < PIECE_ROWS; i += LANES)
                *(Vector *)(a + w * PIECE_ROWS + i) =
                    WHOLE_OR_PART(rows - i, LANES, words_across(p.a, k * p.M + top + i, n, p.M, p.K - k));

    for (long n = 0; n < p.N; n += PANEL) {
        Tile totals[PIECE_ROWS / TILE_ROWS];
        for (long w = 0, count; (count = next_block(&p, words - w)); w += count)
            for (long t = 0; t < tiles; t++) {
                const Vector *b = (const Vector *)(p.panels + n * words + w * PANEL);
                if (p.a_along)
                    multiply_tile(totals[t], !w, a + t * TILE_ROWS * length + w, length, 1, b, count);
                else
                    multiply_tile(totals[t], !w, a + t * TILE_ROWS + w * PIECE_ROWS, 1, PIECE_ROWS, b, count);
            }
        if (p.N - n >= PANEL)
            write_panel(&p, (Vector *)totals, top, n, rows, PANEL);
        else
            write_panel(&p, (Vector *)totals, top, n, rows, p.N - n);
    }
}

void product(Team *team, const Product *p) {
    if (p->b_along)
        share(team, pack_b_along, p, PIECES(p->N, PANEL) * TILE_VECTORS);
    else
        share(team, pack_b_across, p, PIECES(PIECES(p->K, PER_WORD), PACKED_WORDS));
    share(team, multiply_rows, p, PIECES(p->M, PIECE_ROWS));
}
