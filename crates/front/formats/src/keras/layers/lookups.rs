//! Layers with a vocabulary. Each is a hash table, which is filled when the model is loaded.
//!
//! The numbers of tokens start with the special ones:
//!
//! ```text
//! ""   "[UNK]"   "the"   "cat"
//! 0    1         2       3          a mask, where the output is numbers; then those for unknown tokens; then the rest
//! ```

use serde_json::Value as Json;
use tenrace_ir::{Type, UNKNOWN, Value, tf};
use tenrace_tensor::{DType, Error, Result, Tensor, ensure};

use super::categories::{encode, hashed};
use crate::keras::builder::{Index, Size};
use crate::keras::call::Call;
use crate::keras::slots::Role;
use crate::keras::weights::without_special_tokens;
use crate::keras::{Version, json};

/// What `standardize` strips, as a regular expression.
const PUNCTUATION: &str = r"[!-/:-@\[-`{-~]";
const MOST_NUMBERS_FOR_UNKNOWN_TOKENS: i64 = 1 << 20;

struct Vocabulary {
    /// Strings or int64.
    dtype: DType,
    mask: Option<Json>,
    unknown: Json,
    /// How many numbers unknown tokens share.
    unknown_numbers: i64,
    /// Whether the layer gives the numbers themselves, and no encoding of them.
    gives_numbers: bool,
}

impl Vocabulary {
    fn tensor(&self, shape: &[usize], tokens: &[Json]) -> Result<Tensor> {
        if self.dtype == DType::String {
            return json::strings(shape, tokens.iter());
        }
        let integers = tokens.iter().map(json::integer).collect::<Option<Vec<_>>>();
        Tensor::new(shape, &integers.ok_or_else(|| Error::invalid("a token is no integer"))?)
    }

    fn scalar(&self, token: &Json) -> Result<Tensor> {
        self.tensor(&[], std::slice::from_ref(token))
    }

    fn first_unknown(&self) -> i64 {
        i64::from(self.mask.is_some() && self.gives_numbers)
    }

    /// The tokens that are not special, if the layer's settings list them.
    fn listed(&self, call: &Call, special: &Tensor) -> Result<Option<Tensor>> {
        let Some(setting) = call.setting("vocabulary") else { return Ok(None) };
        let Some(tokens) = json::unwrapped(setting).0.as_array() else {
            return Err(Error::unsupported(
                "its vocabulary is a file outside the model; give the layer a list of tokens",
            ));
        };
        without_special_tokens(&self.tensor(&[tokens.len()], tokens)?, special).map(Some)
    }

    /// The table from tokens to numbers, or the other way if it `is_inverse`; and how many numbers there are, if known.
    fn table(&self, call: &mut Call, is_inverse: bool) -> Result<(Value, Option<usize>)> {
        let mut special = Vec::from_iter(self.mask.clone().filter(|_| self.gives_numbers));
        special.extend((0..self.unknown_numbers).map(|_| self.unknown.clone()));
        let (first, special) = (special.len(), self.tensor(&[special.len()], &special)?);
        let listed = self.listed(call, &special)?;
        let stated = call.integer("vocabulary_size")?.and_then(|size| usize::try_from(size).ok());
        let count = listed.as_ref().map(|tokens| first + tokens.len()).or(stated);

        let [keys, values] = if is_inverse { [DType::I64, self.dtype] } else { [self.dtype, DType::I64] };
        let name = format!("{} {}", call.location.as_deref().unwrap_or_default(), call.calls);
        let handle = || tf::HashTableV2(keys, values).shared_name(&name);
        call.at_load(|call: &mut Call| {
            let tokens = match listed {
                Some(tokens) => call.constant(tokens),
                None => call.slot("vocabulary", Role::Vocabulary(special), Type::ranked(self.dtype, &[UNKNOWN])),
            };
            let numbers =
                call.build(tf::Cast(tf::AddV2(tf::Range(0, tf::Size(tokens), 1), first as i64), DType::I64))?;
            let [keys, values] = if is_inverse { [numbers, tokens] } else { [tokens, numbers] };
            call.build(tf::LookupTableImportV2(handle(), keys, values))
        })?;
        Ok((call.build(handle())?, count))
    }

