/* The CPU kernels of kernels.py, whose torch versions say what each computes.
 *
 * Plain loops that a compiler can vectorise. No sum is split between threads, and no run touches another's numbers.
 */
#include "../compiled.h"

INLINE float sigmoid(float x) { return 1 / (1 + exponential(-x)); }
INLINE float squash(float x) { return 2 * sigmoid(2 * x) - 1; }

/* gates holds the input, forget, candidate and output gates, n numbers each. */
INLINE void cell(long n, float *gates, const float *c_before, float *c, float *h) {
    float *i = gates, *f = i + n, *g = f + n, *o = g + n;
    /* Short loops: in one long one, the chains of dependent operations no longer overlap. */
    for (long k = 0; k < 2 * n; k++) i[k] = sigmoid(i[k]);
    for (long k = 0; k < n; k++) g[k] = squash(g[k]);
    for (long k = 0; k < n; k++) o[k] = sigmoid(o[k]);
#pragma omp simd
    for (long k = 0; k < n; k++) c[k] = f[k] * c_before[k] + i[k] * g[k];
#pragma omp simd
    for (long k = 0; k < n; k++) h[k] = o[k] * squash(c[k]);
}

INLINE void cell_gradient(long n, float *gates, const float *c_before, const float *c, const float *dh, float *dc) {
    float *i = gates, *f = i + n, *g = f + n, *o = g + n;
#pragma omp simd
    for (long k = 0; k < n; k++) {
        float shown = squash(c[k]), out = o[k];
        dc[k] += dh[k] * out * (1 - shown * shown);
        o[k] = dh[k] * shown * out * (1 - out);
    }
#pragma omp simd
    for (long k = 0; k < n; k++) {
        float d = dc[k], in = i[k], forget = f[k], candidate = g[k];
        i[k] = d * candidate * in * (1 - in);
        f[k] = d * c_before[k] * forget * (1 - forget);
        g[k] = d * in * (1 - candidate * candidate);
        dc[k] = d * forget;
    }
}

void cell_forward(long runs, long n, long h_stride, float *gates, const float *c_before, float *c, float *h) {
    for (long r = 0; r < runs; r++) cell(n, gates + r * 4 * n, c_before + r * n, c + r * n, h + r * h_stride);
}

void cell_backward(long runs, long n, long dh_stride, float *gates, const float *c_before, const float *c,
                   const float *dh, float *dc) {
    for (long r = 0; r < runs; r++)
        cell_gradient(n, gates + r * 4 * n, c_before + r * n, c + r * n, dh + r * dh_stride, dc + r * n);
}

/* y += x[rows] times `width` columns of a matrix, whose sums stay in registers. */
INLINE void add_columns(const int width, long rows, long stride, const float *x, const float *matrix, float *y) {
    float sums[64];
    for (int k = 0; k < width; k++) sums[k] = y[k];
    for (long row = 0; row < rows; row++)
#pragma GCC unroll 64
        for (int k = 0; k < width; k++) sums[k] += x[row] * matrix[row * stride + k];
    for (int k = 0; k < width; k++) y[k] = sums[k];
}

static void add_product(long rows, long columns, long stride, const float *x, const float *matrix, float *y) {
    long k = 0;
    for (; k + 64 <= columns; k += 64) add_columns(64, rows, stride, x, matrix + k, y + k);
    for (; k + 32 <= columns; k += 32) add_columns(32, rows, stride, x, matrix + k, y + k);
    for (; k + 8 <= columns; k += 8) add_columns(8, rows, stride, x, matrix + k, y + k);
    for (; k < columns; k++) add_columns(1, rows, stride, x, matrix + k, y + k);
}

/* One run at a time, so that its weights stay in the cache for the whole sequence. */
void scan_forward(long runs, long steps, long n, float *gates, const float *weights, float *c, float *h) {
    for (long r = 0; r < runs; r++, weights += 4 * n * n, c += n, h += n)
        for (long t = 0; t < steps; t++, gates += 4 * n, c += n, h += n) {
            add_product(n, 4 * n, 4 * n, h, weights, gates);
            cell(n, gates, c, c + n, h + n);
        }
}

void scan_backward(long runs, long steps, long n, float *gates, const float *weights, const float *c, float *dh,
                   float *dc) {
    for (long r = 0; r < runs; r++)
        for (long t = steps - 1; t >= 0; t--) {
            float *gates_now = gates + (r * steps + t) * 4 * n, *dh_now = dh + (r * steps + t) * n;
            const float *c_before = c + (r * (steps + 1) + t) * n;
            cell_gradient(n, gates_now, c_before, c_before + n, dh_now, dc + r * n);
            if (t) add_product(4 * n, n, n, gates_now, weights + r * 4 * n * n, dh_now - n);
        }
}

/* One hidden unit's embedding of one candidate, in each of n rounds, before the ReLU. */
INLINE void embed(long attributes, long n, long stride, const float *weights, float bias, const float *values,
                  float *embedded) {
    for (long k = 0; k < n; k++) embedded[k] = bias;
    add_product(attributes, n, stride, weights, values, embedded);
}

/* The embeddings of all candidates would be the largest tensor of a step, so they are never stored. */
void match_forward(long runs, long hidden, long attributes, long candidates, long n, const float *weights,
                   const float *biases, const float *values, const float *summary, float *scores, float *embedded) {
    for (long r = 0; r < runs; r++, values += attributes * candidates * n)
        for (long candidate = 0; candidate < candidates; candidate++, scores += n)
            for (long unit = r * hidden; unit < (r + 1) * hidden; unit++) {
                const float *own = values + candidate * n;
                embed(attributes, n, candidates * n, weights + unit * attributes, biases[unit], own, embedded);
#pragma omp simd
                for (long k = 0; k < n; k++) scores[k] += (embedded[k] < 0 ? 0 : embedded[k]) * summary[unit * n + k];
            }
}

/* For one run. The gradient of the embeddings, [hidden, candidates, n], is left for one product with the values. */
void match_backward(long hidden, long attributes, long candidates, long n, const float *weights, const float *biases,
                    const float *values, const float *summary, const float *d_scores, float *d_summary,
                    float *d_embedded) {
    for (long candidate = 0; candidate < candidates; candidate++, values += n, d_scores += n)
        for (long unit = 0; unit < hidden; unit++) {
            float *embedded = d_embedded + (unit * candidates + candidate) * n;
            embed(attributes, n, candidates * n, weights + unit * attributes, biases[unit], values, embedded);
#pragma omp simd
            for (long k = 0; k < n; k++) {
                float d = d_scores[k];
                d = embedded[k] > 0 ? d : 0;
                d_summary[unit * n + k] += d * embedded[k];
                embedded[k] = d * summary[unit * n + k];
            }
        }
}
