//! Answers that a small change in how an op is computed would spoil. The expected values are TensorFlow's.

use tenrace::{Model, Options, Tensor};

use crate::function;

/// The first results of `@main` in `text` on `x`, from generated code and from the interpreter.
fn answers(text: &str, x: &Tensor) -> [Tensor; 2] {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.mlir");
    std::fs::write(&path, text).unwrap();
    [Options::new(), Options::new().interpret(true)].map(|options| {
        let signature = Model::load_with(&path, &options).unwrap().default_signature().unwrap();
        signature.call([("input_0", x.clone())]).unwrap()["output_0"].clone()
    })
}

#[test]
fn a_float_saturates_in_a_narrow_integer() {
    let x = Tensor::new(&[8], &[-70_000.0, -200.0, -1.5, 0.9, 127.9, 260.1, 32_768.0, 70_000f32]).unwrap();
    for (integer, expected) in [
        ("ui8", [0.0, 0.0, 0.0, 0.0, 127.0, 255.0, 255.0, 255f32]),
        ("i8", [-128.0, -128.0, -1.0, 0.0, 127.0, 127.0, 127.0, 127.0]),
        ("ui16", [0.0, 0.0, 0.0, 0.0, 127.0, 260.0, 32_768.0, 65_535.0]),
        ("i16", [-32_768.0, -200.0, -1.0, 0.0, 127.0, 260.0, 32_767.0, 32_767.0]),
    ] {
        for float in ["f32", "f64"] {
            let body = format!(
                r#"%float = "tf.Cast"(%x) : (!x) -> tensor<8x{float}>
                %integer = "tf.Cast"(%float) : (tensor<8x{float}>) -> tensor<8x{integer}>
                %y = "tf.Cast"(%integer) : (tensor<8x{integer}>) -> !y"#
            );
            for answer in answers(&function("8", &body), &x) {
                assert_eq!(answer.values::<f32>().unwrap(), expected, "{float} to {integer}");
            }
        }
    }
}

