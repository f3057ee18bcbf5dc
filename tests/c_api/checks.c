// Checks of the C API, in the common subset of C and C++. Run from the repository's root:
// `checks NAME [ARGUMENT]`. Each frees all that it makes, so that a leak checker can run it.

#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tenrace.h>

#define MODELS "crates/tenrace/tests/models/"
#define CHECK(condition) check(condition, __LINE__, #condition)
#define OK(call) expect(call, TENRACE_OK, "", __LINE__)
#define FAILS(call, status, words) expect(call, status, words, __LINE__)
#define INVALID(call, words) FAILS(call, TENRACE_INVALID, words)

static const char *argument;

static void check(int holds, int line, const char *text) {
    if (!holds) {
        fprintf(stderr, "line %d: %s\n", line, text);
        exit(1);
    }
}

static void expect(tenrace_error *error, tenrace_status status, const char *words, int line) {
    const char *message = error ? tenrace_error_message(error) : "no error";
    check(tenrace_error_status(error) == status && strstr(message, words), line, message);
    tenrace_error_free(error);
}

static tenrace_model *load(const char *path) {
    tenrace_model *model;
    OK(tenrace_model_load(path, NULL, &model));
    return model;
}

static const tenrace_signature *find(const tenrace_model *model, const char *name) {
    const tenrace_signature *signature;
    OK(tenrace_model_find_signature(model, name, &signature));
    return signature;
}

static const void *data(const tenrace_tensor *tensor, tenrace_dtype dtype) {
    const void *start;
    OK(tenrace_tensor_data(tensor, dtype, &start, NULL));
    return start;
}

static tenrace_tensor *call(const tenrace_signature *signature, const tenrace_tensor *input) {
    tenrace_tensor *output;
    OK(tenrace_call(signature, NULL, NULL, &input, 1, &output, 1));
    return output;
}

// Calls a function from one int32 to another.
static tenrace_error *apply(const tenrace_signature *signature, const tenrace_call_options *options, int32_t *value) {
    tenrace_tensor *input, *output;
    OK(tenrace_tensor_borrow(TENRACE_INT32, NULL, 0, value, 4, &input));
    const tenrace_tensor *inputs[] = {input};
    tenrace_error *error = tenrace_call(signature, options, NULL, inputs, 1, &output, 1);
    CHECK(!error != !output);
    if (output) *value = *(const int32_t *)data(output, TENRACE_INT32);
    tenrace_tensor_free(input);
    tenrace_tensor_free(output);
    return error;
}

static int32_t add(const tenrace_model *counter, int32_t value) {
    OK(apply(find(counter, "add"), NULL, &value));
    return value;
}

static void signatures(void) {
    tenrace_model *model = load(MODELS "several.mlir");
    CHECK(tenrace_model_signature_count(model) == 3 && !tenrace_model_signature(model, 3));
    const tenrace_signature *echo = tenrace_model_signature(model, 1);
    CHECK(!strcmp(tenrace_signature_name(echo), "echo") && echo == find(model, "echo"));
    CHECK(tenrace_signature_input_count(echo) == 1 && tenrace_signature_output_count(echo) == 2);
    CHECK(!tenrace_signature_input(echo, 1) && !tenrace_signature_output(echo, 2));
    const tenrace_spec *text = tenrace_signature_input(echo, 0);
    CHECK(!strcmp(tenrace_spec_name(text), "text") && tenrace_spec_dtype(text) == TENRACE_STRING);
    CHECK(tenrace_spec_rank(text) == 1 && tenrace_spec_shape(text)[0] == -1);
    INVALID(tenrace_model_find_signature(model, "absent", &echo), "scale");
    CHECK(!echo);
    tenrace_model_free(model);
}

static void options(void) {
    tenrace_options *options = tenrace_options_new();
    tenrace_model *model;
    INVALID(tenrace_options_set(options, "colour", "red"), "no option 'colour'");
    INVALID(tenrace_options_set(options, "threads", "-1"), "positive integer");
    INVALID(tenrace_options_set(options, "fast_math", "yes"), "true or false");
    INVALID(tenrace_options_set(options, "tag", "\xff"), "UTF-8");
    OK(tenrace_options_set(options, "threads", "2"));
    OK(tenrace_options_set(options, "interpret", "true"));
    OK(tenrace_options_set(options, "feed", "n"));
    OK(tenrace_options_set(options, "fetch", "sometimes_dead"));
    OK(tenrace_model_load("crates/tenrace/tests/graphs/tf1_flow.pb", options, &model));
    tenrace_options_free(options);
    int32_t value = 5;
    OK(apply(find(model, NULL), NULL, &value));
    CHECK(value == 5);
    tenrace_model_free(model);

    options = tenrace_options_new();
    OK(tenrace_options_set(options, "tag", "absent"));
    INVALID(tenrace_model_load("examples/iris", options, &model), "absent");
    CHECK(!model);
    tenrace_options_free(options);
}

