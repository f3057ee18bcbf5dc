//! Tables that are stored by column: Parquet, and Arrow's file and stream formats.
//!
//! A thread decodes the next rows while the model works on these. The libraries panic on some damaged files, so that
//! thread also keeps such a panic from being more than an error.

use std::fs::File;
use std::io::{BufReader, Read};
use std::panic;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Once};
use std::thread::{self, JoinHandle};

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use tenrace_tensor::{Buffer, DType, Error, Result, Tensor, bail};

use super::examples::serialised;
use super::kept::Cells;
use super::{Batch, Counted, Counter, Field, Kept, Wanted, arrow, columns_of, kept_columns};
use crate::arrays::convert;

const THREAD: &str = "tenrace-table";
/// About how much of a Parquet file is decoded at a time, and the most rows.
const DECODED_BYTES: u64 = 4 << 20;
const MOST_DECODED_ROWS: u64 = 1 << 15;

#[derive(Clone, Copy)]
pub enum Format {
    Parquet,
    ArrowFile,
    ArrowStream,
}

impl Format {
    pub fn at(path: &Path) -> Option<Format> {
        let mut start = [0; 6];
        path.is_file().then(|| File::open(path).ok()?.read_exact(&mut start).ok())??;
        match (&start, &super::extension(path)[..]) {
            ([b'P', b'A', b'R', b'1', ..], _) => Some(Format::Parquet),
            (b"ARROW1", _) => Some(Format::ArrowFile),
            ([0xff, 0xff, 0xff, 0xff, ..], "arrow" | "arrows" | "ipc" | "feather") => Some(Format::ArrowStream),
            (_, "parquet") => Some(Format::Parquet),
            (_, "arrow" | "feather") => Some(Format::ArrowFile),
            _ => None,
        }
    }
}

/// The names of the columns that are read.
struct Layout {
    /// For each field, its columns. A feature may have none.
    fields: Vec<Vec<String>>,
    kept: Vec<String>,
    notes: Vec<String>,
}

impl Layout {
    fn new(header: &[String], wanted: &Wanted) -> Result<Layout> {
        let names = |columns: &[usize]| Vec::from_iter(columns.iter().map(|&column| header[column].clone()));
        let kept = names(&kept_columns(&wanted.kept, header)?);
        let fields =
            wanted.fields.iter().map(|field| Ok(names(&columns_of(field, header)?))).collect::<Result<Vec<_>>>()?;
        if wanted.is_met_by(&fields) {
            return Ok(Layout { notes: wanted.note_on_absent(&fields).into_iter().collect(), fields, kept });
        }
        if let ([field], false) = (&wanted.fields[..], wanted.are_features) {
            // pandas stores an index that has no name under this one.
            let all = Vec::from_iter(header.iter().filter(|name| !name.starts_with("__index_level_")).cloned());
            let others = Vec::from_iter(all.iter().filter(|name| !kept.contains(name)).cloned());
            let fits =
                |columns: &Vec<String>| field.dtype != Some(DType::String) && field.count() == Some(columns.len());
            if let Some(columns) = [all, others].into_iter().find(fits) {
                let note = format!("'{}' takes the columns in this order: {:.200}", field.name, format!("{columns:?}"));
                return Ok(Layout { fields: vec![columns], kept, notes: vec![note] });
            }
        }
        bail!("it has no column for each of {}; it has {:.200}", wanted.names(), format!("{header:?}"))
    }
}

pub struct Columns {
    layout: Arc<Layout>,
    wanted: Wanted,
    decoded: Receiver<RecordBatch>,
    decoder: Option<JoinHandle<Result<()>>>,
    /// What is left of the latest rows that were decoded.
    pending: Option<RecordBatch>,
    rows_given: u64,
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::invalid(format!("it cannot be read: {error}"))
}

