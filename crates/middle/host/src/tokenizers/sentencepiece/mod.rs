//! SentencePiece. Text is normalised, with `▁` for each space; then cut into pieces, by the algorithm that its model was
//! trained for.

mod bpe;
mod decode;
pub mod fast;
mod model;
mod normalizer;
mod proto;
mod trie;
mod unigram;

use std::ops::Range;
use std::sync::Arc;

use tenrace_ir::keys;
use tenrace_tensor::{DType, Error, Result, Tensor, ensure};

use self::model::{Algorithm, Model};
use self::proto::PieceType;
use super::tokens::{Tokens, flag, rows};
use crate::ThreadedKernel;
use crate::node::Node;

const SPACE: &[u8] = "▁".as_bytes();

/// The pieces of a normalised text, each with its id.
type Cut = Vec<(Range<usize>, i32)>;

/// The length of the first character of normalised text, which is not empty.
fn character_length(text: &[u8]) -> usize {
    (text[0].leading_ones() as usize).clamp(1, 4).min(text.len())
}

/// The model never changes, so every session gets the same handle.
pub fn model(node: Node) -> Result<ThreadedKernel> {
    let model = Model::new(&node.bytes(keys::MODEL)?).map_err(|error| error.within("its SentencePiece model"))?;
    let handle = Tensor::from_handles(DType::Resource, &[], vec![Arc::new(model)])?;
    Ok(Box::new(move |_, _| Ok(vec![handle.clone()])))
}

fn model_of(handle: &Tensor) -> Result<&Model> {
    let model = handle.handles()?.first().and_then(|handle| handle.downcast_ref());
    model.ok_or_else(|| Error::invalid("it is given something other than the handle of a SentencePiece model"))
}

/// What is done to each row of pieces, as the operands `add_bos`, `add_eos` and `reverse` say.
struct Framing {
    first: Option<i32>,
    last: Option<i32>,
    reverses: bool,
}

impl Framing {
    fn new(model: &Model, flags: &[Tensor]) -> Result<Framing> {
        Ok(Framing {
            first: flag(&flags[0], "add_bos")?.then(|| model.defined_id(&model.bos)).transpose()?,
            last: flag(&flags[1], "add_eos")?.then(|| model.defined_id(&model.eos)).transpose()?,
            reverses: flag(&flags[2], "reverse")?,
        })
    }
}

fn refuse_sampling(nbest_sizes: &Tensor) -> Result<()> {
    match nbest_sizes.values::<i32>()?.iter().find(|size| !matches!(size, 0 | 1)) {
        Some(size) => Err(Error::unsupported(format!(
            "`nbest_size` is {size}, which draws pieces at random, for training; export the model with nbest_size=0"
        ))),
        None => Ok(()),
    }
}

pub fn tokenize(node: Node) -> Result<ThreadedKernel> {
    if node.get(keys::RETURN_NBEST)? {
        return Err(Error::unsupported("`return_nbest` is not supported"));
    }
    let dtypes = node.result_dtypes()?;
    ensure!(matches!(dtypes[..], [DType::I32 | DType::String, _, ..]), "`out_type` must be int32 or string");
    let wants_pieces = dtypes[0] == DType::String;
    Ok(Box::new(move |inputs, pool| {
        let model = model_of(&inputs[0])?;
        refuse_sampling(&inputs[2])?;
        let framing = Framing::new(model, &inputs[4..])?;
        let mut tokens = Tokens::of(inputs[1].strings()?, pool, |text, tokens| {
            encode(model, text, &framing, wants_pieces, tokens);
            Ok(())
        })?;
        let values = if wants_pieces { tokens.take_pieces()? } else { Tensor::vector(&tokens.ids) };
        let mut results = vec![values, tokens.row_splits(dtypes[1])?];
        if dtypes.len() > 2 {
            results.extend(tokens.spans(DType::I64)?);
        }
        Ok(results)
    }))
}

