//! Keras files, against the answers that `make.py` recorded beside them.

use std::path::{Path, PathBuf};

use tenrace::{Model, Options, Tensor};

use crate::assert_close;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../front/formats/tests/fixtures/keras").join(name)
}

#[test]
fn both_formats_of_both_versions_give_keras_s_answers() {
    for version in ["two", "three"] {
        let arrays = tenrace_data::arrays::read(&fixture(&format!("{version}.npz"))).unwrap();
        let array = |name| arrays.iter().find(|(key, _)| key == name).unwrap().1.clone().into_tensor(None).unwrap();
        let words = Tensor::new(&[2, 3], array("words").values::<i32>().unwrap()).unwrap();
        let picture = Tensor::new(&[2, 4, 4, 1], array("picture").values::<f32>().unwrap()).unwrap();
        for extension in ["keras", "h5"] {
            for options in [Options::new().no_fallback(true), Options::new().interpret(true)] {
                let model = Model::load_with(fixture(&format!("{version}.{extension}")), &options).unwrap();
                let inputs = [("words", words.clone()), ("picture", picture.clone())];
                let outputs = model.signature("serving_default").unwrap().call(inputs).unwrap();
                assert_close(outputs["scores"].values().unwrap(), array("scores").values().unwrap());
            }
        }
    }
}

#[test]
fn a_file_that_is_cut_short_is_an_error_that_names_it() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["three.keras", "two.h5"] {
        let (bytes, path) = (std::fs::read(fixture(name)).unwrap(), folder.path().join(name));
        for length in [100, bytes.len() / 3, bytes.len() - 2000] {
            std::fs::write(&path, &bytes[..length]).unwrap();
            let error = Model::load(&path).unwrap_err().to_string();
            assert!(error.contains(name), "{error}");
        }
    }
}