    /// The number of each of `tokens`, and the length of an encoding of those. A masked token's lies past that.
    fn numbers(&self, call: &mut Call, tokens: Value) -> Result<(Value, usize)> {
        let (table, count) = self.table(call, false)?;
        let padded = call.integer("max_tokens")?.filter(|&most| most > 0).map(|most| most as usize);
        let depth = if call.flag("pad_to_max_tokens", false)? { padded } else { count };
        let depth = if self.gives_numbers { 0 } else { call.required("vocabulary_size", depth)? };

        let default = if self.unknown_numbers == 1 { self.first_unknown() } else { -1 };
        let mut numbers = call.build(tf::LookupTableFindV2(table, tokens, Tensor::scalar(default)))?;
        call.shaped_like(numbers, tokens)?;
        if let Some(mask) = &self.mask {
            numbers = call.build(tf::SelectV2(tf::Equal(tokens, self.scalar(mask)?), depth as i64, numbers))?;
        }
        let hashes_integers = call.text("oov_method", "floormod")? == "farmhash";
        if self.unknown_numbers == 0 {
            let message = Tensor::from_strings(&[], vec![b"a token is not in the vocabulary".to_vec()])?;
            call.build(tf::Assert(tf::All(tf::Reshape(tf::NotEqual(numbers, -1), vec![-1]), 0), [message]))?;
        } else if self.unknown_numbers > 1 {
            let buckets = match self.dtype == DType::String || hashes_integers {
                true => hashed(call, tokens, self.unknown_numbers)?,
                false => call.build(tf::FloorMod(tokens, self.unknown_numbers))?,
            };
            numbers =
                call.build(tf::SelectV2(tf::Equal(numbers, -1), tf::AddV2(buckets, self.first_unknown()), numbers))?;
        }
        Ok((numbers, depth))
    }

    fn tokens(&self, call: &mut Call, numbers: Value) -> Result<Value> {
        call.ignore(&["max_tokens", "oov_method"]);
        let (table, _) = self.table(call, true)?;
        let tokens = call.build(tf::LookupTableFindV2(table, numbers, self.scalar(&self.unknown)?))?;
        call.shaped_like(tokens, numbers)?;
        let Some(mask) = &self.mask else { return Ok(tokens) };
        call.build(tf::SelectV2(tf::Equal(numbers, 0), self.scalar(mask)?, tokens))
    }
}

/// The type of what a lookup layer gives, before any weights.
fn output_type(call: &Call) -> Result<DType> {
    let mode = call.text("output_mode", "int")?;
    Ok(if mode == "int" || (call.version == Version::Three && !mode.starts_with("tf")) {
        DType::I64
    } else {
        DType::F32
    })
}

/// `counts` times the weights of their tokens, if the layer has those.
fn weighted(call: &mut Call, counts: Value) -> Result<Value> {
    call.ignore(&["idf_weights"]);
    if !call.text("output_mode", "int")?.starts_with("tf") {
        return Ok(counts);
    }
    let weights = call.slot("idf weights", Role::IdfWeights, Type::ranked(DType::F32, &[call.dim(counts, -1)?]));
    call.build(tf::Mul(counts, weights))
}

fn check_encoding(call: &Call) -> Result<()> {
    let is_utf8 = matches!(&call.text("encoding", "utf-8")?.to_lowercase()[..], "utf-8" | "utf8" | "ascii");
    if is_utf8 { Ok(()) } else { call.unsupported("encoding") }
}

pub fn lookup(call: &mut Call) -> Result<Value> {
    check_encoding(call)?;
    call.ignore(&["vocabulary_dtype", "has_input_vocabulary", "salt"]);
    let dtype = if call.layer.class == "StringLookup" { DType::String } else { DType::I64 };
    let unknown_numbers = call.integer("num_oov_indices")?.unwrap_or(1);
    ensure!(
        (0..=MOST_NUMBERS_FOR_UNKNOWN_TOKENS).contains(&unknown_numbers),
        "it has {unknown_numbers} numbers for unknown tokens"
    );
    let vocabulary = Vocabulary {
        dtype,
        mask: call.setting("mask_token").cloned(),
        unknown: call.setting("oov_token").cloned().unwrap_or(if dtype == DType::String {
            "[UNK]".into()
        } else {
            (-1).into()
        }),
        unknown_numbers,
        gives_numbers: call.text("output_mode", "int")? == "int",
    };
    let (x, is_inverse) = (call.raw_input()?.value, call.flag("invert", false)?);
    let takes_strings = dtype == DType::String && !is_inverse;
    ensure!(takes_strings == (call.dtype(x) == DType::String), "it cannot look up {}", call.dtype(x));
    let keys = if takes_strings { x } else { call.cast(x, DType::I64)? };
    if is_inverse {
        return vocabulary.tokens(call, keys);
    }
    let (numbers, depth) = vocabulary.numbers(call, keys)?;
    let encoded = encode(call, numbers, depth, "int", output_type(call)?)?;
    weighted(call, encoded)
}

