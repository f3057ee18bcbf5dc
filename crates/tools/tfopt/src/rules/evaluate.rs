//! The values of a rule's expressions, and the ops that its right side builds.

use tenrace_data::arrays;
use tenrace_ir::{Attr, AttrType, Attrs, NewOp, Type, Value};
use tenrace_passes::Cx;
use tenrace_rules::Row;
use tenrace_rules::ast::{Expr, Node};
use tenrace_tensor::{DType, Result, Tensor, bail, ensure};

/// What an expression stands for.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    /// What a helper gives where it finds no value. It is equal to nothing, and neither less nor greater.
    Nothing,
    Bool(bool),
    Int(i64),
    Float(f64),
    List(Vec<Item>),
    Value(Value),
    Type(Type),
    Attr(Attr),
}

impl From<&Attr> for Item {
    fn from(attr: &Attr) -> Item {
        match attr {
            Attr::Bool(value) => Item::Bool(*value),
            Attr::Int(value, _) => Item::Int(*value),
            Attr::Float(bits, _) => Item::Float(f64::from_bits(*bits)),
            Attr::Array(items) => Item::List(items.iter().map(Item::from).collect()),
            Attr::Type(ty) => Item::Type(ty.clone()),
            other => Item::Attr(other.clone()),
        }
    }
}

impl Item {
    pub fn truth(&self) -> Result<bool> {
        if let Item::Bool(value) = self { Ok(*value) } else { bail!("a condition must be true or false") }
    }

    pub fn number(&self) -> Option<f64> {
        match *self {
            Item::Int(value) => Some(value as f64),
            Item::Float(value) => Some(value),
            _ => None,
        }
    }

    /// Floats compare in single precision, which is all that an attribute has.
    pub fn equals(&self, other: &Item) -> bool {
        match (self, other) {
            (Item::Nothing, _) | (_, Item::Nothing) => false,
            (Item::List(a), Item::List(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.equals(b)),
            (Item::Float(a), b) | (b, Item::Float(a)) => b.number().is_some_and(|b| *a as f32 == b as f32),
            (a, b) => a == b,
        }
    }

    fn into_attr(self, ty: AttrType) -> Result<Attr> {
        Ok(match self {
            Item::Bool(value) => value.into(),
            Item::Int(value) if matches!(ty, AttrType::Float | AttrType::Floats) => (value as f64).into(),
            Item::Int(value) => value.into(),
            Item::Float(value) => value.into(),
            Item::List(items) => Attr::Array(items.into_iter().map(|item| item.into_attr(ty)).collect::<Result<_>>()?),
            Item::Type(ty) => ty.into(),
            Item::Attr(attr) => attr,
            Item::Nothing | Item::Value(_) => bail!("an attribute must be a literal or another attribute"),
        })
    }
}

/// The names that a rule has bound.
pub struct Scope<'a> {
    names: Vec<(&'a str, Item)>,
    /// The ops that the rule's file declares.
    rows: &'a [Row],
}

impl<'a> Scope<'a> {
    pub fn new(rows: &'a [Row]) -> Scope<'a> {
        Scope { names: Vec::new(), rows }
    }

    pub fn row(&self, name: &str) -> Option<&'a Row> {
        self.rows.iter().find(|row| row.name == name)
    }

    fn get(&self, name: &str) -> Option<&Item> {
        self.names.iter().rfind(|(other, _)| *other == name).map(|(_, item)| item)
    }

    pub fn bind(&mut self, name: &'a str, item: Item) {
        self.names.push((name, item));
    }

    /// Binds a new name, or says whether an old one stands for the same.
    pub fn unify(&mut self, name: &'a str, item: Item) -> bool {
        let same = self.get(name).is_none_or(|old| *old == item);
        self.bind(name, item);
        same
    }

    fn all(&self, cx: &mut Cx, exprs: &[Expr]) -> Result<Vec<Item>> {
        exprs.iter().map(|expr| self.evaluate(cx, expr)).collect()
    }

    pub fn evaluate(&self, cx: &mut Cx, expr: &Expr) -> Result<Item> {
        Ok(match expr {
            Expr::Int(value) => Item::Int(*value),
            Expr::Float(value) => Item::Float(*value),
            Expr::Bool(value) => Item::Bool(*value),
            Expr::Str(text) => Item::Attr(text.as_str().into()),
            Expr::Name(name) => self.get(name).cloned().unwrap_or(Item::Nothing),
            Expr::Constant(name) => match DType::ALL.iter().find(|dtype| format!("{dtype:?}") == *name) {
                Some(&dtype) => Item::Type(dtype.into()),
                None => bail!("there is no constant {name}; there are the element types, such as F32 and I64"),
            },
            Expr::List(items) => Item::List(self.all(cx, items)?),
            Expr::Call(name, arguments) => {
                let arguments = self.all(cx, arguments)?;
                super::helpers::call(cx, name, &arguments)?
            }
            Expr::Unary("!", x) => Item::Bool(!self.evaluate(cx, x)?.truth()?),
            Expr::Unary(_, x) => binary("*", &Item::Int(-1), &self.evaluate(cx, x)?)?,
            Expr::Binary("&&", x, y) => Item::Bool(self.evaluate(cx, x)?.truth()? && self.evaluate(cx, y)?.truth()?),
            Expr::Binary("||", x, y) => Item::Bool(self.evaluate(cx, x)?.truth()? || self.evaluate(cx, y)?.truth()?),
            Expr::Binary(operator, x, y) => binary(operator, &self.evaluate(cx, x)?, &self.evaluate(cx, y)?)?,
            Expr::Op(node) => self.build(cx, node)?,
        })
    }