static void borrowing(void) {
    tenrace_model *model = load(MODELS "several.mlir");
    // The second vector is misaligned, so it has to be copied anew by each call.
    float memory[5], by = 3;
    for (int offset = 0; offset <= 9; offset += 9) {
        const int64_t shape[] = {2};
        char *start = (char *)memory + offset;
        tenrace_tensor *x, *factor, *output;
        memset(memory, 0, sizeof memory);
        OK(tenrace_tensor_borrow(TENRACE_FLOAT32, shape, 1, start, 8, &x));
        CHECK(data(x, TENRACE_FLOAT32) == start);
        by = 3;
        OK(tenrace_tensor_copy(TENRACE_FLOAT32, NULL, 0, &by, 4, &factor));
        by = 0;
        const char *names[] = {"by", "x"};
        const tenrace_tensor *inputs[] = {factor, x};
        for (float turn = 1; turn < 3; turn++) {
            const float values[] = {turn, -turn};
            memcpy(start, values, 8);
            OK(tenrace_call(find(model, "scale"), NULL, names, inputs, 2, &output, 1));
            const float *scaled = (const float *)data(output, TENRACE_FLOAT32);
            CHECK(scaled[0] == 3 * turn && scaled[1] == -3 * turn && !memcmp(start, values, 8));
            tenrace_tensor_free(output);
        }
        tenrace_tensor_free(x);
        tenrace_tensor_free(factor);
    }
    tenrace_model_free(model);
}

