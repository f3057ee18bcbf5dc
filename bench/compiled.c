/* A plain C program around a model that was compiled with --name model. compiled.py builds it, and defines BYTES (of
 * each input, then of each output), INPUTS (how many of those are inputs) and BUFFERS (as arguments).
 *
 *     program THREADS SECONDS
 *
 * For each set of inputs on standard input, it writes the call's code as an int32 and then the outputs. With SECONDS
 * above 0, it repeats the last call for that long and prints the median time on standard error.
 */
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "model.h"

#ifdef MODEL_STATE_BYTES
static model_state state;
#define STATE &state,
#else
#define STATE
#endif

static const size_t bytes[] = {BYTES};
enum { PORTS = sizeof bytes / sizeof *bytes, MOST_THREADS = 64, MOST_CALLS = 1 << 20, GUARD = 64, FILL = 0xff };
static void *buffers[PORTS], *scratch;
static model_team team;
static int threads;

/* Memory that is full of NaNs, with a guard behind it. */
static void *allocate(size_t size) {
    void *memory;
    if (posix_memalign(&memory, 64, size + GUARD)) abort();
    return memset(memory, FILL, size + GUARD);
}

static void check_guard(const void *memory, size_t size) {
    for (size_t i = size; i < size + GUARD; i++) {
        if (((const unsigned char *)memory)[i] != FILL) abort();
    }
}

static void *lend(void *unused) {
    model_help(&team);
    return unused;
}

static int call(void) {
    return model_run_with(BUFFERS, STATE scratch, threads > 1 ? &team : NULL, NULL);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static int compare(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median_time(double seconds) {
    static double times[MOST_CALLS];
    size_t calls = 0;
    for (double end = now() + seconds; calls < 5 || (now() < end && calls < MOST_CALLS); calls++) {
        double start = now();
        call();
        times[calls] = now() - start;
    }
    qsort(times, calls, sizeof *times, compare);
    return times[(calls - 1) / 2];
}

static bool read_inputs(void) {
    for (int i = 0; i < INPUTS; i++) {
        if (fread(buffers[i], 1, bytes[i], stdin) != bytes[i]) return false;
    }
    return true;
}

int main(int count, char **arguments) {
    if (count != 3 || (threads = atoi(arguments[1])) > MOST_THREADS) return 2;
    for (int i = 0; i < PORTS; i++) buffers[i] = allocate(bytes[i]);
    /* The worst alignment that scratch can have. */
    scratch = (char *)allocate(MODEL_SCRATCH_BYTES + 1) + 1;
#ifdef MODEL_STATE_BYTES
    model_init(&state);
#endif
    pthread_t helpers[MOST_THREADS];
    for (int i = 1; i < threads; i++) {
        if (pthread_create(&helpers[i], NULL, lend, NULL)) abort();
    }

    while (read_inputs()) {
        int32_t code = call();
        if (code != MODEL_OK) fprintf(stderr, "%s\n", model_message(code));
        check_guard(scratch, MODEL_SCRATCH_BYTES);
        for (int i = 0; i < PORTS; i++) check_guard(buffers[i], bytes[i]);
        fwrite(&code, sizeof code, 1, stdout);
        for (int i = INPUTS; i < PORTS; i++) fwrite(buffers[i], 1, bytes[i], stdout);
        if (feof(stdin) || ungetc(getchar(), stdin) == EOF) break;
    }
    if (atof(arguments[2]) > 0) fprintf(stderr, "%.9f\n", median_time(atof(arguments[2])));

    model_dismiss(&team);
    for (int i = 1; i < threads; i++) pthread_join(helpers[i], NULL);
    return 0;
}
