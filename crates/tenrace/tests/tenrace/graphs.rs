//! TF1 control flow, XLA's ops, rare ops and the conventions of models. The scripts in `graphs` record the answers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use tenrace::{Model, Options, Tensor};

fn file(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "graphs", name].iter().collect()
}

fn fetch(graph: &str, node: &str, n: i32, options: Options) -> tenrace::Result<Tensor> {
    let model = Model::load_with(file(&format!("{graph}.pb")), &options.feeds(["n"]).fetches([node]))?;
    Ok(model.signature("serving_default")?.call([("n", Tensor::new(&[], &[n])?)])?[node].clone())
}

/// Whether a float that tenrace gives may stand for TensorFlow's.
type Agreement = fn(f32, f32) -> bool;

fn is_close(got: f32, expected: f32) -> bool {
    let is_same = got == expected || got.is_nan() && expected.is_nan();
    is_same || expected.is_finite() && (got - expected).abs() <= 2e-6 + 1e-5 * expected.abs()
}

fn is_answer(got: &Tensor, expected: &tenrace_tensor::Tensor, agree: Agreement) -> bool {
    if got.shape() != expected.shape() {
        return false;
    }
    match expected.values::<f32>() {
        Ok(expected) => got.values().unwrap().iter().zip(expected).all(|(&got, &expected)| agree(got, expected)),
        Err(_) => got.values::<i32>().unwrap() == expected.values::<i32>().unwrap(),
    }
}

