//! Outputs as Parquet, a batch at a time. An output of several elements a row is a column of lists.

use std::io::Write;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tenrace_tensor::{Error, Result, Tensor, bail, ensure};

use super::{Kept, arrow};

/// A group of rows is held until it is whole, so it ends at this size.
const ROW_GROUP_BYTES: usize = 16 << 20;

pub struct ParquetWriter<W: Write + Send> {
    /// Until the first batch has shown the columns.
    out: Option<W>,
    writer: Option<(ArrowWriter<W>, SchemaRef)>,
}

impl<W: Write + Send> ParquetWriter<W> {
    pub fn new(out: W) -> Self {
        ParquetWriter { out: Some(out), writer: None }
    }

    pub fn add(&mut self, kept: &[Kept], outputs: &[(String, Tensor)]) -> Result<()> {
        let mut columns = Vec::from_iter(kept.iter().map(|column| (&column.name, column.to_column())));
        for (name, tensor) in outputs {
            let earlier = self.writer.as_ref().map(|(_, schema)| schema.field(columns.len()).data_type());
            columns
                .push((name, arrow::column(tensor, earlier).map_err(|error| error.within(format_args!("'{name}'")))?));
        }
        if let Some(out) = self.out.take() {
            let fields = columns.iter().map(|(name, column)| Field::new(*name, column.data_type().clone(), true));
            let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
            // Scores and ids seldom repeat, so to look them up in a dictionary would only take time.
            let mut properties =
                WriterProperties::builder().set_compression(Compression::SNAPPY).set_dictionary_enabled(false);
            for field in schema
                .fields()
                .iter()
                .filter(|field| matches!(field.data_type(), DataType::Utf8 | DataType::Dictionary(..)))
            {
                properties = properties.set_column_dictionary_enabled(field.name().as_str().into(), true);
            }
            let writer = ArrowWriter::try_new(out, schema.clone(), Some(properties.build()));
            self.writer = Some((writer.map_err(Error::invalid)?, schema));
        }
        let Some((writer, schema)) = &mut self.writer else { bail!("it could not be started") };
        for ((name, column), field) in columns.iter().zip(schema.fields()) {
            let (now, before) = (column.data_type(), field.data_type());
            ensure!(now == before, "'{name}' is {now} here, and was {before} in earlier rows; write .jsonl");
        }
        let batch = RecordBatch::try_new(schema.clone(), columns.into_iter().map(|(_, column)| column).collect());
        writer.write(&batch.map_err(Error::invalid)?).map_err(Error::invalid)?;
        if writer.memory_size() > ROW_GROUP_BYTES {
            writer.flush().map_err(Error::invalid)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.writer.map_or(Ok(()), |(writer, _)| writer.close().map(drop).map_err(Error::invalid))
    }
}
