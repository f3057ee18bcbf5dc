/* tenrace's C API. Generated from crates/api/capi; do not edit.
 *
 * A function that can fail returns NULL, or an error that the caller frees. After an error, the handles that it would
 * have made are NULL. A function that cannot fail takes a NULL handle too, and then gives NULL or 0.
 *
 * Signatures and specs belong to their model. All other handles are the caller's to free, in any order.
 * Any number of threads may use a handle at once, through the functions that take it as `const`. */

#ifndef TENRACE_H
#define TENRACE_H

#include <stddef.h>
#include <stdint.h>

// What can end calls early: a timeout, and a switch that another thread can throw.
typedef struct tenrace_call_options tenrace_call_options;

// Why a function failed.
typedef struct tenrace_error tenrace_error;

// A loaded model, with a state that its signatures share: variables, tables and random generators.
typedef struct tenrace_model tenrace_model;

// One run of an op: its operands and attributes, and its results so far. It lasts until the op's function returns.
typedef struct tenrace_op_call tenrace_op_call;

// How to load a model.
typedef struct tenrace_options tenrace_options;

// One of the functions of a model.
typedef struct tenrace_signature tenrace_signature;

// What is known of an input or an output before a call.
typedef struct tenrace_spec tenrace_spec;

// An array in row-major order.
typedef struct tenrace_tensor tenrace_tensor;

// The values that a model's variables had at one moment, in order of name.
typedef struct tenrace_variables tenrace_variables;

// Who or what is at fault. Later versions may add values.
typedef int32_t tenrace_status;

// Runs an op. It returns NULL, or a message that lasts until its thread next calls it, which fails the model's call.
typedef const char *(*tenrace_op_function)(tenrace_op_call *call, void *context);

// The type of a tensor's elements. Later versions may add values.
typedef int32_t tenrace_dtype;

// tenrace does not know the type, or the op that gives it.
#define TENRACE_UNKNOWN 0

// One byte: 0 is false, and all else is true.
#define TENRACE_BOOL 1

// int8_t
#define TENRACE_INT8 2

// int16_t
#define TENRACE_INT16 3

// int32_t
#define TENRACE_INT32 4

// int64_t
#define TENRACE_INT64 5

// uint8_t
#define TENRACE_UINT8 6

// uint16_t
#define TENRACE_UINT16 7

// uint32_t
#define TENRACE_UINT32 8

// uint64_t
#define TENRACE_UINT64 9

// IEEE 754's binary16.
#define TENRACE_FLOAT16 10

// The upper half of a float.
#define TENRACE_BFLOAT16 11

// float
#define TENRACE_FLOAT32 12

// double
#define TENRACE_FLOAT64 13

// A real and an imaginary float.
#define TENRACE_COMPLEX64 14

// A real and an imaginary double.
#define TENRACE_COMPLEX128 15

// Any bytes, of any length.
#define TENRACE_STRING 16

// A handle to a model's state, which only the model can read.
#define TENRACE_RESOURCE 17

// A list or the like, which only the model can read.
#define TENRACE_VARIANT 18

// There is no error.
#define TENRACE_OK 0

// The model, an input, an option or an argument is wrong.
#define TENRACE_INVALID 1

// The model is sound, but needs something that tenrace lacks.
#define TENRACE_UNSUPPORTED 2

// The system refused a file or memory.
#define TENRACE_IO 3

// The call timed out or was cancelled.
#define TENRACE_CANCELLED 4

// A bug in tenrace.
#define TENRACE_INTERNAL 5

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0".
const char *tenrace_version(void);

// Options with no timeout, and not cancelled.
tenrace_call_options *tenrace_call_options_new(void);

// Ends each call that has taken this long. INFINITY means never.
tenrace_error *tenrace_call_options_set_timeout(tenrace_call_options *options, double seconds);

// Ends every call that has these options, now or later. Any thread may call it.
void tenrace_call_options_cancel(const tenrace_call_options *options);

// Frees options that no call is using.
void tenrace_call_options_free(tenrace_call_options *options);

