use tenrace::{CallOptions, Cancellation, DType, ErrorKind, Model, Options, Signature, Tensor};

use crate::{ANSWERS, FLOWERS, IRIS, assert_close, model};

fn check_first_flowers(signature: &Signature, count: usize) {
    let outputs = signature.call([("flowers", Tensor::new(&[count, 4], &FLOWERS[..4 * count]).unwrap())]).unwrap();
    for (species, expected) in ANSWERS {
        assert_close(outputs[species].values().unwrap(), &expected[..count]);
    }
}

#[test]
fn the_example_gives_tensorflows_answers_compiled_and_interpreted() {
    for options in [Options::new(), Options::new().interpret(true), Options::new().threads(1).tags(["serve"])] {
        let signature = Model::load_with(IRIS, &options).unwrap().default_signature().unwrap();
        [3, 1, 0, 3].into_iter().for_each(|count| check_first_flowers(&signature, count));
    }
}

#[test]
fn threads_share_a_model() {
    let model = Model::load(IRIS).unwrap();
    let spawn = |first: usize| {
        let signature = model.clone().signature("serving_default").unwrap();
        std::thread::spawn(move || (first..first + 50).for_each(|call| check_first_flowers(&signature, call % 4)))
    };
    [0, 1, 2, 3].map(spawn).into_iter().for_each(|thread| thread.join().unwrap());
}

#[test]
fn a_signature_describes_itself() {
    let signature = Model::load(IRIS).unwrap().signatures().next().unwrap();
    let input = signature.inputs().next().unwrap();
    assert_eq!((signature.name(), input.name()), ("serving_default", "flowers"));
    assert_eq!((input.dtype(), input.shape()), (Some(DType::F32), Some(&[None, Some(4)][..])));
    assert_eq!(Vec::from_iter(signature.outputs().map(|spec| spec.name().to_owned())), ANSWERS.map(|(name, _)| name));
}

#[test]
fn a_wrong_input_shows_what_is_expected() {
    let signature = Model::load(IRIS).unwrap().default_signature().unwrap();
    let right = || Tensor::new(&[1, 4], &[0f32; 4]).unwrap();
    for (inputs, problem) in [
        (vec![], "no value is given for 'flowers'"),
        (vec![("flower", right())], "there is no input named 'flower'"),
        (vec![("flowers", right()), ("flowers", right())], "input 'flowers' is given twice"),
        (vec![("flowers", Tensor::new(&[1, 4], &[0i32; 4]).unwrap())], "input 'flowers' is int32[1, 4]"),
        (vec![("flowers", Tensor::new(&[4], &[0f32; 4]).unwrap())], "input 'flowers' is float32[4]"),
    ] {
        let error = signature.call(inputs).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert_eq!(
            error.to_string(),
            format!("{problem}; signature 'serving_default' expects\n  flowers: float32[?, 4]")
        );
    }
    check_first_flowers(&signature, 1);
}