fn standardized(call: &mut Call, mut texts: Value) -> Result<Value> {
    let (lowers, strips) = match call.text("standardize", "")? {
        "" => (false, false),
        "lower" => (true, false),
        "strip_punctuation" => (false, true),
        "lower_and_strip_punctuation" => (true, true),
        _ => return call.unsupported("standardize"),
    };
    let dims = call.dims(texts)?;
    if lowers {
        texts = call.build(tf::StringLower(texts))?;
    }
    if strips {
        texts = call.build(tf::StaticRegexReplace(texts, PUNCTUATION, ""))?;
    }
    Ok(call.with_dims(texts, &dims))
}

/// The tokens of a batch of texts in one vector, and where those of each text start and end.
fn split(call: &mut Call, texts: Value) -> Result<[Value; 2]> {
    let (how, dims) = (call.text("split", "")?, call.dims(texts)?);
    let is_column = dims.len() == 1 || dims[1..] == [1];
    ensure!(is_column || (how.is_empty() && dims.len() == 2), "it takes one text for each sample, or a row of tokens");
    let (flat, rows) = (call.build(tf::Reshape(texts, vec![-1]))?, call.size(texts, 0)?);
    let each = |count: Size, length: Size| tf::Cast(tf::Mul(tf::Range(0, tf::AddV2(count, 1), 1), length), DType::I64);
    let [tokens, splits] = match how {
        "" => {
            let length = if is_column { Size::Fixed(1) } else { call.size(texts, 1)? };
            [flat, call.build(each(rows, length))?]
        }
        "whitespace" => {
            let [places, tokens, _] =
                call.build(tf::StringSplitV2(flat, Tensor::from_strings(&[], vec![Vec::new()])?))?;
            let owners = call.index(places, &[Index::ALL, Index::At(Size::Fixed(0))])?;
            let lengths =
                tf::DenseBincount(owners, tf::Cast(tf::AddV2(rows, 1), DType::I64), Tensor::vector::<i64>(&[]));
            [tokens, call.build(tf::Cumsum(lengths, 0).exclusive(true))?]
        }
        "character" => {
            let [splits, codes] = call.build(tf::UnicodeDecode(flat, "UTF-8"))?;
            let count = Size::Varying(call.build(tf::Size(codes))?);
            [call.build(tf::UnicodeEncode(codes, each(count, Size::Fixed(1)), "UTF-8"))?, splits]
        }
        _ => return call.unsupported("split"),
    };
    let widths = match call.integers("ngrams")? {
        Some(most) if call.setting("ngrams").is_some_and(Json::is_number) => Vec::from_iter(1..=most[0].min(1 << 10)),
        Some(widths) => widths,
        None => return Ok([tokens, splits]),
    };
    call.build(tf::StringNGrams(tokens, splits, " ", widths, "", "", 0, false))
}

pub fn text_vectorization(call: &mut Call) -> Result<Value> {
    check_encoding(call)?;
    call.ignore(&["has_input_vocabulary"]);
    let (texts, mode) = (call.raw_input()?.value, call.text("output_mode", "int")?);
    ensure!(call.dtype(texts) == DType::String && call.rank(texts)? > 0, "it takes a batch of strings");
    let texts = standardized(call, texts)?;
    let [tokens, splits] = split(call, texts)?;
    call.with_dims(tokens, &[UNKNOWN]);
    let gives_numbers = mode == "int";
    let vocabulary = Vocabulary {
        dtype: DType::String,
        mask: Some("".into()),
        unknown: "[UNK]".into(),
        unknown_numbers: 1,
        gives_numbers,
    };
    let (numbers, depth) = vocabulary.numbers(call, tokens)?;
    let (rows, length) = (call.dim(texts, 0)?, Size::Fixed(call.integer("output_sequence_length")?.unwrap_or(-1)));
    if gives_numbers {
        let shape = Tensor::vector(&[-1, length.dim() as i64]);
        let padded = call.build(tf::RaggedTensorToTensor(shape, numbers, 0, [splits], vec!["ROW_SPLITS".into()]))?;
        return Ok(call.with_dims(padded, &[rows, length.dim()]));
    }
    let is_binary = match mode {
        "multi_hot" | "binary" => true,
        "count" | "tf_idf" | "tf-idf" => false,
        _ => return call.unsupported("output_mode"),
    };
    let counts = tf::RaggedBincount(splits, numbers, depth as i64, Tensor::vector::<f32>(&[])).binary_output(is_binary);
    let (counts, dtype) = (call.build(counts)?, output_type(call)?);
    call.with_dims(counts, &[rows, depth]);
    let counts = call.cast(counts, dtype)?;
    weighted(call, counts)
}