// Runs a signature. `inputs` go by `names`, or in the signature's order if that is NULL; each must have the type and
// shape of its spec. `outputs` gets a new tensor for each of the signature's outputs, in its order; none borrows from
// an input. `options` may be NULL. The model stays usable after an error.
tenrace_error *tenrace_call(const tenrace_signature *signature,
                            const tenrace_call_options *options,
                            const char *const *names,
                            const tenrace_tensor *const *inputs,
                            size_t input_count,
                            tenrace_tensor **outputs,
                            size_t output_count);

// Who or what is at fault; TENRACE_OK for NULL.
tenrace_status tenrace_error_status(const tenrace_error *error);

// A message in UTF-8 that names the file, input or node. It lasts as long as the error.
const char *tenrace_error_message(const tenrace_error *error);

// Frees an error.
void tenrace_error_free(tenrace_error *error);

// Loads a SavedModel folder, a Keras file or any other model. `options` may be NULL.
tenrace_error *tenrace_model_load(const char *path, const tenrace_options *options, tenrace_model **model);

// Makes the same model with a state of its own, as it was when loaded. Weights and compiled code are shared.
tenrace_error *tenrace_model_new_session(const tenrace_model *model, tenrace_model **session);

// Puts the state back as it was when loaded. Calls that are under way finish on the old state.
tenrace_error *tenrace_model_reset(const tenrace_model *model);

// The number of signatures.
size_t tenrace_model_signature_count(const tenrace_model *model);

// The signature at `index`, in order of name; NULL past the last.
const tenrace_signature *tenrace_model_signature(const tenrace_model *model, size_t index);

// Finds the signature called `name`. If that is NULL, finds the only one, or else "serving_default".
tenrace_error *tenrace_model_find_signature(const tenrace_model *model,
                                            const char *name,
                                            const tenrace_signature **signature);

// Frees a model with its signatures and their specs. Other sessions of it, and outputs of its calls, stay valid.
void tenrace_model_free(tenrace_model *model);

// Has `function` run the op `name`, wherever tenrace cannot. Any number of threads may call it at once, with `context`,
// for as long as a model that was loaded with these options lasts.
tenrace_error *tenrace_options_add_op(tenrace_options *options,
                                      const char *name,
                                      tenrace_op_function function,
                                      void *context);

// The number of operands.
size_t tenrace_op_input_count(const tenrace_op_call *call);

// The operand at `index`, which belongs to `call`; NULL past the last.
const tenrace_tensor *tenrace_op_input(const tenrace_op_call *call, size_t index);

// The attribute `name`, which belongs to `call`; NULL if the op has none. A flag is a bool, an integer an int64, a number a
// float32, and a string or the name of a type a string. A list or a shape is a vector of those.
const tenrace_tensor *tenrace_op_attribute(const tenrace_op_call *call,
                                           const char *name);

// Makes a copy of `tensor` the op's next result.
tenrace_error *tenrace_op_add_output(tenrace_op_call *call, const tenrace_tensor *tensor);

// The default options.
tenrace_options *tenrace_options_new(void);

// Sets "threads" to a number, or "interpret", "no_fallback" or "fast_math" to "true" or "false", or "precision" to
// "bfloat16", "int16", "int8", "int4" or the path of a file from `tenrace tune`, or "variables" to the prefix of a
// checkpoint to start from, or "allow_files" to a folder in which the model's ops may read and write; or adds a file of
// "rules", a "tag" of the MetaGraph to take from a SavedModel, or a "feed" or "fetch" of a GraphDef, such as
// "x:0".
tenrace_error *tenrace_options_set(tenrace_options *options, const char *name, const char *value);

// Frees options. Models do not need those that they were loaded with.
void tenrace_options_free(tenrace_options *options);

// The name, such as "serving_default".
const char *tenrace_signature_name(const tenrace_signature *signature);

// The number of inputs.
size_t tenrace_signature_input_count(const tenrace_signature *signature);