/// Sends the layout, and then the rows until nobody wants more.
fn decode(
    (path, format, wanted, progress): (PathBuf, Format, Wanted, Counter),
    layouts: SyncSender<Arc<Layout>>,
    batches: SyncSender<RecordBatch>,
) -> Result<()> {
    let file = File::open(path)?;
    let lay_out = |schema: &arrow_schema::Schema| {
        Layout::new(&Vec::from_iter(schema.fields().iter().map(|field| field.name().clone())), &wanted).map(Arc::new)
    };
    // Parquet is read here and there, so its progress is told by rows.
    let mut bytes_per_row = 0.0;
    let reader: Box<dyn RecordBatchReader> = match format {
        Format::ArrowFile => {
            Box::new(FileReader::try_new_buffered(Counted(file, progress.clone()), None).map_err(unreadable)?)
        }
        Format::ArrowStream => {
            Box::new(StreamReader::try_new(BufReader::new(Counted(file, progress.clone())), None).map_err(unreadable)?)
        }
        Format::Parquet => {
            let bytes = file.metadata()?.len();
            let builder = ParquetRecordBatchReaderBuilder::try_new(file).map_err(unreadable)?;
            let (layout, groups) = (lay_out(builder.schema())?, builder.metadata().row_groups());
            let is_read = |name: &String| layout.fields.iter().flatten().chain(&layout.kept).any(|other| other == name);
            let read = builder.schema().fields().iter().enumerate().filter(|(_, field)| is_read(field.name()));
            let mask = ProjectionMask::roots(builder.parquet_schema(), read.map(|(place, _)| place));
            // A column of few values is stored small, so its count of them tells its decoded size better.
            let row_bytes = groups.iter().map(|group| {
                let values = group.columns().iter().fold(0, |sum, column| column.num_values().saturating_add(sum));
                (group.total_byte_size().max(values.saturating_mul(8)) / group.num_rows().max(1)) as u64
            });
            let rows = (DECODED_BYTES / row_bytes.fold(1, u64::max)).clamp(1, MOST_DECODED_ROWS);
            bytes_per_row = bytes as f64 / builder.metadata().file_metadata().num_rows().max(1) as f64;
            let _ = layouts.send(layout);
            Box::new(builder.with_projection(mask).with_batch_size(1 << rows.ilog2()).build().map_err(unreadable)?)
        }
    };
    if !matches!(format, Format::Parquet) {
        let _ = layouts.send(lay_out(&reader.schema())?);
    }
    for batch in reader {
        let batch = batch.map_err(unreadable)?;
        progress.fetch_add((batch.num_rows() as f64 * bytes_per_row) as u64, Relaxed);
        if batches.send(batch).is_err() {
            break;
        }
    }
    Ok(())
}

fn outcome_of(decoder: JoinHandle<Result<()>>) -> Result<()> {
    decoder.join().unwrap_or_else(|_| Err(unreadable("it is damaged")))
}

