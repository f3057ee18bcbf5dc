//! The ops with which a model writes and reads files of its own.

use tenrace_runtime::{Options, Session};
use tenrace_tensor::Tensor;

use crate::{ALIASES, assert_fails, call, folder, ints, word, words};

const MODEL: &str = r#"
    func.func @write(%name: !s, %text: !s) -> !s {
      "tf.WriteFile"(%name, %text) : (!s, !s) -> ()
      %0 = "tf.ReadFile"(%name) : (!s) -> !s
      return %0 : !s
    }
    func.func @one_file(%name: !s, %keys: !s, %x: !i, %key: !s, %slice: !s) -> (!i, !i) {
      "tf.Save"(%name, %keys, %x) : (!s, !s, !i) -> ()
      %0 = "tf.Restore"(%name, %key) : (!s, !s) -> !i
      %1 = "tf.RestoreSlice"(%name, %key, %slice) : (!s, !s, !s) -> !i
      return %0, %1 : !i, !i
    }
    func.func @shard(%base: !s, %shard: !i, %count: !i, %keys: !s, %slices: !s, %x: !i) -> !s {
      %name = "tf.ShardedFilename"(%base, %shard, %count) : (!s, !i, !i) -> !s
      "tf.SaveV2"(%name, %keys, %slices, %x) : (!s, !s, !s, !i) -> ()
      return %name : !s
    }
    func.func @merge(%parts: !s, %whole: !s, %keys: !s, %slices: !s) -> (!i, !i) {
      "tf.MergeV2Checkpoints"(%parts, %whole) : (!s, !s) -> ()
      %0:2 = "tf.RestoreV2"(%whole, %keys, %slices) : (!s, !s, !s) -> (!i, !i)
      return %0#0, %0#1 : !i, !i
    }
"#;

/// The model, and the folder that it may use.
fn load(name: &str) -> (Session, String) {
    let folder = folder(name);
    std::fs::write(folder.join("model.mlir"), ALIASES.to_owned() + MODEL).unwrap();
    let options = Options { allow_files: Some(folder.clone()), ..Options::default() };
    (Session::load(&folder.join("model.mlir"), &options).unwrap(), folder.display().to_string())
}

#[test]
fn a_file_is_read_as_it_was_written_and_only_in_the_folder() {
    let (session, folder) = load("written");
    let write = |name: &str| call(&session, "write", &[word(&format!("{folder}/{name}")), word("text")]);
    assert_eq!(write("new/file").unwrap(), [word("text")]);
    assert_fails(write("../file"), "not inside the allowed folder");
}

#[test]
fn a_checkpoint_of_one_file_is_read_whole_and_in_part() {
    let (session, folder) = load("one_file");
    let inputs = [word(&format!("{folder}/saved")), words(&["x"]), ints(&[4, 5, 6]), word("x"), word("3 1,2")];
    assert_eq!(call(&session, "one_file", &inputs).unwrap(), [ints(&[4, 5, 6]), ints(&[5, 6])]);
}

#[test]
fn shards_are_merged_into_one_checkpoint() {
    let (session, folder) = load("shards");
    let names = [0, 1].map(|shard| format!("{folder}/parts/part-0000{shard}-of-00002"));
    for ((shard, key), name) in (0..).zip(["a", "b"]).zip(&names) {
        let (base, count) = (word(&format!("{folder}/parts/part")), Tensor::scalar(2i32));
        let inputs = [base, Tensor::scalar(shard), count, words(&[key]), words(&[""]), ints(&[shard, 7])];
        assert_eq!(call(&session, "shard", &inputs).unwrap(), [word(name)]);
    }
    let parts = words(&[&names[0], &names[1]]);
    let inputs = [parts, word(&format!("{folder}/whole")), words(&["b", "a"]), words(&["", "2 1,1"])];
    assert_eq!(call(&session, "merge", &inputs).unwrap(), [ints(&[1, 7]), ints(&[7])]);
    assert!(!std::path::Path::new(&folder).join("parts").exists());
}
