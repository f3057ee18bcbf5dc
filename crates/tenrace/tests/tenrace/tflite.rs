//! `.tflite` files, against the answers of LiteRT's reference kernels that `make.py` recorded beside them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tenrace::{DType, Model, Options, Tensor};

use crate::tensors::{numbers, public};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../front/formats/tests/tflite/fixtures").join(name)
}

/// Makes the recorded calls of the model `name` on the file at `path`. `allowed` is the error that an output may have.
fn assert_answers(name: &str, path: &Path, options: &Options, allowed: impl Fn(&str) -> f64) {
    let mut calls: BTreeMap<String, [Vec<(String, Tensor)>; 2]> = BTreeMap::new();
    for (key, array) in tenrace_data::arrays::read(&fixture(&format!("{name}.npz"))).unwrap() {
        let [call, side, key] = Vec::from_iter(key.split(' '))[..] else { panic!("{key}") };
        calls.entry(call.into()).or_default()[usize::from(side == "out")]
            .push((key.into(), public(&array.into_tensor(None).unwrap())));
    }
    assert!(!calls.is_empty());
    let model = Model::load_with(path, options).unwrap();
    for [inputs, expected] in calls.into_values() {
        let outputs = model.signature("serving_default").unwrap().call(inputs).unwrap();
        for (key, expected) in expected {
            let got = &outputs[key.as_str()];
            assert_eq!((got.dtype(), got.shape()), (expected.dtype(), expected.shape()), "{name}: {key}");
            let rounding = if expected.dtype() == DType::F32 { 2e-5 } else { 0.0 };
            for (got, expected) in numbers(got).into_iter().zip(numbers(&expected)) {
                let close = if expected.is_finite() {
                    (got - expected).abs() <= allowed(&key) + rounding * (1.0 + expected.abs())
                } else {
                    got == expected || got.is_nan() && expected.is_nan()
                };
                assert!(close, "{name}: {key} has {got} for {expected}");
            }
        }
    }
}

/// The interpreter must be within `exact` on the file and on our rewriting of it, and generated code within `fast`.
fn check(name: &str, exact: impl Fn(&str) -> f64, fast: f64) {
    let (path, folder) = (fixture(&format!("{name}.tflite")), Path::new(env!("CARGO_TARGET_TMPDIR")));
    let graph = tenrace_formats::tflite::read(tenrace_formats::tflite::open(&path).unwrap().unwrap()).unwrap();
    let rewritten = folder.join(format!("rewritten_{name}.tflite"));
    std::fs::write(&rewritten, tenrace_formats::tflite::write(&graph).unwrap()).unwrap();
    for path in [&path, &rewritten] {
        assert_answers(name, path, &Options::new().interpret(true), &exact);
    }
    assert_answers(name, &path, &Options::new(), |_| fast);
}

#[test]
fn float_models_give_litert_s_answers() {
    for name in ["layers", "builtins", "float16", "sparse", "dynamic_range", "flex"] {
        check(name, |_| 0.0, 0.0);
    }
}

#[test]
fn state_and_control_flow_last_from_call_to_call() {
    for name in ["control", "cells"] {
        check(name, |_| 0.0, 0.0);
    }
}

#[test]
fn the_interpreter_is_exact_on_integers() {
    check("int8", |_| 0.0, 0.05);
    check("integers", |_| 0.0, 3.0);
    // LiteRT interpolates these in tables of its own.
    check("int16", |key| if matches!(key, "logistic" | "softmax" | "tanh") { 1e-4 } else { 0.0 }, 5e-4);
}

#[test]
fn early_dynamic_range_weights_are_signed() {
    check("unsigned_weights", |_| 0.0, 0.0);
}

#[test]
fn boxes_are_suppressed_by_litert_s_rules() {
    check("suppression", |_| 0.0, 0.0);
}

#[test]
fn casts_saturate_and_maxima_pass_over_nan() {
    check("extremes", |_| 0.0, 0.0);
}

#[test]
fn what_only_litert_accepts_runs() {
    check("lenient", |_| 0.0, 0.0);
}

#[test]
fn a_slice_s_offset_counts_from_its_first_element() {
    check("offsets", |_| 0.0, 0.0);
}

#[test]
fn products_into_int32_are_of_the_stored_integers() {
    check("wide_products", |_| 0.0, 0.0);
}

#[test]
fn weights_of_four_and_eight_bits_give_xnnpack_s_answers_by_row_and_in_blocks() {
    for options in [Options::new().no_fallback(true), Options::new().interpret(true)] {
        assert_answers("narrow_weights", &fixture("narrow_weights.tflite"), &options, |_| 0.0);
    }
}

#[test]
fn litert_s_own_custom_ops_and_rare_builtins_run() {
    for name in ["custom_ops", "rare_builtins"] {
        for options in [Options::new(), Options::new().interpret(true)] {
            assert_answers(name, &fixture(&format!("{name}.tflite")), &options, |_| 0.0);
        }
    }
}

#[test]
fn generated_code_is_exact_on_uint8() {
    check("unsigned_layers", |_| 0.0, 0.0);
}

#[test]
fn a_custom_op_is_refused_by_name() {
    let text = r#"func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %0 = "tfl.custom"(%x) {custom_code = "Sharpen"} : (tensor<2xf32>) -> tensor<2xf32>
      return %0 : tensor<2xf32>
    }"#;
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("custom.tflite");
    std::fs::write(&path, tenrace_formats::tflite::write(&tenrace_ir::text::parse("custom", text).unwrap()).unwrap())
        .unwrap();
    let message = Model::load(&path).err().unwrap().to_string();
    assert!(message.contains("tfl.custom.Sharpen") && message.contains("custom.tflite"), "{message}");
}