impl Columns {
    /// The table, and what the user should know of how its columns were matched.
    pub fn open(path: &Path, format: Format, wanted: Wanted, progress: Counter) -> Result<(Columns, Vec<String>)> {
        static QUIET: Once = Once::new();
        QUIET.call_once(|| {
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                if thread::current().name() != Some(THREAD) {
                    report(info);
                }
            }));
        });
        let ((layouts, laid_out), (batches, decoded)) = (sync_channel(1), sync_channel(2));
        let job = (path.to_owned(), format, wanted.clone(), progress);
        let decoder = thread::Builder::new().name(THREAD.into()).spawn(move || decode(job, layouts, batches))?;
        let Ok(layout) = laid_out.recv() else { return outcome_of(decoder).and(Err(unreadable("it has no columns"))) };
        let notes = layout.notes.clone();
        Ok((Columns { layout, wanted, decoded, decoder: Some(decoder), pending: None, rows_given: 0 }, notes))
    }

    /// At most `most` rows that have one shape.
    pub fn next_batch(&mut self, most: usize) -> Result<Option<Batch>> {
        while self.pending.as_ref().is_none_or(|rows| rows.num_rows() == 0) {
            self.pending = self.decoded.recv().ok();
            if self.pending.is_none() {
                return self.decoder.take().map_or(Ok(()), outcome_of).map(|()| None);
            }
        }
        let Some(pending) = self.pending.take() else { return Ok(None) };
        let mut count = most.min(pending.num_rows());
        let column = |name: &String, count: usize| match pending.column_by_name(name) {
            Some(column) => Ok(column.slice(0, count)),
            None => bail!("it cannot be read: the column '{name}' has no data"),
        };
        let columns_of_fields = |count: usize| -> Result<Vec<Vec<ArrayRef>>> {
            self.layout.fields.iter().map(|names| names.iter().map(|name| column(name, count)).collect()).collect()
        };
        let first = self.rows_given + 1;
        let values = if self.wanted.are_features {
            vec![self.examples(&columns_of_fields(count)?, count)?]
        } else {
            // A row that is at fault comes by itself, so that the error names it.
            let alike = columns_of_fields(count)?.iter().flatten().map(|column| arrow::rows_alike(column)).min();
            count = alike.unwrap_or(count).max(1);
            let place = if count == 1 {
                format!("row {first}")
            } else {
                format!("rows {first} to {}", self.rows_given + count as u64)
            };
            let fields = self.wanted.fields.iter().zip(columns_of_fields(count)?);
            fields
                .map(|(field, columns)| value(field, &columns))
                .collect::<Result<_>>()
                .map_err(|error| error.within(place))?
        };
        let kept = self.wanted.kept.iter().zip(&self.layout.kept);
        let kept =
            kept.map(|(name, stored)| Ok(Kept { name: name.clone(), cells: Cells::Column(column(stored, count)?) }));
        let kept = kept.collect::<Result<_>>()?;
        self.pending = Some(pending.slice(count, pending.num_rows() - count));
        self.rows_given += count as u64;
        Ok(Some(Batch { numbers: [first, self.rows_given], count, values, kept }))
    }

    /// A `tf.Example` for each of `count` rows. A null is a feature that is left out.
    fn examples(&self, columns: &[Vec<ArrayRef>], count: usize) -> Result<Tensor> {
        let example = |row: usize| {
            let feature = |(field, columns): (&Field, &Vec<ArrayRef>)| {
                let cells = Vec::from_iter(columns.iter().map(|column| column.slice(row, 1)));
                if cells.iter().all(|cell| cell.logical_null_count() > 0) {
                    field.absent()
                } else {
                    value(field, &cells)
                }
            };
            let features = self.wanted.fields.iter().zip(columns).map(feature).collect::<Result<Vec<_>>>();
            let example = features.and_then(|features| serialised(&self.wanted.fields, &features));
            example.map_err(|error| error.within(format_args!("row {}", self.rows_given + 1 + row as u64)))
        };
        Tensor::from_strings(&[count], (0..count).map(example).collect::<Result<_>>()?)
    }
}

/// The value of `field` for all rows of its `columns`.
fn value(field: &Field, columns: &[ArrayRef]) -> Result<Tensor> {
    let make = || {
        let parts = columns.iter().map(|column| {
            let part = arrow::tensor(column)?;
            let dtype = field.dtype.unwrap_or(if columns.len() == 1 { part.dtype() } else { DType::F32 });
            convert(part, dtype)
        });
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let value = if let [only] = &parts[..] { only.clone() } else { side_by_side(&parts)? };
        let shape = [&value.shape()[..1], &field.shape_for(&value.shape()[1..])].concat();
        value.reshaped(&shape)
    };
    make().map_err(|error: Error| error.within(format_args!("'{}'", field.name)))
}

/// The matrix whose columns are these vectors, which have one type and length.
fn side_by_side(vectors: &[Tensor]) -> Result<Tensor> {
    let (dtype, rows) = (vectors[0].dtype(), vectors[0].len());
    if vectors.iter().any(|vector| vector.shape().len() != 1) {
        bail!("of several columns, each must have one value a row");
    }
    let shape = [rows, vectors.len()];
    if dtype == DType::String {
        let columns = vectors.iter().map(Tensor::strings).collect::<Result<Vec<_>>>()?;
        return Tensor::from_strings(
            &shape,
            (0..rows).flat_map(|row| columns.iter().map(move |it| it[row].clone())).collect(),
        );
    }
    fn interleave<const N: usize>(vectors: &[Tensor], matrix: &mut [u8]) {
        for (column, vector) in vectors.iter().enumerate() {
            let rows = matrix.as_chunks_mut::<N>().0.chunks_exact_mut(vectors.len());
            rows.zip(vector.bytes().as_chunks::<N>().0).for_each(|(row, element)| row[column] = *element);
        }
    }
    let mut matrix = Buffer::zeroed(rows * vectors.len() * dtype.size())?;
    let by_size = [interleave::<1>, interleave::<2>, interleave::<4>, interleave::<8>, interleave::<16>];
    by_size[dtype.size().ilog2() as usize](vectors, matrix.bytes_mut());
    Tensor::from_buffer(dtype, &shape, matrix)
}