fn encode(model: &Model, text: &[u8], framing: &Framing, wants_pieces: bool, tokens: &mut Tokens) {
    let (normal, sources) = model.normalizer.apply(text, &model.user_symbols);
    let mut cut = match model.algorithm {
        Algorithm::Unigram => unigram::cut(model, &normal),
        Algorithm::Bpe => bpe::cut(model, &normal),
        Algorithm::Words => {
            model.cut_by(&normal, |rest| 1 + memchr::memmem::find(&rest[1..], SPACE).unwrap_or(rest.len() - 1))
        }
        Algorithm::Characters => model.cut_by(&normal, |rest| model.first_symbol(rest).0),
    };
    // A run of unknown pieces is one piece.
    cut.dedup_by(|(span, id), (run, previous)| {
        let continues = *id == model.unknown && *previous == model.unknown;
        run.end = if continues && model.byte_ids.is_empty() { span.end } else { run.end };
        continues && model.byte_ids.is_empty()
    });

    let before = tokens.len();
    let mut push = |id: i32, own: Option<&[u8]>, span| {
        tokens.pieces.extend(wants_pieces.then(|| own.unwrap_or(&model.pieces[id as usize].text).to_vec()));
        tokens.ids.push(id);
        tokens.push_span(span);
    };
    framing.first.into_iter().for_each(|id| push(id, None, 0..0));
    for (span, id) in cut {
        let (start, end) = (sources[span.start], sources[span.end]);
        if id != model.unknown || model.byte_ids.is_empty() {
            push(id, Some(&normal[span]), start..end);
            continue;
        }
        // The last byte gets the whole character's span.
        for at in span.clone() {
            push(model.byte_ids[usize::from(normal[at])], None, start..if at + 1 == span.end { end } else { start });
        }
    }
    framing.last.into_iter().for_each(|id| push(id, None, 0..0));
    if framing.reverses {
        tokens.pieces.get_mut(before..).unwrap_or_default().reverse();
        tokens.ids[before..].reverse();
        tokens.starts[before..].reverse();
        tokens.ends[before..].reverse();
    }
}

pub fn detokenize(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let model = model_of(&inputs[0])?;
    let framing = Framing::new(model, &inputs[3..])?;
    let pieces: Vec<&[u8]> = match inputs[1].strings() {
        Ok(pieces) => pieces.iter().map(Vec::as_slice).collect(),
        Err(_) => inputs[1].values::<i32>()?.iter().map(|&id| model.piece(id)).collect::<Result<_>>()?,
    };
    let text = |row: Range<usize>| {
        let [first, last] = [framing.first, framing.last].map(|id| id.and_then(|id| model.piece(id).ok()));
        let mut row = Vec::from_iter(first.into_iter().chain(pieces[row].iter().copied()).chain(last));
        if framing.reverses {
            row.reverse();
        }
        decode::text(model, &row)
    };
    let texts = Vec::from_iter(rows(&inputs[2], pieces.len())?.into_iter().map(text));
    Ok(vec![Tensor::from_strings(&[texts.len()], texts)?])
}

pub fn size(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    Ok(vec![Tensor::scalar(model_of(&inputs[0])?.pieces.len() as i32)])
}

pub fn pieces_of(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let model = model_of(&inputs[0])?;
    let pieces = inputs[1].values::<i32>()?.iter().map(|&id| model.piece(id).map(Vec::from));
    Ok(vec![Tensor::from_strings(inputs[1].shape(), pieces.collect::<Result<_>>()?)?])
}

pub fn ids_of(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let model = model_of(&inputs[0])?;
    let ids = Vec::from_iter(inputs[1].strings()?.iter().map(|piece| model.id(piece)));
    Ok(vec![Tensor::new(inputs[1].shape(), &ids)?])
}

/// Whether text may be cut into a piece of this type.
fn is_cut_out(ty: PieceType) -> bool {
    matches!(ty, PieceType::Normal | PieceType::UserDefined | PieceType::Unused)
}
