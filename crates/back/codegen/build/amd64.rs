//! Compiles the encodings in `ops/amd64.ops`, whose first lines describe their syntax.

use tenrace_rules::{Result, Row, Table};

use crate::tables::{self, Form, named_source, operand_after, unreadable};

/// The Rust source of the tables for `isa`, which is `avx2` or `avx512`.
pub fn tables(table: &Table, isa: &str) -> Result<String> {
    let prefix = format!("{}_", isa.to_uppercase());
    let encoding_of = |row: &Row| row.text(isa).or(row.text("code")).map(str::to_owned);
    tables::generate(table, &prefix, encoding_of, parse_form)
}

fn parse_form(row: &Row, text: &str) -> Result<Form> {
    Ok(Form {
        tied: operand_after(row, text, "tied="),
        memory: operand_after(row, text, "m=").or(operand_after(row, text, "a=")),
        templates: text.split(';').map(|instruction| template(row, instruction)).collect::<Result<_>>()?,
    })
}

/// One instruction as a `Template`. An example is `vaddps V.0F.58 r=out v=a m=b`.
fn template(row: &Row, text: &str) -> Result<String> {
    let unreadable = |word: &str| unreadable(row, text, word);
    let words: Vec<&str> = text.split_whitespace().collect();
    let [mnemonic, opcode, fields @ ..] = &words[..] else {
        return Err(unreadable(text));
    };

    let (prefixes, opcode) = opcode.rsplit_once('.').unwrap_or(("", opcode));
    let byte = u8::from_str_radix(opcode.trim_end_matches("+cc"), 16).map_err(|_| unreadable(opcode))?;
    let mut members = vec![
        format!("mnemonic: {mnemonic:?}"),
        format!("opcode: {byte}"),
        format!("conditional: {}", opcode.ends_with("+cc")),
    ];
    for prefix in prefixes.split_terminator('.') {
        let member = prefix_member(prefix).ok_or_else(|| unreadable(prefix))?;
        members.push(member.to_owned());
    }

    for field in fields {
        let (key, name) = field.split_once('=').unwrap_or((field, ""));
        match key {
            // `parse_form` has read this one.
            "tied" => {
                source(row, name).ok_or_else(|| unreadable(name))?;
            }
            "z" => members.push("zeroing: true".into()),
            "N" => members.push(format!("scale: Some({name})")),
            _ => {
                let member = field_member(key).ok_or_else(|| unreadable(field))?;
                let source = source(row, name).ok_or_else(|| unreadable(name))?;
                members.push(format!("{member}: Some({source})"));
                if key == "a" {
                    members.push("address_only: true".into());
                }
            }
        }
    }
    Ok(format!("Template {{ {}, ..Template::BLANK }}", members.join(", ")))
}

/// What a word before the opcode sets in the `Template`.
fn prefix_member(prefix: &str) -> Option<&'static str> {
    Some(match prefix {
        "V" => "scheme: Scheme::Vector(None)",
        "V128" => "scheme: Scheme::Vector(Some(0))",
        "V256" => "scheme: Scheme::Vector(Some(1))",
        "X128" => "scheme: Scheme::Vex(0)",
        "X256" => "scheme: Scheme::Vex(1)",
        "66" => "prefix: 0x66",
        "F2" => "prefix: 0xF2",
        "F3" => "prefix: 0xF3",
        "LOCK" => "prefix: 0xF0",
        "0F" => "map: 1",
        "0F38" => "map: 2",
        "0F3A" => "map: 3",
        "W" => "size: Size::Wide",
        "D" => "size: Size::WideInEvex",
        "B" => "size: Size::Byte",
        "S" => "size: Size::Given",
        _ => return None,
    })
}

/// The member of the `Template` that a field's key names.
fn field_member(key: &str) -> Option<&'static str> {
    Some(match key {
        "r" => "reg",
        "v" => "vvvv",
        "m" | "n" | "a" | "b" => "rm",
        "x" => "vector_index",
        "k" => "mask",
        "i" => "immediate_register",
        "ib" => "byte",
        "id" => "dword",
        _ => return None,
    })
}

fn source(row: &Row, name: &str) -> Option<String> {
    match name.parse::<u8>() {
        Ok(number) => Some(format!("Source::Number({number})")),
        Err(_) => named_source(row, name),
    }
}
