/* Asks the compiled iris model about three flowers, with a second thread lent to it. */
#include <pthread.h>
#include <stdio.h>

#include "iris.h"

static iris_team team;
static char scratch[IRIS_SCRATCH_BYTES];

static void *lend(void *unused) {
    iris_help(&team);
    return unused;
}

int main(void) {
    const float flowers[IRIS_IN_FLOWERS_COUNT] = {
        5.1f, 3.5f, 1.4f, 0.2f,
        5.9f, 3.0f, 4.2f, 1.5f,
        6.7f, 3.0f, 5.2f, 2.3f,
    };
    float setosa[IRIS_OUT_SETOSA_COUNT], versicolor[IRIS_OUT_VERSICOLOR_COUNT], virginica[IRIS_OUT_VIRGINICA_COUNT];

    /* A call finishes whether or not a helper comes. */
    pthread_t helper;
    bool lent = pthread_create(&helper, NULL, lend, NULL) == 0;
    int code = iris_run_with(flowers, setosa, versicolor, virginica, scratch, &team, NULL);
    iris_dismiss(&team);
    if (lent) pthread_join(helper, NULL);

    if (code != IRIS_OK) {
        fprintf(stderr, "%s\n", iris_message(code));
        return 1;
    }
    for (int i = 0; i < IRIS_OUT_SETOSA_COUNT; i++) {
        printf("setosa %.3f  versicolor %.3f  virginica %.3f\n", setosa[i], versicolor[i], virginica[i]);
    }
    return 0;
}