// The argument is a model with an identity for each plain type, named by the type's number.
static void types(void) {
    static const size_t sizes[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
    tenrace_model *model = load(argument);
    for (tenrace_dtype dtype = TENRACE_BOOL; dtype <= TENRACE_COMPLEX128; dtype++) {
        char name[16];
        snprintf(name, sizeof name, "type%d", (int)dtype);
        const tenrace_signature *identity = find(model, name);
        CHECK(tenrace_spec_dtype(tenrace_signature_input(identity, 0)) == dtype);
        CHECK(tenrace_spec_rank(tenrace_signature_input(identity, 0)) == -1);
        for (int64_t rows = 0; rows <= 2; rows += 2) {
            const int64_t shape[] = {rows, 3};
            size_t size = (size_t)rows * 3 * sizes[dtype], got;
            uint64_t memory[12];
            memset(memory, 1, sizeof memory);
            tenrace_tensor *input;
            OK(tenrace_tensor_borrow(dtype, shape, 2, rows ? memory : NULL, size, &input));
            tenrace_tensor *output = call(identity, input);
            tenrace_tensor_free(input);
            memset(memory, 0, sizeof memory);
            const void *bytes;
            OK(tenrace_tensor_data(output, dtype, &bytes, &got));
            CHECK(got == size && tenrace_tensor_dtype(output) == dtype && tenrace_tensor_rank(output) == 2);
            CHECK(tenrace_tensor_count(output) == (size_t)rows * 3 && tenrace_tensor_shape(output)[0] == rows);
            for (size_t i = 0; i < size; i++) CHECK(((const char *)bytes)[i] == 1);
            tenrace_tensor_free(output);
        }
    }
    tenrace_model_free(model);
}

// A list comes out as a variant and goes back in, after the memory that it was made from has changed.
static void handles(void) {
    tenrace_model *model = load("tests/c_api/lists.mlir");
    int32_t values[] = {1, 2, 3, 4};
    const int64_t shape[] = {2, 2};
    tenrace_tensor *input;
    OK(tenrace_tensor_borrow(TENRACE_INT32, shape, 2, values, sizeof values, &input));
    tenrace_tensor *list = call(find(model, "split"), input);
    tenrace_tensor_free(input);
    memset(values, 0, sizeof values);
    const void *bytes;
    INVALID(tenrace_tensor_data(list, TENRACE_VARIANT, &bytes, NULL), "plain bytes");
    tenrace_tensor *output = call(find(model, "stack"), list);
    for (int i = 0; i < 4; i++) CHECK(((const int32_t *)data(output, TENRACE_INT32))[i] == i + 1);
    tenrace_tensor_free(list);
    tenrace_tensor_free(output);
    tenrace_model_free(model);
}

static void strings(void) {
    tenrace_model *model = load(MODELS "several.mlir");
    const tenrace_signature *echo = find(model, "echo");
    const char *texts[] = {"iris", NULL, "a\0\xff"}, *got[3];
    size_t lengths[] = {4, 0, 3}, got_lengths[3];
    const int64_t shape[] = {3};
    tenrace_tensor *input, *outputs[2];
    INVALID(tenrace_tensor_copy_strings(shape, 1, texts, lengths, 2, &input), "do not fill");
    OK(tenrace_tensor_copy_strings(shape, 1, texts, lengths, 3, &input));
    const tenrace_tensor *inputs[] = {input};
    OK(tenrace_call(echo, NULL, NULL, inputs, 1, outputs, 2));
    int same = strcmp(tenrace_spec_name(tenrace_signature_output(echo, 0)), "same") != 0;
    tenrace_tensor_free(input);
    tenrace_model_free(model);
    OK(tenrace_tensor_strings(outputs[same], got, got_lengths, 3));
    CHECK(!memcmp(lengths, got_lengths, sizeof lengths) && !memcmp(got[0], "iris", 4) && !memcmp(got[2], texts[2], 3));
    CHECK(((const int32_t *)data(outputs[!same], TENRACE_INT32))[1] == 2);
    INVALID(tenrace_tensor_strings(outputs[same], got, got_lengths, 2), "3 strings, not 2");
    INVALID(tenrace_tensor_strings(outputs[same], NULL, got_lengths, 3), "`strings` is NULL");
    INVALID(tenrace_tensor_strings(outputs[!same], got, got_lengths, 2), "found int32");
    lengths[1] = 1;
    INVALID(tenrace_tensor_copy_strings(shape, 1, texts, lengths, 3, &input), "NULL");
    tenrace_tensor_free(outputs[0]);
    tenrace_tensor_free(outputs[1]);
}

static void misfits(void) {
    tenrace_model *model;
    FAILS(tenrace_model_load("no/such/model", NULL, &model), TENRACE_IO, "no/such/model");
    FAILS(tenrace_model_load(MODELS "unsupported.mlir", NULL, &model), TENRACE_UNSUPPORTED, "");
    model = load("examples/iris");
    const tenrace_signature *signature = find(model, NULL);
    const float values[4] = {0};
    const int64_t shape[] = {2, 2}, negative[] = {-1, 4}, huge[] = {INT64_MAX, INT64_MAX};
    tenrace_tensor *x, *outputs[3];
    INVALID(tenrace_tensor_borrow(99, shape, 2, values, 16, &x), "99 is not");
    INVALID(tenrace_tensor_borrow(TENRACE_STRING, shape, 2, values, 16, &x), "plain bytes");
    INVALID(tenrace_tensor_borrow(TENRACE_FLOAT32, shape, 2, values, 12, &x), "16 bytes, not 12");
    INVALID(tenrace_tensor_borrow(TENRACE_FLOAT32, negative, 2, values, 16, &x), "[-1, 4]");
    INVALID(tenrace_tensor_copy(TENRACE_FLOAT32, huge, 2, values, 16, &x), "shape");
    INVALID(tenrace_tensor_copy(TENRACE_FLOAT32, shape, 2, values, SIZE_MAX, &x), "`data`");
    OK(tenrace_tensor_borrow(TENRACE_FLOAT32, shape, 2, values, 16, &x));
    const void *bytes;
    INVALID(tenrace_tensor_data(x, TENRACE_INT32, &bytes, NULL), "found float32");
    const tenrace_tensor *inputs[] = {x, x};
    const char *names[] = {"petals"};
    INVALID(tenrace_call(signature, NULL, NULL, inputs, 1, outputs, 3), "flowers");
    CHECK(!outputs[0] && !outputs[1] && !outputs[2]);
    INVALID(tenrace_call(signature, NULL, names, inputs, 1, outputs, 3), "petals");
    INVALID(tenrace_call(signature, NULL, NULL, NULL, 0, outputs, 3), "no value is given");
    INVALID(tenrace_call(signature, NULL, NULL, inputs, 2, outputs, 3), "1 inputs, not 2");
    INVALID(tenrace_call(signature, NULL, NULL, inputs, 1, outputs, 2), "3 outputs, not 2");
    tenrace_tensor_free(x);
    tenrace_model_free(model);
}

static void nulls(void) {
    tenrace_model *model = load("examples/iris"), *other;
    const tenrace_signature *signature = find(model, NULL), *found;
    tenrace_tensor *x, *outputs[3];
    const tenrace_tensor *inputs[] = {NULL};
    const char *names[] = {NULL};
    const void *bytes;
    INVALID(tenrace_model_load(NULL, NULL, &other), "`path` is NULL");
    INVALID(tenrace_model_load("examples/iris", NULL, NULL), "`model` is NULL");
    INVALID(tenrace_model_new_session(NULL, &other), "`model` is NULL");
    INVALID(tenrace_model_new_session(model, NULL), "`session` is NULL");
    INVALID(tenrace_model_reset(NULL), "`model` is NULL");
    INVALID(tenrace_model_find_signature(NULL, NULL, &found), "`model` is NULL");
    INVALID(tenrace_model_find_signature(model, NULL, NULL), "`signature` is NULL");
    INVALID(tenrace_options_set(NULL, "threads", "1"), "`options` is NULL");
    INVALID(tenrace_options_set(NULL, NULL, NULL), "`name` is NULL");
    INVALID(tenrace_call_options_set_timeout(NULL, 1), "`options` is NULL");
    INVALID(tenrace_tensor_borrow(TENRACE_INT8, NULL, 1, "", 1, &x), "`shape` is NULL");
    INVALID(tenrace_tensor_borrow(TENRACE_INT8, NULL, 0, NULL, 1, &x), "`data` is NULL");
    INVALID(tenrace_tensor_copy(TENRACE_INT8, NULL, 0, "", 1, NULL), "`tensor` is NULL");
    INVALID(tenrace_tensor_copy_strings(NULL, 0, names, NULL, 1, &x), "`lengths` is NULL");
    INVALID(tenrace_tensor_data(NULL, TENRACE_INT8, &bytes, NULL), "`tensor` is NULL");
    INVALID(tenrace_tensor_strings(NULL, NULL, NULL, 0), "`tensor` is NULL");
    INVALID(tenrace_call(NULL, NULL, NULL, NULL, 0, outputs, 3), "`signature` is NULL");
    INVALID(tenrace_call(signature, NULL, NULL, NULL, 1, outputs, 3), "`inputs` is NULL");
    INVALID(tenrace_call(signature, NULL, NULL, inputs, 1, outputs, 3), "`inputs[0]` is NULL");
    INVALID(tenrace_call(signature, NULL, names, inputs, 1, outputs, 3), "`names[i]` is NULL");
    INVALID(tenrace_call(signature, NULL, NULL, NULL, 0, NULL, 3), "`outputs` is NULL");
    CHECK(!tenrace_error_message(NULL) && !tenrace_model_signature_count(NULL) && !tenrace_model_signature(NULL, 0));
    CHECK(!tenrace_signature_name(NULL) && !tenrace_signature_input(NULL, 0) && !tenrace_signature_output(NULL, 0));
    CHECK(!tenrace_signature_input_count(NULL) && !tenrace_signature_output_count(NULL));
    CHECK(!tenrace_spec_name(NULL) && !tenrace_spec_dtype(NULL) && !tenrace_spec_rank(NULL));
    CHECK(!tenrace_spec_shape(NULL) && !tenrace_tensor_dtype(NULL) && !tenrace_tensor_rank(NULL));
    CHECK(!tenrace_tensor_shape(NULL) && !tenrace_tensor_count(NULL));
    tenrace_call_options_cancel(NULL);
    tenrace_call_options_free(NULL);
    tenrace_options_free(NULL);
    tenrace_model_free(NULL);
    tenrace_model_free(model);
}

static void sessions(void) {
    tenrace_model *model = load(MODELS "counter.mlir"), *session;
    CHECK(add(model, 1) == 11 && add(model, 2) == 13);
    OK(tenrace_model_new_session(model, &session));
    CHECK(add(session, 5) == 15 && add(model, 0) == 13);
    OK(tenrace_model_reset(model));
    CHECK(add(model, 0) == 10);
    tenrace_model_free(model);
    CHECK(add(session, 1) == 16);
    tenrace_model_free(session);
}

static void *cancel(void *options) {
    tenrace_call_options_cancel((const tenrace_call_options *)options);
    return NULL;
}

static void interrupts(void) {
    tenrace_model *model = load(MODELS "counter.mlir");
    const tenrace_signature *spin = find(model, "spin");
    tenrace_call_options *options = tenrace_call_options_new();
    int32_t odd = 1, even = 8;
    INVALID(tenrace_call_options_set_timeout(options, -1), "timeout");
    INVALID(tenrace_call_options_set_timeout(options, NAN), "timeout");
    OK(tenrace_call_options_set_timeout(options, 0.02));
    FAILS(apply(spin, options, &odd), TENRACE_CANCELLED, "");
    OK(tenrace_call_options_set_timeout(options, INFINITY));
    OK(apply(spin, options, &even));
    CHECK(even == 8);
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, cancel, options));
    FAILS(apply(spin, options, &odd), TENRACE_CANCELLED, "");
    CHECK(!pthread_join(thread, NULL));
    tenrace_call_options_free(options);
    tenrace_model_free(model);
}

