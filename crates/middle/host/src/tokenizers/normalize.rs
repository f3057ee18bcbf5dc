//! The ops that normalise text, and that trace a place in the result back to its source.

use std::ops::Range;
use std::sync::Arc;

use tenrace_ir::keys;
use tenrace_tensor::{DType, Error, Handle, Result, Tensor, bail, ensure};

use super::forms::Form;
use super::tokens::{Tokens, rows};
use crate::ThreadedKernel;
use crate::node::Node;

pub fn form(node: Node) -> Result<Form> {
    Ok(match &*node.get(keys::NORMALIZATION_FORM)?.to_ascii_uppercase() {
        "NFC" => Form::Nfc,
        "NFD" => Form::Nfd,
        "NFKC" => Form::Nfkc,
        "NFKD" => Form::Nfkd,
        other => bail!("`normalization_form` must be NFC, NFD, NFKC or NFKD, not {other:?}"),
    })
}

/// Ill-formed bytes stay as they are.
pub fn plain(form: Form) -> ThreadedKernel {
    Box::new(move |inputs, pool| {
        let mut tokens = Tokens::of(inputs[0].strings()?, pool, |text, tokens| {
            let mut normal = Vec::with_capacity(text.len());
            for chunk in text.utf8_chunks() {
                normal.extend_from_slice(form.apply(chunk.valid()).as_bytes());
                normal.extend_from_slice(chunk.invalid());
            }
            tokens.pieces.push(normal);
            Ok(())
        })?;
        Ok(vec![tokens.take_pieces()?.reshaped(inputs[0].shape())?])
    })
}

/// A part of a text that normalising has changed.
struct Edit {
    source: Range<usize>,
    result: Range<usize>,
}

/// What a variant of `NormalizeUTF8WithOffsetsMap` holds: the edits of one text, in order.
struct Edits {
    edits: Vec<Edit>,
    result_length: usize,
}

impl Edits {
    /// Normalises `text` in the shortest segments that do not interact, each of which makes one edit or none.
    fn of(text: &[u8], form: Form) -> (Vec<u8>, Edits) {
        let (mut normal, mut edits, mut at) = (Vec::with_capacity(text.len()), Vec::new(), 0);
        for chunk in text.utf8_chunks() {
            for segment in segments(chunk.valid(), form) {
                let (new, start) = (form.apply(segment), normal.len());
                normal.extend_from_slice(new.as_bytes());
                if new != segment {
                    edits.push(Edit { source: at..at + segment.len(), result: start..normal.len() });
                }
                at += segment.len();
            }
            normal.extend_from_slice(chunk.invalid());
            at += chunk.invalid().len();
        }
        let result_length = normal.len();
        (normal, Edits { edits, result_length })
    }

    /// A place inside an edit comes from the end of its source.
    fn source_of(&self, place: i64) -> i64 {
        let place = place.clamp(0, self.result_length as i64) as usize;
        let latest = self.edits[..self.edits.partition_point(|edit| edit.result.start < place)].last();
        latest.map_or(place, |edit| edit.source.end + place.saturating_sub(edit.result.end)) as i64
    }
}

fn segments(text: &str, form: Form) -> Vec<&str> {
    if text.is_ascii() {
        return vec![text];
    }
    let (mut segments, mut start, mut is_closed) = (Vec::new(), 0, true);
    for (at, c) in text.char_indices() {
        let [opens, closes] = form.boundaries(c, is_closed);
        if opens || is_closed {
            segments.push(&text[start..at]);
            start = at;
        }
        is_closed = closes;
    }
    segments.push(&text[start..]);
    segments
}

pub fn with_offsets(form: Form) -> ThreadedKernel {
    Box::new(move |inputs, pool| {
        let normalised = pool.map(inputs[0].strings()?, |text| Edits::of(text, form));
        let (texts, maps) = normalised.into_iter().map(|(text, edits)| (text, Arc::new(edits) as Handle)).unzip();
        let shape = inputs[0].shape();
        Ok(vec![Tensor::from_strings(shape, texts)?, Tensor::from_handles(DType::Variant, shape, maps)?])
    })
}

pub fn find_source_offsets(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let (maps, mut places) = (inputs[0].handles()?, inputs[1].values::<i64>()?.to_vec());
    let rows = rows(&inputs[2], places.len())?;
    ensure!(rows.len() <= maps.len(), "there are {} rows of offsets, but {} texts", rows.len(), maps.len());
    for (row, map) in rows.into_iter().zip(maps) {
        let edits: &Edits = map.downcast_ref().ok_or_else(|| Error::invalid("`offsets_map` holds something else"))?;
        places[row].iter_mut().for_each(|place| *place = edits.source_of(*place));
    }
    Ok(vec![Tensor::vector(&places)])
}