// The input at `index`; NULL past the last.
const tenrace_spec *tenrace_signature_input(const tenrace_signature *signature, size_t index);

// The number of outputs.
size_t tenrace_signature_output_count(const tenrace_signature *signature);

// The output at `index`; NULL past the last.
const tenrace_spec *tenrace_signature_output(const tenrace_signature *signature, size_t index);

// The name of the input or output.
const char *tenrace_spec_name(const tenrace_spec *spec);

// The type of the elements.
tenrace_dtype tenrace_spec_dtype(const tenrace_spec *spec);

// The number of axes, or -1 if it can vary.
int64_t tenrace_spec_rank(const tenrace_spec *spec);

// The size of each axis, which is -1 where it can vary. NULL unless the rank is positive.
const int64_t *tenrace_spec_shape(const tenrace_spec *spec);

// Makes a tensor that borrows the `size` bytes at `data`, which must fill the shape and outlast the tensor's use.
// They are never written, and the caller may change them between calls. A call copies them only if they are
// misaligned for `dtype`, if they are bools other than 0 and 1, or to keep or return them.
tenrace_error *tenrace_tensor_borrow(tenrace_dtype dtype,
                                     const int64_t *shape,
                                     size_t rank,
                                     const void *data,
                                     size_t size,
                                     tenrace_tensor **tensor);

// Makes a tensor of a copy of the `size` bytes at `data`, which must fill the shape.
tenrace_error *tenrace_tensor_copy(tenrace_dtype dtype,
                                   const int64_t *shape,
                                   size_t rank,
                                   const void *data,
                                   size_t size,
                                   tenrace_tensor **tensor);

// Makes a tensor of copies of `count` strings, which must fill the shape. They may hold any bytes, NUL included.
tenrace_error *tenrace_tensor_copy_strings(const int64_t *shape,
                                           size_t rank,
                                           const char *const *strings,
                                           const size_t *lengths,
                                           size_t count,
                                           tenrace_tensor **tensor);

// The type of the elements.
tenrace_dtype tenrace_tensor_dtype(const tenrace_tensor *tensor);

// The number of axes.
size_t tenrace_tensor_rank(const tenrace_tensor *tensor);

// The size of each axis; NULL for a scalar.
const int64_t *tenrace_tensor_shape(const tenrace_tensor *tensor);

// The number of elements.
size_t tenrace_tensor_count(const tenrace_tensor *tensor);

// Gives the address of the elements, which last as long as the tensor, and their size in bytes unless `size` is NULL.
// It is an error if they are not of `dtype`, or are strings or handles. An empty tensor's address is NULL.
tenrace_error *tenrace_tensor_data(const tenrace_tensor *tensor, tenrace_dtype dtype, const void **data, size_t *size);

// Gives the address and length of each of a string tensor's `count` elements. They last as long as the tensor, and do
// not end in NUL.
tenrace_error *tenrace_tensor_strings(const tenrace_tensor *tensor,
                                      const char **strings,
                                      size_t *lengths,
                                      size_t count);

// Frees a tensor, but not the memory that it borrows.
void tenrace_tensor_free(tenrace_tensor *tensor);

// Takes the values that the signatures' variables have now. Later calls do not change them.
tenrace_error *tenrace_model_variables(const tenrace_model *model, tenrace_variables **variables);

// Saves the variables and mutable tables as a checkpoint, which TensorFlow and the option "variables" read. Whenever this
// stops, `prefix` has the old checkpoint or the new one.
tenrace_error *tenrace_model_save_variables(const tenrace_model *model,
                                            const char *prefix);

// The number of variables.
size_t tenrace_variables_count(const tenrace_variables *variables);

// The name of the variable at `index`; NULL past the last.
const char *tenrace_variables_name(const tenrace_variables *variables, size_t index);

// The value of the variable at `index`, which belongs to `variables`; NULL past the last.
const tenrace_tensor *tenrace_variables_value(const tenrace_variables *variables, size_t index);

// Frees the names and the values.
void tenrace_variables_free(tenrace_variables *variables);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENRACE_H */
