/* The CPU kernels of vocabulary.py, whose torch versions say what each computes. */
#include "../compiled.h"

enum { BLOCK = 32 };

/* Below e^-55, a probability counts as none. */
INLINE float probability(float log_prob) { return log_prob < -55.0f ? 0 : exponential(log_prob); }
INLINE float entropy_term(float log_prob) { return log_prob < -55.0f ? 0 : exponential(log_prob) * log_prob; }

void entropies(long rows, long n, const float *log_probs, float *out) {
    for (long row = 0; row < rows; row++, log_probs += n) {
        float sums[BLOCK] = {0};
        long start = 0;
        for (; start + BLOCK <= n; start += BLOCK) {
            /* The processor's own prefetching stops at the end of each page. */
            for (int k = 0; k < BLOCK; k += 16) __builtin_prefetch(log_probs + start + 1024 + k);
#pragma omp simd
            for (int k = 0; k < BLOCK; k++) sums[k] += entropy_term(log_probs[start + k]);
        }
        for (; start < n; start++) sums[0] += entropy_term(log_probs[start]);
        out[row] = 0;
        for (int k = 0; k < BLOCK; k++) out[row] -= sums[k];
    }
}

void column_masses(long rows, long n, long depth, long columns, const float *log_probs, float *masses) {
    for (long row = 0; row < rows; row++, log_probs += n, masses += columns)
        for (long level = 0; level < depth; level++)
#pragma omp simd
            for (long k = 0; k < columns; k++) masses[k] += probability(log_probs[level * columns + k]);
}

/* Put a score in its place among the first `last` of a descending list, and drop the one at `last`. */
INLINE void insert(long last, float score, long token, float *values, int64_t *tokens) {
    for (; last > 0 && values[last - 1] < score; last--)
        values[last] = values[last - 1], tokens[last] = tokens[last - 1];
    values[last] = score, tokens[last] = token;
}

/* The count-th largest of the maxima of about 4 × count columns: at least `count` scores reach it, and few more. */
static float threshold(long n, long count, const float *scores) {
    long wanted = (4 * count + BLOCK - 1) / BLOCK * BLOCK, columns = wanted < n ? wanted : n;
    float maxima[columns], found = -INFINITY;
    memcpy(maxima, scores, sizeof maxima);
    for (long start = columns; start + columns <= n; start += columns)
        for (long k = 0; k < columns; k++) maxima[k] = scores[start + k] > maxima[k] ? scores[start + k] : maxima[k];
    for (long k = 0; k < columns; k++) {
        int reaching = 0;
        for (long other = 0; other < columns; other++) reaching += maxima[other] >= maxima[k];
        found = reaching >= count && maxima[k] > found ? maxima[k] : found;
    }
    return found;
}

/* Of equal scores, the earlier token comes first. */
void top_tokens(long rows, long n, long count, const float *scores, float *values, int64_t *tokens, float *entropy) {
    for (long row = 0; row < rows; row++, scores += n, values += count, tokens += count) {
        if (entropy) entropies(1, n, scores, entropy + row);
        float least = threshold(n, count, scores);
        long held = 0;
        for (long start = 0; start < n; start += BLOCK) {
            uint32_t reaching = 0;
            if (start + BLOCK <= n)
#pragma omp simd reduction(| : reaching)
                for (int k = 0; k < BLOCK; k++) reaching |= (uint32_t)!(scores[start + k] < least) << k;
            else
                reaching = (1u << (n - start)) - 1;
            for (; reaching; reaching &= reaching - 1) {
                long token = start + __builtin_ctz(reaching);
                if (held < count)
                    insert(held++, scores[token], token, values, tokens);
                else if (scores[token] > values[count - 1])
                    insert(count - 1, scores[token], token, values, tokens);
            }
        }
    }
}
