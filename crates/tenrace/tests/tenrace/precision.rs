//! Layers in fewer bits, against the same layers in float32.

use std::path::Path;

use tenrace::{Model, Options, Tensor};

use crate::function;

/// Numbers from -1 to 1, the same for the same `seed`.
pub fn noise(count: usize, seed: u64) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| 2.0 * rng.f32() - 1.0).collect()
}

/// The op that defines the float32 constant `%name` of `shape`, such as `3x4`.
pub fn constant(name: &str, shape: &str, values: &[f32]) -> String {
    let bytes = values.iter().flat_map(|value| value.to_le_bytes());
    let hex = Vec::from_iter(bytes.map(|byte| format!("{byte:02X}"))).concat();
    let ty = format!("tensor<{shape}xf32>");
    format!("%{name} = \"tf.Const\"() {{value = dense<\"0x{hex}\"> : {ty}}} : () -> {ty}\n")
}

fn dense([terms, outputs]: [usize; 2], weights: &[f32]) -> String {
    let shape = format!("{terms}x{outputs}");
    let product = format!(r#"%y = "tf.MatMul"(%x, %w) : (!x, tensor<{shape}xf32>) -> !y"#);
    function(&format!("?x{terms}"), &(constant("w", &shape, weights) + &product))
}

pub fn answer_of_file(path: &Path, x: &Tensor, options: &Options) -> Vec<f32> {
    let signature = Model::load_with(path, options).unwrap().default_signature().unwrap();
    signature.call([("input_0", x.clone())]).unwrap()["output_0"].values::<f32>().unwrap().to_vec()
}

fn answer(text: &str, x: &Tensor, options: &Options) -> Vec<f32> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.mlir");
    std::fs::write(&path, text).unwrap();
    answer_of_file(&path, x, options)
}

pub fn relative_error(got: &[f32], exact: &[f32]) -> f32 {
    let squared_error: f32 = got.iter().zip(exact).map(|(got, exact)| (got - exact).powi(2)).sum();
    (squared_error / exact.iter().map(|exact| exact * exact).sum::<f32>()).sqrt()
}

/// Each precision, with the least and the most error that it gives a layer of random numbers.
const ERRORS: [(&str, f32, f32); 5] = [
    ("float32", 0.0, 1e-6),
    ("bfloat16", 5e-4, 4e-3),
    ("int16", 1e-5, 1e-3),
    ("int8", 2e-3, 2e-2),
    ("int4", 3e-2, 0.15),
];

/// The least error shows that the layer was narrowed at all.
fn assert_errors(text: &str, x: &Tensor, errors: &[(&str, f32, f32)]) {
    let exact = answer(text, x, &Options::new());
    for &(precision, least, most) in errors {
        for options in [Options::new().no_fallback(true), Options::new().interpret(true)] {
            let error = relative_error(&answer(text, x, &options.precision(precision)), &exact);
            assert!((least..=most).contains(&error), "{precision} has an error of {error:e}");
        }
    }
}

#[test]
fn a_product_has_the_error_of_its_precision() {
    for (rows, terms, outputs) in [(1, 96, 50), (7, 512, 333)] {
        let x = Tensor::new(&[rows, terms], &noise(rows * terms, 0)).unwrap();
        assert_errors(&dense([terms, outputs], &noise(terms * outputs, 1)), &x, &ERRORS);
    }
}

