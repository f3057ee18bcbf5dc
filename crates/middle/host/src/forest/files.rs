//! The files of a forest: three headers, and shards of nodes.

use std::io::Read;

use prost::Message;
use tenrace_tensor::{Buffer, Error, Result, bail, ensure};

use super::proto::Node;

/// A compressed shard may grow by this factor. Real ones grow by less than 10.
const MAX_GROWTH: u64 = 100;

pub struct Files<'a> {
    /// What the name of each file starts with.
    pub prefix: &'a str,
    pub read: &'a dyn Fn(&str) -> Result<Buffer>,
}

impl Files<'_> {
    /// What `parse` makes of the file `name`. An error names the file.
    fn with<T>(&self, name: &str, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let name = format!("{}{name}", self.prefix);
        (self.read)(&name).and_then(|file| parse(file.bytes())).map_err(|error| error.within(name))
    }

    pub fn message<M: Message + Default>(&self, name: &str) -> Result<M> {
        self.with(name, |bytes| M::decode(bytes).map_err(Error::invalid))
    }

    /// Visits the nodes of all trees in preorder, where a node's negative side comes before its positive one.
    pub fn each_node(&self, shards: i32, mut visit: impl FnMut(Node) -> Result<()>) -> Result<()> {
        for shard in 0..shards {
            self.with(&format!("nodes-{shard:05}-of-{shards:05}"), |bytes| each_record(bytes, &mut visit))?;
        }
        Ok(())
    }
}

/// A shard has `BS`, two bytes of version and four of options. Then come the records, each after its length.
fn each_record(shard: &[u8], visit: &mut dyn FnMut(Node) -> Result<()>) -> Result<()> {
    let mut inflated = Vec::new();
    let mut records = match shard {
        [b'B', b'S', 0, 0, _, _, _, _, records @ ..] | [b'B', b'S', 1, 0, 0, _, _, _, records @ ..] => records,
        [b'B', b'S', 1, 0, 1, _, _, _, gzip @ ..] => {
            let limit = (gzip.len() as u64 * MAX_GROWTH).max(1 << 20);
            flate2::read::MultiGzDecoder::new(gzip).take(limit).read_to_end(&mut inflated).map_err(Error::invalid)?;
            ensure!(
                (inflated.len() as u64) < limit,
                "it inflates to over {MAX_GROWTH} times its size, which is the limit"
            );
            &inflated
        }
        _ => bail!("it is not a sequence of blobs in version 0 or 1; save the model with node_format=BLOB_SEQUENCE"),
    };
    let mut number = 0;
    while !records.is_empty() {
        let split = records
            .split_first_chunk()
            .and_then(|(length, rest)| rest.split_at_checked(u32::from_le_bytes(*length) as usize));
        let Some((record, rest)) = split else { bail!("it is cut short") };
        let node = Node::decode(record).map_err(Error::invalid);
        node.and_then(&mut *visit).map_err(|error| error.within(format_args!("node {number}")))?;
        (records, number) = (rest, number + 1);
    }
    Ok(())
}
