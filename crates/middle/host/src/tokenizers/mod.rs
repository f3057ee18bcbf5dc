//! The ops of TF Text: normalisers, splitters, tokenizers and trimmers.
//!
//! Text need not be UTF-8, and every op does with ill-formed bytes what TF Text's does.

mod bert_normalizer;
mod characters;
mod double_array;
mod fast_wordpiece;
mod flat;
mod forms;
mod ngrams;
mod normalize;
mod sentencepiece;
mod split;
mod tokens;
mod trim;
mod wordpiece;

use tenrace_ir::{Graph, Kind, Op};
use tenrace_tensor::Result;

pub use self::wordpiece::Wordpiece;
use crate::ThreadedKernel;
use crate::node::Node;

pub(crate) fn prepare(graph: &Graph, op: Op) -> Result<Option<ThreadedKernel>> {
    let node = Node { graph, op };
    Ok(Some(match graph.kind(op) {
        Kind::TfCaseFoldUTF8 => normalize::plain(forms::Form::CaseFolded),
        Kind::TfFastBertNormalize => bert_normalizer::normalize(node)?,
        Kind::TfFastWordpieceTokenizeWithOffsets => fast_wordpiece::tokenize(node),
        Kind::TfFindSourceOffsets => Box::new(|inputs, _| normalize::find_source_offsets(inputs)),
        Kind::TfNormalizeUTF8 => normalize::plain(normalize::form(node)?),
        Kind::TfNormalizeUTF8WithOffsetsMap => normalize::with_offsets(normalize::form(node)?),
        Kind::TfRegexSplitWithOffsets => split::at_pattern(),
        Kind::TfSentencepieceDetokenizeOp => Box::new(|inputs, _| sentencepiece::detokenize(inputs)),
        Kind::TfSentencepieceIdToStringOp => Box::new(|inputs, _| sentencepiece::pieces_of(inputs)),
        Kind::TfSentencepieceOp => sentencepiece::model(node)?,
        Kind::TfSentencepieceStringToIdOp => Box::new(|inputs, _| sentencepiece::ids_of(inputs)),
        Kind::TfSentencepieceTokenizeOp | Kind::TfSentencepieceTokenizeWithOffsetsOp => sentencepiece::tokenize(node)?,
        Kind::TfSentencepieceVocabSizeOp => Box::new(|inputs, _| sentencepiece::size(inputs)),
        Kind::TfTFTextByteSplitByOffsets => Box::new(|inputs, _| split::at_offsets(inputs)),
        Kind::TfTFTextByteSplitWithOffsets => Box::new(|inputs, _| split::into_bytes(inputs)),
        Kind::TfTFTextFastSentencepieceDetokenize => Box::new(|inputs, _| sentencepiece::fast::detokenize(inputs)),
        Kind::TfTFTextFastSentencepieceTokenize => sentencepiece::fast::tokenize(node)?,
        Kind::TfTFTextFastWordpieceDetokenize => Box::new(|inputs, _| fast_wordpiece::detokenize(inputs)),
        Kind::TfTFTextNgramsStringJoin => ngrams::join(node)?,
        Kind::TfTFTextRoundRobinGenerateMasks => Box::new(|inputs, _| trim::masks(inputs)),
        Kind::TfTFTextRoundRobinTrim => Box::new(|inputs, _| trim::trim(inputs)),
        Kind::TfTFTextWhitespaceTokenizeWithOffsetsV2 => Box::new(split::at_whitespace),
        Kind::TfUnicodeScript => Box::new(|inputs, _| characters::scripts(inputs)),
        Kind::TfUnicodeScriptTokenizeWithOffsets => split::into_scripts(node)?,
        Kind::TfWhitespaceTokenizeWithOffsets => Box::new(|inputs, _| split::into_words(inputs)),
        _ => return Ok(None),
    }))
}
