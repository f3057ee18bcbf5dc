// Asks the example model which species of iris a flower is. docs/c-api.md says how to build it.

#include <stdio.h>
#include <stdlib.h>

#include <tenrace.h>

static void check(tenrace_error *error) {
    if (error) {
        fprintf(stderr, "%s\n", tenrace_error_message(error));
        tenrace_error_free(error);
        exit(1);
    }
}

int main(int argc, char **argv) {
    tenrace_model *model;
    const tenrace_signature *signature;
    check(tenrace_model_load(argc > 1 ? argv[1] : "examples/iris", NULL, &model));
    check(tenrace_model_find_signature(model, "serving_default", &signature));

    const float measurements[] = {5.1f, 3.5f, 1.4f, 0.2f};
    const int64_t shape[] = {1, 4};
    tenrace_tensor *flowers;
    check(tenrace_tensor_borrow(TENRACE_FLOAT32, shape, 2, measurements, sizeof measurements, &flowers));

    const char *names[] = {"flowers"};
    const tenrace_tensor *inputs[] = {flowers};
    tenrace_tensor *outputs[3];
    check(tenrace_call(signature, NULL, names, inputs, 1, outputs, 3));

    for (size_t i = 0; i < 3; i++) {
        const void *chance;
        check(tenrace_tensor_data(outputs[i], TENRACE_FLOAT32, &chance, NULL));
        printf("%s: %.4f\n", tenrace_spec_name(tenrace_signature_output(signature, i)), *(const float *)chance);
        tenrace_tensor_free(outputs[i]);
    }
    tenrace_tensor_free(flowers);
    tenrace_model_free(model);
    return 0;
}
