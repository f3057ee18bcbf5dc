//! Protobuf's text format, rewritten to the binary one. Fields that `proto/` leaves out are skipped, but for
//! a misspelt one in a node.

mod scan;

use bytes::Bytes;
use prost::encoding::{WireType, encode_key, encode_varint};
use tenrace_tensor::{Error, Result, bail, ensure};

use self::scan::Scanner;

/// A field of a message in `proto/`.
struct Field {
    message: &'static str,
    name: &'static str,
    number: u32,
    /// A scalar type as `.proto` files spell it, or the name of a message.
    ty: &'static str,
}

/// Ordered by message and name.
const FIELDS: &[Field] = &include!(concat!(env!("OUT_DIR"), "/fields.rs"));

/// The messages that `proto/` declares as bytes, to decode them late.
const DEFERRED: [(&str, &str, &str); 7] = [
    ("MetaGraphDef", "graph_def", "GraphDef"),
    ("FunctionDefLibrary", "function", "FunctionDef"),
    ("NodeDef.AttrEntry", "value", "AttrValue"),
    ("AttrValue", "tensor", "TensorProto"),
    ("ListValue", "tensor", "TensorProto"),
    ("SignatureDef.DefaultsEntry", "value", "TensorProto"),
    ("TensorInfo.CompositeTensor", "type_spec", "TypeSpecProto"),
];

/// The messages that make up a node, each with the fields that TensorFlow has and `proto/` leaves out. Any other name
/// is a mistake there, and skipping it would change an answer: a tensor with `flaot_val` would hold zeros.
const UNREAD: [(&str, &[&str]); 9] = [
    ("NodeDef", &["experimental_debug_info", "experimental_type"]),
    ("NodeDef.AttrEntry", &[]),
    ("AttrValue", &[]),
    ("ListValue", &[]),
    ("NameAttrList", &[]),
    ("NameAttrList.AttrEntry", &[]),
    ("TensorProto", &["version_number", "resource_handle_val", "variant_val", "float8_val"]),
    ("TensorShapeProto", &[]),
    ("TensorShapeProto.Dim", &["name"]),
];

/// TensorFlow's `DataType`, in the order of its numbers.
pub const DATA_TYPES: &str = "INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32 \
    BFLOAT16 QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64 FLOAT8_E5M2 FLOAT8_E4M3FN \
    FLOAT8_E4M3FNUZ FLOAT8_E4M3B11FNUZ FLOAT8_E5M2FNUZ INT4 UINT4 INT2 UINT2 FLOAT4_E2M1FN";

const MAX_DEPTH: usize = 100;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// The binary form of the message named `message` in `bytes`, which may be either form.
pub fn to_binary(bytes: Bytes, message: &str) -> Result<Bytes> {
    let utf16 = encoding_rs::Encoding::for_bom(&bytes).filter(|&(encoding, _)| encoding != encoding_rs::UTF_8);
    if let Some((encoding, _)) = utf16 {
        return rewrite(encoding.decode(&bytes).0.as_bytes(), message);
    }
    let text = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes);
    // A binary message has lengths and tags below the first printable character within its first few fields.
    let is_text = text.iter().take(4096).all(|&byte| byte >= b' ' || byte.is_ascii_whitespace());
    let starts_well = text.trim_ascii_start().first().is_some_and(|&byte| byte.is_ascii_lowercase() || byte == b'#');
    if is_text && starts_well { rewrite(text, message) } else { Ok(bytes) }
}

fn rewrite(text: &[u8], message: &str) -> Result<Bytes> {
    let (mut scanner, mut binary) = (Scanner::new(text), Vec::new());
    fields(&mut scanner, message, None, 0, &mut binary).map_err(|error| error.within(scanner.place()))?;
    Ok(binary.into())
}

/// Reads the fields of `message` up to `end`, or to the end of the text.
fn fields(scanner: &mut Scanner, message: &str, end: Option<u8>, depth: usize, out: &mut Vec<u8>) -> Result<()> {
    ensure!(depth <= MAX_DEPTH, "messages nest more than {MAX_DEPTH} deep");
    while scanner.peek() != end {
        ensure!(scanner.peek().is_some(), "the text ends inside a message; it is cut short");
        let field = if scanner.eat(b'[') {
            // The contents of an `Any`, or an extension.
            let ty = scanner.word()?;
            scanner.expect(b']')?;
            let holds_asset = message == "CollectionDef.Any" && ty.ends_with("/tensorflow.AssetFileDef");
            holds_asset.then_some((2, "AssetFileDef"))
        } else {
            find(message, scanner.word()?)?
        };
        scanner.eat(b':');
        if scanner.eat(b'[') {
            while !scanner.eat(b']') {
                value(scanner, field, depth, out)?;
                if scanner.peek() != Some(b']') {
                    scanner.expect(b',')?;
                }
            }
        } else {
            value(scanner, field, depth, out)?;
        }
        let _ = scanner.eat(b',') || scanner.eat(b';');
    }
    end.map_or(Ok(()), |end| scanner.expect(end))
}