#[test]
fn max_pooling_passes_over_nan() {
    let nan = f32::NAN;
    let x = [nan, 1.0, 2.0, nan, nan, nan, -3.0, f32::NEG_INFINITY];
    for (op, shape, window) in
        [("MaxPool", &[1, 1, 8, 1][..], "[1, 1, 2, 1]"), ("MaxPool3D", &[1, 1, 1, 8, 1], "[1, 1, 1, 2, 1]")]
    {
        let body =
            format!(r#"%y = "tf.{op}"(%x) {{ksize = {window}, strides = {window}, padding = "SAME"}} : (!x) -> !y"#);
        let sizes = Vec::from_iter(shape.iter().map(usize::to_string)).join("x");
        for answer in answers(&function(&sizes, &body), &Tensor::new(shape, &x).unwrap()) {
            assert_eq!(answer.values::<f32>().unwrap(), [1.0, 2.0, f32::MIN, -3.0], "{op}");
        }
    }
}

#[test]
fn exp_reaches_the_least_normal_number() {
    let x = Tensor::new(&[3], &[-87.0, -87.3, 88.7f32]).unwrap();
    for answer in answers(&function("3", r#"%y = "tf.Exp"(%x) : (!x) -> !y"#), &x) {
        crate::assert_close(answer.values().unwrap(), &[1.645_811_5e-38, 1.219_243_3e-38, 3.325_977e38]);
    }
}

#[test]
fn a_count_stays_exact_under_the_scale_that_follows_it() {
    let body = r#"%ones = "tf.Const"() {value = dense<1.0> : tensor<7x7x1x1xf32>} : () -> tensor<7x7x1x1xf32>
        %area = "tf.Const"() {value = dense<49.0> : tensor<f32>} : () -> tensor<f32>
        %count = "tf.Conv2D"(%x, %ones) {strides = [1, 1, 1, 1], padding = "VALID"} : (!x, tensor<7x7x1x1xf32>) -> !y
        %y = "tf.RealDiv"(%count, %area) : (!y, tensor<f32>) -> !y"#;
    for answer in answers(&function("1x7x7x1", body), &Tensor::new(&[1, 7, 7, 1], &[1f32; 49]).unwrap()) {
        assert_eq!(answer.values::<f32>().unwrap(), [1.0]);
    }
}

/// Ops that the compiler fuses are tried at random in its own tests. These consumers are partly the host's.
#[test]
fn scans_sorts_and_thresholds_follow_every_kind_of_producer() {
    const CONSTANTS: &str = r#"
        %mask = "tf.Sign"(%x) : (!x) -> !x
        %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
        %five = "tf.Const"() {value = dense<5> : tensor<i32>} : () -> tensor<i32>
        %zero = "tf.Const"() {value = dense<0.0> : tensor<f32>} : () -> tensor<f32>
        %order = "tf.Const"() {value = dense<[0, 1, 3, 2]> : tensor<4xi32>} : () -> tensor<4xi32>
        %filter = "tf.Const"() {value = dense<2.0> : tensor<3x3x64x64xf32>} : () -> tensor<3x3x64x64xf32>
        %last = "tf.Const"() {value = dense<3> : tensor<i32>} : () -> tensor<i32>
        %column = "tf.Max"(%mask, %last) {keep_dims = true} : (!x, tensor<i32>) -> !y"#;
    let producers = [
        r#""tf.Mul"(%x, %column) : (!x, !y) -> !y"#,
        r#""tf.Mul"(%x, %mask) : (!x, !x) -> !y"#,
        r#""tf.Transpose"(%x, %order) : (!x, tensor<4xi32>) -> !y"#,
        r#""tf.BatchMatMulV2"(%x, %mask) {adj_y = true} : (!x, !x) -> !y"#,
        r#""tf.Conv2D"(%x, %filter) {strides = [1, 1, 1, 1], padding = "SAME"} : (!x, tensor<3x3x64x64xf32>) -> !y"#,
        r#""tf.MaxPool"(%x) {ksize = [1, 2, 2, 1], strides = [1, 1, 1, 1], padding = "SAME"} : (!x) -> !y"#,
        r#""tf.ConcatV2"(%x, %mask, %one) : (!x, !x, tensor<i32>) -> !y"#,
        r#""tf.Cumsum"(%x, %last) : (!x, tensor<i32>) -> !y"#,
    ];
    let consumers = [
        r#"%y = "tf.Cumsum"(%p, %one) : (!y, tensor<i32>) -> !y"#,
        r#"%y = "tf.Cumsum"(%p, %last) {exclusive = true, reverse = true} : (!y, tensor<i32>) -> !y"#,
        r#"%y, %places = "tf.TopKV2"(%p, %five) : (!y, tensor<i32>) -> (!y, tensor<*xi32>)"#,
        r#"%above = "tf.Greater"(%p, %zero) : (!y, tensor<f32>) -> tensor<*xi1>
        %places = "tf.Where"(%above) : (tensor<*xi1>) -> tensor<?x4xi64>
        %y = "tf.GatherNd"(%p, %places) : (!y, tensor<?x4xi64>) -> !y"#,
    ];
    let whole_numbers = Vec::from_iter((0..16 * 8 * 64).map(|at: i32| (at * at % 1009 % 7 - 3) as f32));
    let x = Tensor::new(&[1, 16, 8, 64], &whole_numbers).unwrap();
    for producer in producers {
        for consumer in consumers {
            let body = format!("{CONSTANTS}\n%p = {producer}\n{consumer}");
            let [compiled, interpreted] = answers(&function("1x16x8x64", &body), &x);
            assert!(
                compiled.values::<f32>().unwrap() == interpreted.values::<f32>().unwrap(),
                "{producer}\n{consumer}"
            );
        }
    }
}
