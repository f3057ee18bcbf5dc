//! JSON as Python writes it for Keras.

use serde_json::Value as Json;
use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure};

/// What Python writes for floats that JSON has no numbers for.
const NOT_FINITE: [&str; 3] = ["-Infinity", "Infinity", "NaN"];

/// Tuples and shapes become plain lists, and floats that are not finite become strings, which [`number`] reads.
pub fn parse(text: &str) -> Result<Json> {
    let parsed = serde_json::from_str(&with_quoted_floats(text));
    let mut json = parsed.map_err(|error| Error::invalid(format_args!("its architecture is not JSON: {error}")))?;
    unwrap_tuples(&mut json);
    Ok(json)
}

fn with_quoted_floats(text: &str) -> String {
    let (mut quoted, mut rest) = (String::with_capacity(text.len()), text);
    let (mut is_in_string, mut is_escaped) = (false, false);
    while let Some(next) = rest.chars().next() {
        if let Some(word) = NOT_FINITE.iter().find(|&word| !is_in_string && rest.starts_with(word)) {
            quoted.extend(["\"", word, "\""]);
            rest = &rest[word.len()..];
            continue;
        }
        is_in_string ^= next == '"' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
        quoted.push(next);
        rest = &rest[next.len_utf8()..];
    }
    quoted
}

/// The parser limits how deep this goes.
fn unwrap_tuples(json: &mut Json) {
    if matches!(json["class_name"].as_str(), Some("__tuple__" | "TensorShape")) {
        let items = ["/items", "/config/value", "/config"]
            .iter()
            .find_map(|path| json.pointer(path).filter(|it| it.is_array()));
        *json = items.cloned().unwrap_or_default();
    }
    match json {
        Json::Array(items) => items.iter_mut().for_each(unwrap_tuples),
        Json::Object(fields) => fields.values_mut().for_each(unwrap_tuples),
        _ => {}
    }
}

/// The plain numbers of an array that Keras has wrapped with its type, and that type. Anything else stays as it is.
pub fn unwrapped(json: &Json) -> (&Json, Option<DType>) {
    match json["class_name"].as_str() {
        Some("__numpy__" | "__tensor__") => {
            (&json["config"]["value"], json["config"]["dtype"].as_str().and_then(DType::from_name))
        }
        _ => (json, None),
    }
}

pub fn number(json: &Json) -> Option<f64> {
    match unwrapped(json).0 {
        Json::String(word) if NOT_FINITE.contains(&word.as_str()) => word.parse().ok(),
        other => other.as_f64(),
    }
}

/// A whole number, which may be written as a float.
pub fn integer(json: &Json) -> Option<i64> {
    let whole = |x: f64| (x.fract() == 0.0 && x.abs() < 1e15).then_some(x as i64);
    unwrapped(json).0.as_i64().or_else(|| whole(number(json)?))
}

/// A number, a string or nested lists of them, as bool, int64, float64 or strings.
pub fn tensor(json: &Json) -> Result<Tensor> {
    let (mut shape, mut level) = (Vec::new(), vec![unwrapped(json).0]);
    while let Some(Json::Array(first)) = level.first() {
        shape.push(first.len());
        let rows = level.iter().map(|row| row.as_array().filter(|row| row.len() == first.len()));
        let Some(rows) = rows.collect::<Option<Vec<_>>>() else { bail!("the rows of a constant differ in length") };
        level = rows.into_iter().flatten().map(|element| unwrapped(element).0).collect();
    }
    if let Some(integers) = level.iter().map(|element| element.as_i64()).collect::<Option<Vec<_>>>() {
        return Tensor::new(&shape, &integers);
    }
    if let Some(flags) = level.iter().map(|element| element.as_bool()).collect::<Option<Vec<_>>>() {
        return Tensor::new(&shape, &flags);
    }
    if let Some(numbers) = level.iter().map(|element| number(element)).collect::<Option<Vec<_>>>() {
        return Tensor::new(&shape, &numbers);
    }
    ensure!(level.iter().all(|element| element.is_string()), "{} is no constant that tenrace reads", brief(json));
    strings(&shape, level.into_iter())
}

pub fn strings<'a>(shape: &[usize], elements: impl Iterator<Item = &'a Json>) -> Result<Tensor> {
    let texts = elements.map(|element| element.as_str().map(|text| text.as_bytes().to_vec()));
    Tensor::from_strings(shape, texts.collect::<Option<_>>().ok_or_else(|| Error::invalid("a string is expected"))?)
}

/// The start of a value's text, for a message.
pub fn brief(json: &Json) -> String {
    let text = json.to_string();
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
