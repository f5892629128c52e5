/* What both mixers share: which rows each of the four positions reads. models/fast.py has the layout. */
enum { POSITIONS = 4, USUAL_HEAD = 32 };

typedef struct {
    Matrix q, k, v, gates; /* q starts at the first position that is read later */
} Tables;

typedef struct {
    long heads, first, sizes[POSITIONS], readers[POSITIONS];
    const int64_t *indices[POSITIONS];
    Tables values;
    Matrix kept; /* what attention keeps of each read for its gradient: [position][head] */
    Matrix out;  /* backward, the output's gradient */
    Tables gradients;
} Mixer;

/* One row of the output, which is at position `last`, and the rows of the tables that it reads. */
typedef struct {
    long last, out, query, past[POSITIONS];
} Read;

#define EACH_PAST UNROLLED for (long j = 0; j < POSITIONS; j++) if (j <= read.last)

INLINE Read read_of(const Mixer *m, long out) {
    Read read = {m->first, out};
    while (out >= m->readers[read.last]) out -= m->readers[read.last++];
    for (long j = 0, start = 0, skipped = 0; j <= read.last; start += m->sizes[j++]) {
        /* The first two positions are read once a symbol, and the others once an equation. */
        read.past[j] = start + (m->sizes[j] == 1 ? 0 : read.last < 2 ? out : picked(m->indices[j], out));
        if (j == m->first) skipped = start;
        read.query = read.past[j] - skipped;
    }
    return read;
}

/* Heads of the usual width are compiled apart, which unrolls their loops. */
#define FOR_ITS_HEADS(function, m, r) \
    ((m)->out.columns == (m)->heads * USUAL_HEAD ? function(m, read_of(m, r), USUAL_HEAD) \
                                                 : function(m, read_of(m, r), (m)->out.columns / (m)->heads))

static void clear_tables(Tables t) {
    clear(t.q), clear(t.k), clear(t.v);
    if (t.gates.data) clear(t.gates);
}