#[test]
fn a_missing_op_fails_only_the_signatures_that_need_it() {
    let several = Model::load(model("several")).unwrap();
    let error = several.signature("custom").unwrap().call([("x", Tensor::new(&[], &[1f32]).unwrap())]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("tf.HomeMade (node 'layer/one')"), "{error}");
    assert!(several.default_signature().unwrap_err().to_string().ends_with("'custom', 'echo', 'scale'"));

    let error = Model::load(model("unsupported")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(
        ["unsupported.mlir", "layer/one", "layer/two"].iter().all(|part| error.to_string().contains(part)),
        "{error}"
    );
}

#[test]
fn strings_are_any_bytes() {
    let echo = Model::load(model("several")).unwrap().signature("echo").unwrap();
    let outputs = echo.call([("text", Tensor::from_strings(&[2], [&b"a\0"[..], b"\xff"]).unwrap())]).unwrap();
    assert_eq!(Vec::from_iter(outputs["same"].strings().unwrap()), [&b"a\0"[..], b"\xff"]);
    assert!(outputs["same"].bytes().is_err() && outputs["constant"].strings().is_err());
}

#[test]
fn tensors_check_their_size_and_type() {
    assert!(Tensor::new(&[2, 2], &[0u8; 3]).is_err());
    assert!(Tensor::from_bytes(DType::String, &[], Vec::new()).is_err());
    let tensor = Tensor::from_bytes(DType::I16, &[1], 258i16.to_ne_bytes()).unwrap();
    assert_eq!(tensor.values::<i16>().unwrap(), [258]);
    assert!(tensor.values::<u16>().is_err());
}

#[test]
fn options_that_make_no_sense_are_refused() {
    for options in [Options::new().threads(0), Options::new().interpret(true).no_fallback(true)] {
        assert_eq!(Model::load_with(IRIS, &options).unwrap_err().kind(), ErrorKind::Invalid);
    }
}

fn scalar_call(model: &Model, name: &str, x: i32, options: &CallOptions) -> Result<i32, ErrorKind> {
    let outputs = model.signature(name).unwrap().call_with([("input_0", Tensor::new(&[], &[x]).unwrap())], options);
    outputs.map(|outputs| outputs["output_0"].values().unwrap()[0]).map_err(|error| error.kind())
}

#[test]
fn each_session_has_its_own_state_and_can_be_reset() {
    let first = Model::load(model("counter")).unwrap();
    let add = |model: &Model, x| scalar_call(model, "add", x, &CallOptions::new()).unwrap();
    assert_eq!([add(&first, 1), add(&first.clone(), 2)], [11, 13]);
    let second = first.new_session().unwrap();
    assert_eq!(add(&second, 5), 15);
    first.reset().unwrap();
    assert_eq!([add(&first, 0), add(&second, 0)], [10, 15]);
}

#[test]
fn an_endless_loop_ends_by_timeout_or_cancellation_and_the_model_goes_on() {
    let (model, stop) = (Model::load(model("counter")).unwrap(), Cancellation::new());
    let brief = std::time::Duration::from_millis(20);
    assert_eq!(scalar_call(&model, "spin", 1, &CallOptions::new().timeout(brief)), Err(ErrorKind::Cancelled));
    std::thread::scope(|scope| {
        let spinning = scope.spawn(|| scalar_call(&model, "spin", 1, &CallOptions::new().cancellation(&stop)));
        std::thread::sleep(brief);
        stop.cancel();
        assert_eq!(spinning.join().unwrap(), Err(ErrorKind::Cancelled));
    });
    assert_eq!(scalar_call(&model, "spin", 8, &CallOptions::new().timeout(std::time::Duration::MAX)), Ok(8));
}

#[test]
fn what_calls_have_changed_is_shown_and_saved() {
    let add = |model: &Model, step: i32| {
        let outputs = model.signature("add").unwrap().call([("input_0", Tensor::new(&[], &[step]).unwrap())]).unwrap();
        outputs["output_0"].values::<i32>().unwrap()[0]
    };
    let (counter, folder) = (Model::load(model("counter")).unwrap(), tempfile::tempdir().unwrap());
    assert_eq!(add(&counter, 5), 15);
    assert_eq!(counter.variables().unwrap()["total"].values::<i32>().unwrap(), [15]);
    counter.save_variables(folder.path().join("saved")).unwrap();
    let options = Options::new().variables(folder.path().join("saved"));
    assert_eq!(add(&Model::load_with(model("counter"), &options).unwrap(), 1), 16);
}

#[test]
fn callbacks_run_the_ops_that_tenrace_lacks() {
    let call = |last: fn(&Tensor) -> Result<Tensor, tenrace::OpError>| {
        let options = Options::new().op("HomeMade", |inputs, _| Ok(inputs.to_vec()));
        let options = options.op("Imported", move |inputs, _| Ok(vec![last(&inputs[0])?]));
        let signature = Model::load_with(model("unsupported"), &options)?.default_signature()?;
        signature.call([("input_0", Tensor::new(&[2], &[0.0f32, 0.5])?)])
    };
    assert_close(call(|x| Ok(x.clone())).unwrap()["output_0"].values().unwrap(), &[0.0, 0.5f32.tanh()]);
    for (failed, cause) in
        [(call(|_| Err("no luck".into())), "no luck"), (call(|_| Ok(Tensor::new(&[2], &[1, 2])?)), "int32")]
    {
        let message = failed.unwrap_err().to_string();
        assert!(message.contains("layer/two") && message.contains(cause), "{message}");
    }
}
