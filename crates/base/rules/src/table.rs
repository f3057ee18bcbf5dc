//! Op tables: one row states what is known of an op.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::ast::Expr;
use crate::{Position, Result};

/// `op Name(operand, rest...) -> (result) {attr: type = default} trait trait=value`
#[derive(Clone, Debug)]
pub struct Row {
    pub position: Position,
    pub doc: String,
    pub name: String,
    /// Names, and whether each stands for any number of values.
    pub operands: Vec<(String, bool)>,
    pub results: Vec<(String, bool)>,
    pub attrs: Vec<AttrDecl>,
    /// Rules know `commutative`; the table's owner gives the others their meaning. A bare trait is `true`.
    pub traits: Vec<(String, Expr)>,
}

#[derive(Clone, Debug)]
pub struct AttrDecl {
    pub name: String,
    pub ty: String,
    pub default: Option<Expr>,
}

impl AttrDecl {
    /// Whether the attribute only repeats what operands and types say, or is a hint, so that rules may pass over it.
    pub fn is_derived(&self) -> bool {
        self.ty == "derived"
    }
}

impl Row {
    pub fn has(&self, name: &str) -> bool {
        self.value(name).is_some()
    }

    /// The value of the trait `name`.
    pub fn value(&self, name: &str) -> Option<&Expr> {
        self.traits.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// The value of the trait `name`, where it is a name or a string.
    pub fn text(&self, name: &str) -> Option<&str> {
        match self.value(name)? {
            Expr::Name(text) | Expr::Constant(text) | Expr::Str(text) => Some(text),
            _ => None,
        }
    }

    /// Refuses a trait that is not among `known`.
    pub fn check_traits(&self, known: &[&str]) -> Result<()> {
        match self.traits.iter().find(|(name, _)| !known.contains(&name.as_str())) {
            Some((name, _)) => Err(self.position.error(format!("unknown trait `{name}`; known: {}", known.join(", ")))),
            None => Ok(()),
        }
    }

    /// The least number of operands, and whether there may be more.
    pub fn arity(&self) -> (usize, bool) {
        let fixed = self.operands.iter().filter(|(_, variadic)| !variadic).count();
        (fixed, fixed < self.operands.len())
    }

    /// The attribute `name`, with its place in the row.
    pub fn attr(&self, name: &str) -> Option<(usize, &AttrDecl)> {
        self.attrs.iter().enumerate().find(|(_, attr)| attr.name == name)
    }
}

pub struct Table {
    pub rows: Vec<Row>,
    by_name: BTreeMap<String, usize>,
}

impl Table {
    pub fn new(rows: Vec<Row>) -> Result<Table> {
        let mut by_name = BTreeMap::new();
        for (index, row) in rows.iter().enumerate() {
            if let Some(first) = by_name.insert(row.name.clone(), index) {
                return Err(row
                    .position
                    .error(format!("{} is already declared at {}", row.name, rows[first].position)));
            }
            if row.has("commutative") && row.arity().0 < 2 {
                return Err(row.position.error(format!("{} needs two operands to be commutative", row.name)));
            }
        }
        Ok(Table { rows, by_name })
    }

    pub fn row(&self, name: &str) -> Option<&Row> {
        self.by_name.get(name).map(|&index| &self.rows[index])
    }

    /// Rust source of `enum Kind`, with a variant for each row in order, `Kind::ALL` and `Kind::name`.
    pub fn kind_enum(&self) -> String {
        let (mut variants, mut all, mut names) = (String::new(), String::new(), String::new());
        for row in &self.rows {
            let variant = variant_name(&row.name);
            let _ = writeln!(variants, "    #[doc = {:?}] {variant},", format!("`{}`. {}", row.name, row.doc));
            let _ = write!(all, "Kind::{variant}, ");
            let _ = write!(names, "{:?}, ", row.name);
        }
        format!(
            "/// What an op is: one variant for each row of the op tables.\n\
             #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]\n\
             #[allow(clippy::upper_case_acronyms)]\npub enum Kind {{\n{variants}}}\n\
             impl Kind {{\n    /// Every kind, in the order of the tables.\n    pub const ALL: &[Kind] = &[{all}];\n    \
             /// The name in the table.\n    pub fn name(self) -> &'static str {{\n        \
             const NAMES: &[&str] = &[{names}];\n        NAMES[self as usize]\n    }}\n}}\n"
        )
    }
}

/// The Rust name of an op: `tf.AddV2` is `TfAddV2`, and `core.dynamic_slice` is `CoreDynamicSlice`.
pub fn variant_name(name: &str) -> String {
    let capitalise = |part: &str| part.get(..1).unwrap_or("").to_uppercase() + part.get(1..).unwrap_or("");
    name.split(['.', '_', '>']).map(capitalise).collect()
}