#[test]
fn so_has_a_padded_convolution_of_an_input_that_is_far_from_zero() {
    let x = Vec::from_iter(noise(2 * 7 * 9 * 32, 0).into_iter().map(|x| x + 1.0));
    let x = Tensor::new(&[2, 7, 9, 32], &x).unwrap();
    let convolution = |shape: &str, count| {
        let attributes = r#"{strides = [1, 1, 1, 1], padding = "SAME"}"#;
        let op = format!(r#"%y = "tf.Conv2D"(%x, %w) {attributes} : (!x, tensor<{shape}xf32>) -> !y"#);
        function("2x7x9x32", &(constant("w", shape, &noise(count, 1)) + &op))
    };
    assert_errors(&convolution("1x1x32x130", 32 * 130), &x, &ERRORS);
    // Only a pointwise one has blocks.
    let (_, least, most) = ERRORS[3];
    assert_errors(&convolution("3x3x32x20", 9 * 32 * 20), &x, &[&ERRORS[..4], &[("int4", least, most)]].concat());
}

#[test]
fn a_convolution_that_is_faster_in_float32_stays_so() {
    let attributes = r#"{strides = [1, 1, 1, 1], padding = "SAME"}"#;
    let op = format!(r#"%y = "tf.Conv2D"(%x, %w) {attributes} : (!x, tensor<3x3x32x32xf32>) -> !y"#);
    let text = function("1x16x16x32", &(constant("w", "3x3x32x32", &noise(9 * 32 * 32, 1)) + &op));
    let x = Tensor::new(&[1, 16, 16, 32], &noise(16 * 16 * 32, 0)).unwrap();
    assert_errors(&text, &x, &[("bfloat16", 0.0, 1e-5), ("int16", 0.0, 1e-5)]);
}

#[test]
fn a_loop_has_that_error_though_one_of_its_products_is_done_ahead_of_it() {
    let weights = |seed| Vec::from_iter(noise(96 * 96, seed).into_iter().map(|weight| weight / 16.0));
    let body = constant("u", "96x96", &weights(1))
        + &constant("w", "96x96", &weights(2))
        + &constant("start", "2x96", &[0.0; 192])
        + r#"%zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
        %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
        %steps = "tf.Const"() {value = dense<20> : tensor<i32>} : () -> tensor<i32>
        %last:2 = "tf.WhileRegion"(%zero, %start) ({
        ^bb0(%i: tensor<i32>, %h: !h):
          %more = "tf.Less"(%i, %steps) : (tensor<i32>, tensor<i32>) -> tensor<i1>
          "tf.Yield"(%more) : (tensor<i1>) -> ()
        }, {
        ^bb0(%i: tensor<i32>, %h: !h):
          %step = "tf.GatherV2"(%x, %i, %zero) : (!x, tensor<i32>, tensor<i32>) -> !h
          %a = "tf.MatMul"(%step, %u) : (!h, tensor<96x96xf32>) -> !h
          %b = "tf.MatMul"(%h, %w) : (!h, tensor<96x96xf32>) -> !h
          %sum = "tf.AddV2"(%a, %b) : (!h, !h) -> !h
          %next = "tf.AddV2"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
          "tf.Yield"(%next, %sum) : (tensor<i32>, !h) -> ()
        }) {is_stateless = true} : (tensor<i32>, !h) -> (tensor<i32>, !h)
        %y = "tf.Identity"(%last#1) : (!h) -> !y"#;
    let text = format!("!h = tensor<2x96xf32>\n{}", function("20x2x96", &body));
    assert_errors(&text, &Tensor::new(&[20, 2, 96], &noise(20 * 2 * 96, 0)).unwrap(), &ERRORS);
}

#[test]
fn sums_of_one_sign_do_not_overflow() {
    for terms in [32, 4096, 65_536] {
        let text = dense([terms, 4100usize.div_ceil(terms) + 1], &vec![-0.5; terms * (4100usize.div_ceil(terms) + 1)]);
        let x = Tensor::new(&[2, terms], &[vec![3f32; terms], vec![-3.0; terms]].concat()).unwrap();
        assert_errors(&text, &x, &[("int16", 0.0, 2e-2), ("int8", 0.0, 2e-2), ("int4", 0.0, 2e-2)]);
    }
}

#[test]
fn a_row_is_rounded_by_itself_and_keeps_what_is_not_finite() {
    let text = dense([96, 50], &noise(96 * 50, 1));
    let row = noise(96, 0);
    let with = |first: f32| [&[first], &row[1..]].concat();
    let rows = [row.clone(), with(1e30), with(f32::NAN), with(f32::INFINITY), vec![0.0; 96]];
    for precision in ["int16", "int8", "int4"] {
        let options = Options::new().precision(precision);
        let alone = answer(&text, &Tensor::new(&[1, 96], &row).unwrap(), &options);
        let together = answer(&text, &Tensor::new(&[5, 96], &rows.concat()).unwrap(), &options);
        assert!(relative_error(&together[..50], &alone) < 1e-6, "{precision}");
        assert!(together[50..100].iter().all(|y| y.is_finite()), "{precision}");
        assert!(together[100..200].iter().all(|y| !y.is_finite()), "{precision}");
        assert_eq!(together[200..], [0.0; 50], "{precision}");
    }
}

#[test]
fn weights_that_are_not_finite_stay_floats() {
    let mut weights = noise(96 * 50, 1);
    weights[49] = f32::NEG_INFINITY;
    let (text, x) = (dense([96, 50], &weights), Tensor::new(&[1, 96], &noise(96, 0)).unwrap());
    for precision in ["int16", "int8", "int4"] {
        assert_eq!(answer(&text, &x, &Options::new().precision(precision)), answer(&text, &x, &Options::new()));
    }
}

#[test]
fn an_unknown_precision_is_refused_with_the_choices() {
    let error = Model::load_with(crate::IRIS, &Options::new().precision("fp8")).unwrap_err().to_string();
    assert!(error.contains("'fp8'") && error.contains("bfloat16, int16, int8, int4"), "{error}");
}