/// The number and type of a field, if it is one that is read.
fn find(message: &str, name: &str) -> Result<Option<(u32, &'static str)>> {
    let Ok(place) = FIELDS.binary_search_by_key(&(message, name), |field| (field.message, field.name)) else {
        let is_misspelt = UNREAD.iter().any(|(strict, unread)| *strict == message && !unread.contains(&name));
        ensure!(!is_misspelt, "a {message} has no field '{name}'; check its spelling");
        return Ok(None);
    };
    let field = &FIELDS[place];
    let deferred = DEFERRED.iter().find(|entry| (entry.0, entry.1) == (message, name));
    Ok(Some((field.number, deferred.map_or(field.ty, |entry| entry.2))))
}

fn value(scanner: &mut Scanner, field: Option<(u32, &str)>, depth: usize, out: &mut Vec<u8>) -> Result<()> {
    let (number, ty) = field.unwrap_or_default();
    let expect = |fits: bool, found: &str| match fits || field.is_none() {
        true => Ok(()),
        false => Err(Error::invalid(format_args!("expected a value of the type {ty}, found {found}"))),
    };
    let mut contents = Vec::new();
    match scanner.peek() {
        Some(open @ (b'{' | b'<')) => {
            expect(ty.starts_with(char::is_uppercase), "a message")?;
            scanner.eat(open);
            fields(scanner, ty, Some(if open == b'{' { b'}' } else { b'>' }), depth + 1, &mut contents)?;
        }
        Some(b'"' | b'\'') => {
            expect(matches!(ty, "string" | "bytes"), "a string")?;
            scanner.strings(&mut contents)?;
        }
        _ => {
            let word = scanner.word()?;
            return expect(field.is_some() && scalar(number, ty, word, out).is_some(), &format!("'{word}'"));
        }
    }
    if field.is_some() {
        encode_key(number, WireType::LengthDelimited, out);
        encode_varint(contents.len() as u64, out);
        out.append(&mut contents);
    }
    Ok(())
}

fn scalar(number: u32, ty: &str, word: &str, out: &mut Vec<u8>) -> Option<()> {
    let real = word.strip_suffix(['f', 'F']).filter(|rest| !rest.ends_with(['n', 'N'])).unwrap_or(word);
    let within = |least: i128, most: i128| integer(word).filter(|value| (least..=most).contains(value));
    let whole = match ty {
        "float" => return real.parse().ok().map(|value| prost::encoding::float::encode(number, &value, out)),
        "double" => return real.parse().ok().map(|value| prost::encoding::double::encode(number, &value, out)),
        "bool" if matches!(word, "true" | "True" | "t") => 1,
        "bool" if matches!(word, "false" | "False" | "f") => 0,
        "bool" => within(0, 1)?,
        "int32" => data_type(word).or_else(|| within(i32::MIN.into(), i32::MAX.into()))?,
        "int64" => within(i64::MIN.into(), i64::MAX.into())?,
        "sint64" => within(i64::MIN.into(), i64::MAX.into()).map(|value| (value << 1) ^ (value >> 127))?,
        "uint32" => within(0, u32::MAX.into())?,
        "uint64" => within(0, u64::MAX.into())?,
        _ => return None,
    };
    encode_key(number, WireType::Varint, out);
    encode_varint(whole as u64, out);
    Some(())
}

fn integer(word: &str) -> Option<i128> {
    let (sign, digits) = word.strip_prefix('-').map_or((1, word), |digits| (-1, digits));
    let hexadecimal = digits.strip_prefix("0x").or(digits.strip_prefix("0X")).map(|digits| (digits, 16));
    let (digits, radix) = hexadecimal.unwrap_or((digits, if digits.starts_with('0') { 8 } else { 10 }));
    u64::from_str_radix(digits, radix).ok().map(|size| sign * i128::from(size))
}

/// The number of a type, from its name in TensorFlow's enum.
pub fn data_type(word: &str) -> Option<i128> {
    let name = word.strip_prefix("DT_")?;
    let (name, offset) = name.strip_suffix("_REF").map_or((name, 0), |name| (name, 100));
    DATA_TYPES.split(' ').position(|known| known == name).map(|number| number as i128 + offset)
}

/// The prefix of the latest checkpoint, as the file `checkpoint` in its folder gives it.
pub fn latest_checkpoint(state: &[u8]) -> Result<String> {
    let binary = rewrite(state.strip_prefix(BYTE_ORDER_MARK).unwrap_or(state), "CheckpointState")?;
    match crate::proto::decode::<crate::proto::CheckpointState>(binary, "file")?.model_checkpoint_path {
        path if path.is_empty() => bail!("it names no checkpoint"),
        path => Ok(path),
    }
}
