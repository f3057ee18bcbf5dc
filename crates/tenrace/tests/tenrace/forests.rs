//! Decision forests, against the answers of TF-DF's ops that `graphs/forests.py` recorded beside them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use tempfile::TempDir;
use tenrace::{Model, Tensor};

use crate::assert_close;
use crate::tensors::public;

const FORESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/graphs/forests");

/// Loads the forest in its own folder, and predicts `WIDTH` numbers.
const MODEL: &str = r#"!floats = tensor<?x?xf32>
!text = tensor<!tf_type.string>
!handle = tensor<!tf_type.resource>
"tf_saved_model.asset"() {sym_name = "header", filename = "header.pb"} : () -> ()
func.func @main(%0: !floats, %1: !floats, %2: tensor<?x?xi32>, %3: tensor<?xi32>, %4: tensor<?xi64>, %5: tensor<?xi64>,
    %header: !text {tf_saved_model.bound_input = @header}) -> (!floats, tensor<?x!tf_type.string>, tensor<?x?xi32>) {
  %folder = "tf.StaticRegexReplace"(%header) {pattern = "header.pb$", rewrite = ""} : (!text) -> !text
  %forest = "tf.SimpleMLCreateModelResource"() : () -> !handle
  "tf.SimpleMLLoadModelFromPathWithHandle"(%forest, %folder) : (!handle, !text) -> ()
  %y, %names = "tf.SimpleMLInferenceOpWithHandle"(%0, %1, %2, %3, %4, %5, %forest) {dense_output_dim = WIDTH}
    : (!floats, !floats, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi64>, tensor<?xi64>, !handle)
    -> (!floats, tensor<?x!tf_type.string>)
  %leaves = "tf.SimpleMLInferenceLeafIndexOpWithHandle"(%0, %1, %2, %3, %4, %5, %forest)
    : (!floats, !floats, tensor<?x?xi32>, tensor<?xi32>, tensor<?xi64>, tensor<?xi64>, !handle) -> tensor<?x?xi32>
  return %y, %names, %leaves : !floats, tensor<?x!tf_type.string>, tensor<?x?xi32>
}"#;

/// A copy of a recorded forest, with the model beside it.
struct Case {
    folder: TempDir,
    arrays: BTreeMap<String, tenrace_tensor::Tensor>,
}

impl Case {
    fn new(recorded: &Path) -> Case {
        let folder = tempfile::tempdir().unwrap();
        for file in recorded.read_dir().unwrap().flatten() {
            fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
        }
        let arrays = tenrace_data::arrays::read(&recorded.join("answers.npz")).unwrap();
        let arrays =
            BTreeMap::from_iter(arrays.into_iter().map(|(key, array)| (key, array.into_tensor(None).unwrap())));
        let width = arrays["predictions"].shape()[1].to_string();
        fs::write(folder.path().join("model.mlir"), MODEL.replace("WIDTH", &width)).unwrap();
        Case { folder, arrays }
    }

    /// The predictions, the names of their columns, and the leaves.
    fn run(&self) -> tenrace::Result<Vec<Tensor>> {
        let signature = Model::load(self.folder.path().join("model.mlir"))?.signature("main")?;
        let inputs = signature.inputs().zip(self.arrays.values());
        let outputs = signature.call(inputs.map(|(input, array)| (input.name().to_owned(), public(array))))?;
        Ok(signature.outputs().map(|output| outputs[output.name()].clone()).collect())
    }
}

#[test]
fn each_kind_of_forest_gives_the_recorded_predictions_and_leaves() {
    let forests = Vec::from_iter(Path::new(FORESTS).read_dir().unwrap().flatten());
    assert_eq!(forests.len(), 8);
    for forest in forests {
        println!("{:?}", forest.file_name());
        let case = Case::new(&forest.path());
        let outputs = case.run().unwrap();
        assert_eq!(outputs[2].values::<i32>().unwrap(), case.arrays["leaves"].values::<i32>().unwrap());
        assert_close(outputs[0].values().unwrap(), case.arrays["predictions"].values().unwrap());
        assert_eq!(Vec::from_iter(outputs[1].strings().unwrap()), case.arrays["names"].strings().unwrap());
    }
}

#[test]
fn a_file_that_is_cut_short_is_an_error_that_names_it() {
    for name in ["nodes-00000-of-00001", "data_spec.pb"] {
        let case = Case::new(&Path::new(FORESTS).join("boosted_binary"));
        let path = case.folder.path().join(name);
        let bytes = fs::read(&path).unwrap();
        fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
        let error = case.run().unwrap_err().to_string();
        assert!(error.contains(name), "{error}");
    }
}