static void *count(void *model) {
    for (int turn = 0; turn < 50; turn++) add((const tenrace_model *)model, 1);
    return NULL;
}

static void threads(void) {
    tenrace_model *model = load(MODELS "counter.mlir");
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) CHECK(!pthread_create(&threads[i], NULL, count, model));
    for (int i = 0; i < 4; i++) CHECK(!pthread_join(threads[i], NULL));
    CHECK(add(model, 0) == 210);
    tenrace_model_free(model);
}

static void version(void) { CHECK(!strcmp(tenrace_version(), argument)); }

static void variables(void) {
    tenrace_model *model = load(MODELS "counter.mlir"), *restored;
    tenrace_options *options = tenrace_options_new();
    tenrace_variables *all;
    CHECK(add(model, 5) == 15);
    OK(tenrace_model_variables(model, &all));
    OK(tenrace_model_save_variables(model, argument));
    CHECK(add(model, 1) == 16);
    CHECK(tenrace_variables_count(all) == 1 && !strcmp(tenrace_variables_name(all, 0), "total"));
    CHECK(*(const int32_t *)data(tenrace_variables_value(all, 0), TENRACE_INT32) == 15);
    CHECK(!tenrace_variables_name(all, 1) && !tenrace_variables_value(all, 1));
    OK(tenrace_options_set(options, "variables", argument));
    OK(tenrace_model_load(MODELS "counter.mlir", options, &restored));
    CHECK(add(restored, 2) == 17);
    tenrace_variables_free(all);
    tenrace_options_free(options);
    tenrace_model_free(restored);
    tenrace_model_free(model);
}