/// Compares the interpreter, and generated code with the `compiled` options, with every answer recorded for `graph`.
fn assert_answers_with(graph: &str, compiled: &Options, agree: Agreement) {
    let answers = tenrace_data::arrays::read(&file(&format!("{graph}.npz"))).unwrap();
    assert!(!answers.is_empty());
    let mut wrong = Vec::new();
    for (key, array) in answers {
        let (node, n) = key.split_once(' ').unwrap();
        let expected = array.into_tensor(None).unwrap();
        for (way, options) in [("interpreted", Options::new().interpret(true)), ("compiled", compiled.clone())] {
            match fetch(graph, node, n.parse().unwrap(), options) {
                Ok(got) if is_answer(&got, &expected, agree) => {}
                Ok(got) => wrong.push(format!("{key}, {way}: {got:?}, not {expected:?}")),
                Err(error) => wrong.push(format!("{key}, {way}: {error}")),
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn assert_recorded_answers(graph: &str, agree: Agreement) {
    assert_answers_with(graph, &Options::new(), agree);
}

#[test]
fn tf1_control_flow_gives_tensorflows_answers() {
    assert_answers_with("tf1_flow", &Options::new().no_fallback(true), is_close);
}

#[test]
fn xla_ops_give_tensorflows_answers() {
    assert_answers_with("xla_ops", &Options::new().no_fallback(true), is_close);
}

#[test]
fn rare_ops_give_tensorflows_answers() {
    assert_recorded_answers("rare_ops", is_close);
    let message = fetch("rare_ops", "out/lstm_stopped", 6, Options::new()).unwrap_err().to_string();
    assert!(message.contains("seq_len_max is 6"), "{message}");
}

#[test]
fn gradients_give_tensorflows_answers() {
    assert_recorded_answers("gradient_ops", is_close);
}

#[test]
fn optimisers_give_tensorflows_answers() {
    assert_recorded_answers("optimizer_ops", is_close);
}

#[test]
fn linear_algebra_gives_tensorflows_answers() {
    assert_recorded_answers("linalg_ops", is_close);
}

#[test]
fn the_other_ops_of_serving_graphs_give_tensorflows_answers() {
    assert_recorded_answers("serving_ops", is_close);
}

#[test]
fn text_ops_give_tf_text_s_answers() {
    assert_recorded_answers("text_ops", |got, expected| got == expected);
}

#[test]
fn modules_from_jax_give_tensorflows_answers() {
    assert_recorded_answers("jax_ops", is_close);
}

#[test]
fn numeric_ops_give_tensorflows_answers() {
    assert_recorded_answers("numeric_ops", is_close);
}

#[test]
fn stateful_ops_give_tensorflows_answers() {
    assert_recorded_answers("stateful_ops", is_close);
}

#[test]
fn scatters_pass_over_nan_as_tensorflow_does() {
    assert_recorded_answers("nan_scatters", is_close);
}

#[test]
fn formulas_that_tensorflow_stabilises_keep_their_digits() {
    let has_same_digits = |got: f32, expected: f32| {
        let is_same = got.to_bits() == expected.to_bits() || got.is_nan() && expected.is_nan();
        is_same || expected.is_normal() && (got - expected).abs() <= 1e-5 * expected.abs()
    };
    assert_recorded_answers("formulas", has_same_digits);
}

/// LiteRT computes a formula as it is written.
#[test]
fn a_formula_of_tflite_ops_is_not_stabilised() {
    let text = r#"func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
      %p = "tfl.softmax"(%x) {beta = 1.0 : f32} : (tensor<1x2xf32>) -> tensor<1x2xf32>
      %y = "tfl.log"(%p) : (tensor<1x2xf32>) -> tensor<1x2xf32>
      return %y : tensor<1x2xf32>
    }"#;
    assert_eq!(run_text(text, &[1, 2], &[0.0, -200.0]), [0.0, f32::NEG_INFINITY]);
}

/// The first result of `@main`, a function of one tensor of floats.
fn run_text(text: &str, shape: &[usize], x: &[f32]) -> Vec<f32> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.mlir");
    std::fs::write(&path, text).unwrap();
    let signature = Model::load(path).unwrap().signature("main").unwrap();
    let input = signature.inputs().next().unwrap();
    let output = signature.outputs().next().unwrap();
    signature.call([(input.name(), Tensor::new(shape, x).unwrap())]).unwrap()[output.name()].values().unwrap().to_vec()
}

#[test]
fn a_scalar_that_a_loop_sets_to_a_constant_is_still_read_in_its_first_trip() {
    let text = r#"!f = tensor<f32>
    func.func @main(%x: !f) -> !f {
      %zero = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
      %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
      %trips = "tf.Const"() {value = dense<TRIPS> : tensor<i32>} : () -> tensor<i32>
      %ten = "tf.Const"() {value = dense<10.0> : !f} : () -> !f
      %r:4 = "tf.WhileRegion"(%zero, %x, %x, %x) ({
      ^bb0(%i: tensor<i32>, %read: !f, %unread: !f, %total: !f):
        %more = "tf.Less"(%i, %trips) : (tensor<i32>, tensor<i32>) -> tensor<i1>
        "tf.Yield"(%more) : (tensor<i1>) -> ()
      }, {
      ^bb0(%i: tensor<i32>, %read: !f, %unread: !f, %total: !f):
        %j = "tf.AddV2"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
        %sum = "tf.AddV2"(%total, %read) : (!f, !f) -> !f
        "tf.Yield"(%j, %ten, %ten, %sum) : (tensor<i32>, !f, !f, !f) -> ()
      }) : (tensor<i32>, !f, !f, !f) -> (tensor<i32>, !f, !f, !f)
      %all = "tf.AddN"(%r#1, %r#2, %r#3) : (!f, !f, !f) -> !f
      return %all : !f
    }"#;
    for (trips, expected) in [("0", 3.0), ("1", 22.0), ("3", 42.0)] {
        assert_eq!(run_text(&text.replace("TRIPS", trips), &[], &[1.0]), [expected]);
    }
}

/// No GraphDef that runs on a CPU holds these two.
#[test]
fn a_local_variable_holds_the_sum_over_one_replica() {
    let text = r#"func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %groups = "tf.Const"() {value = dense<0> : tensor<1x1xi32>} : () -> tensor<1x1xi32>
      %sum = "tf.CrossReplicaSum"(%x, %groups) : (tensor<2xf32>, tensor<1x1xi32>) -> tensor<2xf32>
      %v = "tf.MlirLocalVarOp"() : () -> tensor<!tf_type.resource<tensor<2xf32>>>
      "tf.AssignVariableOp"(%v, %sum) : (tensor<!tf_type.resource<tensor<2xf32>>>, tensor<2xf32>) -> ()
      "tf.AssignAddVariableOp"(%v, %x) : (tensor<!tf_type.resource<tensor<2xf32>>>, tensor<2xf32>) -> ()
      %y = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<2xf32>>>) -> tensor<2xf32>
      return %y : tensor<2xf32>
    }"#;
    assert_eq!(run_text(text, &[2], &[1.0, -3.0]), [2.0, -6.0]);
}

/// TensorFlow itself no longer runs these two, which old graphs hold.
#[test]
fn retired_ops_still_run() {
    let text = r#"func.func @main(%x: tensor<1x1x1x3xf32>) -> tensor<1x1x1x2xf32> {
      %mean = "tf.Const"() {value = dense<[1.0, 0.0, -1.0]> : tensor<3xf32>} : () -> tensor<3xf32>
      %three = "tf.Const"() {value = dense<3.0> : tensor<3xf32>} : () -> tensor<3xf32>
      %normal = "tf.BatchNormWithGlobalNormalization"(%x, %mean, %three, %mean, %three)
        {variance_epsilon = 1.0 : f32, scale_after_normalization = true}
        : (tensor<1x1x1x3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<1x1x1x3xf32>
      %top:2 = "tf.TopK"(%normal) {k = 2} : (tensor<1x1x1x3xf32>) -> (tensor<1x1x1x2xf32>, tensor<1x1x1x2xi32>)
      return %top#0 : tensor<1x1x1x2xf32>
    }"#;
    // (x - mean) / sqrt(3 + 1) * 3 + mean is 4, 0 and 8.
    crate::assert_close(&run_text(text, &[1, 1, 1, 3], &[3.0, 0.0, 5.0]), &[8.0, 4.0]);
}

/// `n` says how many elements are written. TensorFlow refuses the calls that have no recorded answer.
#[test]
fn an_unwritten_element_is_read_only_if_its_shape_is_known() {
    assert_recorded_answers("unwritten", is_close);
    let answers = tenrace_data::arrays::read(&file("unwritten.npz")).unwrap();
    let keys = BTreeSet::from_iter(answers.into_iter().map(|(key, _)| key));
    let mut refused = 0;
    for node in keys.iter().filter_map(|key| key.strip_suffix(" 3")) {
        for n in (0..3).filter(|n| !keys.contains(&format!("{node} {n}"))) {
            for interpret in [true, false] {
                let message = fetch("unwritten", node, n, Options::new().interpret(interpret)).unwrap_err().to_string();
                assert!(message.contains("never written"), "{node} {n}: {message}");
            }
            refused += 1;
        }
    }
    assert!(refused >= 10);
}

#[test]
fn saved_models_get_the_values_that_tensorflow_restores() {
    let mut calls: BTreeMap<String, BTreeMap<usize, _>> = BTreeMap::new();
    for (key, array) in tenrace_data::arrays::read(&file("saved/answers.npz")).unwrap() {
        let [model, signature, call] = Vec::from_iter(key.split(' '))[..] else { panic!("{key}") };
        let answer = (signature.to_owned(), array.into_tensor(None).unwrap());
        calls.entry(model.to_owned()).or_default().insert(call.parse().unwrap(), answer);
    }
    assert_eq!(calls.len(), 10);
    for (name, calls) in calls {
        let model = Model::load(file("saved").join(&name)).unwrap_or_else(|error| panic!("{error}"));
        for (signature, expected) in calls.into_values() {
            let x = Tensor::new(&[2, 2], &[0.5f32, -1.0, 2.0, 0.25]).unwrap();
            let outputs = model.signature(&signature).unwrap().call([("x", x)]);
            let outputs = outputs.unwrap_or_else(|error| panic!("{name}: {error}"));
            assert!(is_answer(&outputs["y"], &expected, is_close), "{name}: {:?}, not {expected:?}", outputs["y"]);
        }
    }
}

#[test]
fn an_input_with_a_default_may_be_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let text = r#"meta_graphs {
        graph_def { node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } } }
        signature_def { key: "f" value {
            inputs { key: "x" value { name: "x:0" } }
            outputs { key: "y" value { name: "x:0" } }
            defaults { key: "x" value { dtype: DT_INT32 int_val: 3 } }
        } } }"#;
    std::fs::write(folder.path().join("saved_model.pbtxt"), text).unwrap();
    let model = Model::load(folder.path()).unwrap();
    for (given, expected) in [(None, 3), (Some(("x", Tensor::new(&[], &[5]).unwrap())), 5)] {
        assert_eq!(model.signature("f").unwrap().call(given).unwrap()["y"].values::<i32>().unwrap(), [expected]);
    }
}

