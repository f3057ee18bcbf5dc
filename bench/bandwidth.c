/* Prints the GB/s at which all cores together read so many MB: the best of several tries and ways of reading. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef float Line __attribute__((vector_size(64)));
enum { HUGE_PAGE = 2 << 20, TRIES = 3, MOST_STREAMS = 8 };

/* Reads `count` lines as so many streams side by side. */
static float sum(const Line *lines, size_t count, size_t streams) {
    Line totals[2] = {0};
    size_t length = count / streams;
    for (size_t line = 0; line + 1 < length; line += 2)
        for (size_t stream = 0; stream < streams; stream++)
            for (int half = 0; half < 2; half++) totals[half] += lines[stream * length + line + half];
    Line total = totals[0] + totals[1];
    float result = 0;
    for (int lane = 0; lane < 16; lane++) result += total[lane];
    return result;
}

int main(int count, char **arguments) {
    size_t bytes = (strtoul(arguments[count - 1], NULL, 10) * 1000000 / HUGE_PAGE + 1) * HUGE_PAGE;
    Line *lines = aligned_alloc(HUGE_PAGE, bytes);
    if (!lines) return 1;
    madvise(lines, bytes, MADV_HUGEPAGE);
    memset(lines, 1, bytes);
    double best = 0;
    float total = 0;
    for (size_t streams = 1; streams <= MOST_STREAMS; streams *= 2)
        for (int try = 0; try < TRIES; try++) {
            double start = omp_get_wtime();
#pragma omp parallel reduction(+ : total)
            {
                size_t share = bytes / sizeof(Line) / omp_get_num_threads();
                total += sum(lines + omp_get_thread_num() * share, share, streams);
            }
            double rate = bytes / (omp_get_wtime() - start) / 1e9;
            if (rate > best) best = rate;
        }
    printf("%.2f\n", best);
    /* The sum is used, so that the compiler keeps the reads. */
    return !(total > 0);
}
