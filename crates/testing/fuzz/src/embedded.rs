//! The targets that read a model which lies inside a graph or among its assets: a tokenizer's, or a forest.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use tenrace_host::Forest;
use tenrace_ir::{Attr, Kind};
use tenrace_pool::Pool;
use tenrace_runtime::{Interrupt, Module, Options, Session};
use tenrace_tensor::{Buffer, DType, Error, Result, Tensor};

use crate::any;
use crate::seeds::FOREST_SEPARATOR;

/// Gives the bytes to each op that takes a model.
pub fn tokenizer(bytes: &[u8], folder: &Path) -> Result<()> {
    let mut graph = tenrace_ir::text::parse("tokenizers.mlir", include_str!("../seeds/tokenizers.mlir"))?;
    for op in graph.walk(graph.top()) {
        if graph.kind(op) == Kind::TfSentencepieceOp {
            graph.attrs_mut(op).set("model", Attr::Str(bytes.into()));
        }
    }
    let options = Options { interpret: true, threads: Some(1), ..Options::default() };
    let session = Session::new(Arc::new(Module::from_graph(graph, folder, &options)?))?;
    let texts = [&b"Working bees,  worked ##s ## \xff\0"[..], "flowers 中文 é".as_bytes(), b"working", b""];
    let inputs = vec![Tensor::from_strings(&[texts.len()], texts.map(Vec::from).into())?, Tensor::vector(bytes)];
    let signatures = 0..session.module().signatures().len();
    any(signatures.map(|index| session.call(index, inputs.clone(), &Interrupt::default()).map(drop)))
}

/// The bytes are the files of a forest, as `seeds::forest` joins them.
pub fn forest(bytes: &[u8], _: &Path) -> Result<()> {
    static POOL: LazyLock<Pool> = LazyLock::new(|| Pool::new(1));
    let (mut files, mut rest) = (Vec::new(), bytes);
    while let Some(at) = rest.windows(FOREST_SEPARATOR.len()).position(|window| window == FOREST_SEPARATOR) {
        files.push(&rest[..at]);
        rest = &rest[at + FOREST_SEPARATOR.len()..];
    }
    let read = |name: &str| {
        let file = match name {
            "header.pb" => files.first(),
            "data_spec.pb" => files.get(1),
            "nodes-00000-of-00001" => Some(&rest),
            _ => files.get(2).filter(|_| name.ends_with("_header.pb")),
        };
        file.map(|file| Buffer::copy_of(file)).ok_or_else(|| Error::invalid("there is no such file"))
    };
    let forest = Forest::load("", &read)?;
    // The seeds take two numbers, a flag, a category and perhaps a set. Few rows are walked, and many are swept.
    for (rows, sets) in [(3, 0), (20, 0), (3, 3)] {
        let numbers = Vec::from_iter([0.5, f32::NAN, -2.0].into_iter().cycle().take(2 * rows));
        let categories = Vec::from_iter(-1..rows as i32 - 1);
        let features = [
            Tensor::new(&[rows, 2], &numbers)?,
            Tensor::new(&[rows, 1], &numbers[..rows])?,
            Tensor::new(&[rows, 1], &categories)?,
            Tensor::vector(&categories[..sets]),
            Tensor::vector(&Vec::from_iter(0..=sets as i64)),
            Tensor::zeros(DType::I64, &[1])?,
        ];
        _ = forest.leaves(&features);
        (1..=3).for_each(|width| drop(forest.predict(&features, width, &POOL)));
    }
    Ok(())
}