    fn build(&self, cx: &mut Cx, node: &Node<Expr>) -> Result<Item> {
        let mut new = NewOp::named(node.name(), &[], Vec::new());
        let info = new.kind.info();
        let is_single = match self.row(node.name()) {
            Some(row) => matches!(row.results[..], [(_, false)]),
            None => matches!(info.results, [port] if !port.variadic) && info.regions.is_none_or(|count| count == 0),
        };
        ensure!(is_single, "a rule can build only ops with one result and no region, which {} is not", node.name());
        let operands = self.all(cx, &node.operands)?;
        let first = operands.iter().find_map(|item| if let Item::Value(value) = item { Some(*value) } else { None });
        new.operands = values(cx, operands, first.or(cx.results(cx.root()).first().copied()))?;
        for (name, expr) in &node.attrs {
            let ty = info.attr(name).map_or(AttrType::Any, |attr| attr.ty);
            new.attrs.set(name.clone(), self.evaluate(cx, expr)?.into_attr(ty)?);
        }
        let ty = match node.ty.as_deref().map(|ty| self.evaluate(cx, ty)).transpose()? {
            Some(Item::Type(ty @ Type::Tensor(_))) => ty,
            Some(Item::Type(element)) => Type::unranked(element),
            Some(_) => bail!("what stands in <> must be a type"),
            None => unstated_type(cx, &new)?,
        };
        new.results.push(ty);
        Ok(Item::Value(cx.results_of(new)[0]))
    }
}

/// The type of the one result of `new`, where the rule has none in `<>`.
///
/// It is the row's, as for our own rules. But users' rules are promised the elements of the first operand where the row
/// leaves the choice open, if the op can give those: the shape of an int64 tensor is int64, and that of a float one is
/// the row's default.
fn unstated_type(cx: &Cx, new: &NewOp) -> Result<Type> {
    if let Some(tensor) = new.attrs.get("value").and_then(Attr::as_tensor) {
        return Ok(Type::of(tensor));
    }
    let info = new.kind.info();
    let first = new.operands.first().map(|&value| cx.ty(value).element());
    if let Some(name) = info.returns.first().map(|entry| entry.trim_end_matches('&')) {
        let default = info.attr(name).and_then(|attr| attr.default.as_ref()?.to_attr()?.as_type()?.dtype());
        let class = |dtype: DType| (dtype.is_integer(), dtype.is_float(), dtype.is_complex());
        let is_decided = DType::from_name(name).is_some()
            || cx.implied_by_operands(new, name).is_some()
            || new.attrs.get(name).is_some_and(|attr| attr.as_type().is_some())
            || default.is_some() && default.map(class) != first.and_then(Type::dtype).map(class);
        if is_decided && let Some(ty) = cx.result_types(new, &Attrs::default())?.pop() {
            return Ok(ty);
        }
    }
    let Some(element) = first else { bail!("{} needs a type in <>", new.kind.name()) };
    Ok(Type::unranked(element.clone()))
}

/// The operands that `items` stand for. A number becomes a scalar with the elements of `like`, and a list of integers a
/// vector of int32.
pub fn values(cx: &mut Cx, items: Vec<Item>, like: Option<Value>) -> Result<Vec<Value>> {
    let dtype = like.and_then(|like| cx.ty(like).dtype()).unwrap_or(DType::F32);
    let mut all = Vec::new();
    for item in items {
        let integer = |item: &Item| if let Item::Int(value) = item { Some(*value) } else { None };
        let tensor = match item {
            Item::Value(value) => {
                all.push(value);
                continue;
            }
            Item::List(items) => match items.iter().map(integer).collect::<Option<Vec<_>>>() {
                Some(integers) if !items.is_empty() => arrays::convert(Tensor::vector(&integers), DType::I32)?,
                _ => {
                    all.extend(values(cx, items, like)?);
                    continue;
                }
            },
            Item::Bool(value) => Tensor::scalar(value),
            Item::Int(value) => arrays::convert(Tensor::scalar(value), dtype)?,
            Item::Float(value) => arrays::convert(Tensor::scalar(value), dtype)?,
            Item::Attr(Attr::Tensor(tensor)) => tensor,
            _ => bail!("an operand must be a value, a number or a tensor"),
        };
        all.push(cx.tensor(tensor));
    }
    Ok(all)
}

fn binary(operator: &str, x: &Item, y: &Item) -> Result<Item> {
    let is_comparison = operator.starts_with(['<', '>', '=', '!']);
    Ok(match (operator, x, y, x.number().zip(y.number())) {
        (_, Item::Nothing, ..) | (_, _, Item::Nothing, _) if is_comparison => Item::Bool(false),
        (_, Item::Nothing, ..) | (_, _, Item::Nothing, _) => Item::Nothing,
        ("==" | "!=", ..) => Item::Bool(x.equals(y) == (operator == "==")),
        (.., None) => bail!("both sides of {operator} must be numbers"),
        ("<", .., Some((a, b))) => Item::Bool(a < b),
        ("<=", .., Some((a, b))) => Item::Bool(a <= b),
        (">", .., Some((a, b))) => Item::Bool(a > b),
        (">=", .., Some((a, b))) => Item::Bool(a >= b),
        (_, &Item::Int(a), &Item::Int(b), _) => match operator {
            "+" => a.checked_add(b),
            "-" => a.checked_sub(b),
            "*" => a.checked_mul(b),
            "/" => a.checked_div(b),
            _ => a.checked_rem(b),
        }
        .map_or(Item::Nothing, Item::Int),
        (.., Some((a, b))) => Item::Float(match operator {
            "+" => a + b,
            "-" => a - b,
            "*" => a * b,
            "/" => a / b,
            _ => a % b,
        }),
    })
}
