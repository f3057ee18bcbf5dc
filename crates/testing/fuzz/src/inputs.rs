//! The targets that read a model's inputs.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use tenrace_data::arrays::table::{Field, Table, TableWriter, Wanted};
use tenrace_data::arrays::{self, Array};
use tenrace_host::codecs::{image, wav};
use tenrace_runtime::{Options, Session, Signature};
use tenrace_tensor::{DType, Error, Result};

use crate::any;

const TYPES: [DType; 6] = [DType::F32, DType::I64, DType::String, DType::U8, DType::Bool, DType::F16];

pub fn tensors(bytes: &[u8], folder: &Path) -> Result<()> {
    let dtype = TYPES.get(bytes.len() % (TYPES.len() + 1)).copied();
    let convert = |array: Array| drop(array.into_tensor(dtype));
    let file = |name: &str| fs::write(folder.join(name), bytes).map(|()| folder.join(name)).map_err(Error::from);
    let request = image::Request {
        channels: [0, 1, 3, 4][bytes.len() % 4],
        dtype: DType::U8,
        jpeg: image::jpeg::Options {
            ratio: 1 << (bytes.len() / 4 % 4),
            accurate: bytes.len() % 3 == 1,
            fancy_upscaling: bytes.len() % 5 != 1,
            recover_truncated: bytes.len() % 7 < 3,
        },
        animated: bytes.len() / 16 % 2 == 1,
    };
    any([
        arrays::named(bytes).map(|arrays| arrays.into_iter().for_each(|(_, array)| convert(array))),
        arrays::unnamed(bytes).unwrap_or_else(|| arrays::parse(&String::from_utf8_lossy(bytes))).map(convert),
        tenrace_formats::serving::parse_tensor(bytes).map(drop),
        tenrace_data::media::tensor(bytes.to_vec(), DType::F32, Some(&[None, None]), None, drop).map(drop),
        wav::decode(bytes, None, None).map(drop),
        image::Format::of(bytes).and_then(|format| format.decode(bytes, request)).map(drop),
        table(&file("rows.csv")?, dtype),
        table(&file("rows.tsv")?, dtype),
        table(&file("rows.jsonl")?, dtype),
    ])
}

fn table(path: &Path, dtype: Option<DType>) -> Result<()> {
    let field =
        |name: &str, dtype, shape: Option<&[_]>| Field { name: name.into(), dtype, shape: shape.map(Vec::from) };
    let sets = [
        vec![field("x", dtype, Some(&[Some(2)]))],
        vec![field("x", dtype, None), field("name", Some(DType::String), Some(&[]))],
        vec![field("x", Some(DType::F32), Some(&[None])), field("n", Some(DType::I32), Some(&[Some(1)]))],
    ];
    let features = vec![field("x", Some(DType::F32), None), field("name", Some(DType::String), None)];
    let examples = (vec![field("examples", Some(DType::String), Some(&[]))], features);
    any(sets.map(|fields| (fields, Vec::new())).into_iter().chain([examples]).enumerate().map(
        |(place, (fields, features))| {
            let kept = Vec::from_iter((place % 2 == 1).then(|| "id".to_owned()));
            let mut table = Table::open(path, Wanted { fields, kept, ..Wanted::default() }, features)?;
            let mut writer =
                TableWriter::new(Vec::new(), Path::new(if place == 1 { "out.csv" } else { "out.parquet" }));
            // A few bytes can stand for any number of rows.
            for _ in 0..100 {
                let Some(batch) = table.next_batch(3)? else { break };
                writer.add(&batch.kept, &[("y".to_owned(), batch.values[0].clone())])?;
            }
            writer.finish()
        },
    ))
}

/// Parquet, Arrow and TFRecord files; the bytes as a `tf.Example`; and as a logged request.
pub fn tables(bytes: &[u8], folder: &Path) -> Result<()> {
    static SESSION: LazyLock<Result<Session>> = LazyLock::new(|| {
        let options = Options { interpret: true, threads: Some(1), ..Options::default() };
        Session::load(&crate::seeds::path("../examples/iris"), &options)
    });
    let session = SESSION.as_ref().map_err(Error::clone)?;
    let field = |bytes: &[u8]| {
        [bytes, &crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()].concat()
    };
    let as_record = [field(&(bytes.len() as u64).to_le_bytes()), field(bytes)].concat();
    fs::write(folder.join("table.arrow"), bytes)?;
    fs::write(folder.join("table.tfrecord"), bytes)?;
    fs::write(folder.join("one.tfrecord"), as_record)?;
    let replayed = tenrace_serve::replay(session, bytes.to_vec().into(), 1e-4);
    let replayed = replayed.differences.first().map_or(Ok(()), |line| Err(Error::invalid(line)));
    let names = ["table.arrow", "table.tfrecord", "one.tfrecord"];
    any(names.map(|name| table(&folder.join(name), Some(DType::F32))).into_iter().chain([replayed]))
}

pub fn request(bytes: &[u8], _: &Path) -> Result<()> {
    static SIGNATURES: LazyLock<Result<Vec<Signature>>> = LazyLock::new(|| {
        tenrace_ir::text::parse("served.mlir", include_str!("../seeds/served.mlir")).map(|graph| Signature::all(&graph))
    });
    let signatures = SIGNATURES.as_ref().map_err(Error::clone)?;
    any(signatures.iter().map(|signature| tenrace_serve::check_request(bytes, signature)))
}
