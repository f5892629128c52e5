/* groklab's arithmetic, which docs/arithmetic.md states. Each part uses those before it.
 *
 * The width of a vector, the shape of a tile and the number of threads never change a bit. Built
 * with PLAIN defined, a vector is one number and every kernel is the plain loop that defines it.
 * A kernel takes one struct, whose fields are all 8 bytes long.
 */
#include <math.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif
#define IN_VECTORS _Pragma("omp simd") /* a loop whose turns are independent */
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define PIECES(length, each) (((length) + (each) - 1) / (each))

#include "team.h"
#include "vectors.h"
#include "functions.h"
#include "rows.h"
#include "product.h"
#ifndef PLAIN
#include "tiles.h"
#endif
#include "norm.h"
#include "reading.h"
#include "attention.h"
#include "gdn.h"
#include "loss.h"
#include "optimizers.h"
#include "general.h"
#include "eigen.h"
