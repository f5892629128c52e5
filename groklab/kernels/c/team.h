/* Pieces of work shared between the calling thread and a helper, if one is there.
 *
 * A piece is computed whole by one thread, so no result depends on who took it. The caller takes
 * pieces from the front and the helper from the back, which keeps rows in the same core's cache
 * from one kernel to the next. The caller never waits for a piece that nobody has begun.
 * There is one team, since the runs of a process take turns.
 */
typedef void (*Work)(const void *job, long piece);

static struct {
    _Atomic uint64_t left; /* the pieces that nobody has taken: first << 32 | end */
    _Atomic long helped;   /* those that the helper has finished */
    Work work;
    const void *job;
} team;

INLINE void relax(void) {
#if defined __x86_64__
    __builtin_ia32_pause();
#elif defined __aarch64__
    __asm__ volatile("yield");
#endif
}

static long take(int from_front) {
    uint64_t left = team.left;
    while (left >> 32 < (uint32_t)left) {
        uint64_t rest = from_front ? left + (1ull << 32) : left - 1;
        if (atomic_compare_exchange_weak(&team.left, &left, rest))
            return from_front ? left >> 32 : (uint32_t)rest;
    }
    return -1;
}

static void share(Work work, const void *job, long pieces) {
    team.work = work, team.job = job, team.helped = 0;
    team.left = pieces;
    for (long piece; (piece = take(1)) >= 0; pieces--) work(job, piece);
    while (team.helped < pieces) relax();
}

/* Each job is a kernel's address, the job's length in words, and the kernel's struct. */
void run(const int64_t *jobs, const int64_t *end) {
    for (; jobs < end; jobs += jobs[1]) ((void (*)(const void *))jobs[0])(jobs + 2);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

/* Take pieces for some seconds, or until dismissed, and say how many. Between them the helper
 * spins, since waking it would take longer than most kernels do. */
long help(double seconds, const _Atomic long *dismissed) {
    long pieces = 0;
    for (double end = now() + seconds; !*dismissed && now() < end;)
        for (int look = 0; look < 64; look++) {
            long piece = take(0);
            if (piece < 0) {
                relax();
                continue;
            }
            team.work(team.job, piece);
            team.helped++;
            pieces++;
        }
    return pieces;
}