#[test]
fn the_assets_of_a_text_model_lie_in_its_folder() {
    let outer = tempfile::tempdir().unwrap();
    let (folder, outside) = (outer.path().join("model"), outer.path().join("outside.txt"));
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("words.txt"), "word").unwrap();
    std::fs::write(&outside, "word").unwrap();
    let load = |name: &str| {
        let text = format!(
            r#""tf_saved_model.asset"() {{sym_name = "a", filename = {name:?}}} : () -> ()
            func.func @f(%a: tensor<!tf_type.string> {{tf_saved_model.bound_input = @a}}) -> tensor<!tf_type.string> {{
              func.return %a : tensor<!tf_type.string>
            }}"#
        );
        std::fs::write(folder.join("model.mlir"), text).unwrap();
        Model::load(folder.join("model.mlir")).map(drop).map_err(|error| error.to_string())
    };
    load("words.txt").unwrap();
    let mut names = vec!["../outside.txt", outside.to_str().unwrap()];
    #[cfg(unix)]
    std::os::unix::fs::symlink(&outside, folder.join("link.txt")).unwrap();
    names.extend(["link.txt", "absent.txt"]);
    for name in names {
        assert!(load(name).unwrap_err().contains("no such file inside the model's folder"), "{name}");
    }
}

#[test]
fn a_dead_tensor_cannot_be_fetched() {
    let run = |node, n| fetch("tf1_flow", node, n, Options::new());
    assert_eq!(run("sometimes_dead", 5).unwrap().values::<i32>().unwrap(), [5]);
    for (node, n) in [("sometimes_dead", 4), ("sometimes_dead", 1), ("always_dead", 5)] {
        let message = run(node, n).unwrap_err().to_string();
        assert!(message.contains(&format!("'{node}'")) && message.contains(" dead: "), "{message}");
    }
}

#[test]
fn an_entry_function_runs_through_islands_and_device_regions() {
    let model = Model::load(crate::model("devices")).unwrap();
    let x = Tensor::new(&[4], &[1f32, 5.0, 2.0, 3.0]).unwrap();
    let outputs = model.signature("main").unwrap().call([("x", x)]).unwrap();
    assert_eq!(outputs["pooled"].values::<f32>().unwrap(), [10.0, 10.0, 7.0]);
}