// Gives its operand back, or fails with the message that is its context.
static const char *echo(tenrace_op_call *op, void *context) {
    CHECK(tenrace_op_input_count(op) == 1 && !tenrace_op_input(op, 1) && !tenrace_op_attribute(op, "none"));
    OK(tenrace_op_add_output(op, tenrace_op_input(op, 0)));
    return (const char *)context;
}

static void own_ops(void) {
    char message[] = "out of luck";
    const float x[] = {0.5f, -1.0f};
    const int64_t shape[] = {2};
    for (int fails = 0; fails < 2; fails++) {
        tenrace_options *options = tenrace_options_new();
        tenrace_model *model;
        tenrace_tensor *input, *output;
        OK(tenrace_options_add_op(options, "HomeMade", echo, NULL));
        OK(tenrace_options_add_op(options, "Imported", echo, fails ? message : NULL));
        OK(tenrace_model_load(MODELS "unsupported.mlir", options, &model));
        OK(tenrace_tensor_borrow(TENRACE_FLOAT32, shape, 1, x, sizeof x, &input));
        const tenrace_tensor *inputs[] = {input};
        tenrace_error *error = tenrace_call(find(model, "main"), NULL, NULL, inputs, 1, &output, 1);
        expect(error, fails ? TENRACE_INVALID : TENRACE_OK, fails ? "layer/two" : "", __LINE__);
        CHECK(fails || fabsf(((const float *)data(output, TENRACE_FLOAT32))[0] - 0.462117f) < 1e-5f);
        tenrace_tensor_free(output);
        tenrace_tensor_free(input);
        tenrace_model_free(model);
        tenrace_options_free(options);
    }
}

int main(int argc, char **argv) {
    argument = argc > 2 ? argv[2] : "";
#define RUN(name) if (argc > 1 && !strcmp(argv[1], #name)) return name(), 0;
    RUN(signatures) RUN(options) RUN(borrowing) RUN(types) RUN(handles) RUN(strings) RUN(misfits) RUN(nulls)
    RUN(sessions) RUN(interrupts) RUN(threads) RUN(version) RUN(variables) RUN(own_ops)
    return 2;
}
