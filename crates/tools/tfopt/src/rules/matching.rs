//! Matches the left side of a rule.

use tenrace_ir::{AttrType, Op};
use tenrace_passes::Cx;
use tenrace_rules::ast::{Node, Pattern};
use tenrace_tensor::Result;

use super::evaluate::{Item, Scope};

/// Whether `op` is like `node`. Binds the pattern's names.
pub fn matches<'a>(cx: &mut Cx, scope: &mut Scope<'a>, op: Op, node: &'a Node<Pattern>) -> Result<bool> {
    let is_named = |name: &str| node.attrs.iter().any(|(other, _)| other == name);
    let mut others =
        cx.kind(op).info().attrs.iter().filter(|attr| attr.ty != AttrType::Derived && !is_named(attr.name));
    if cx.name(op) != node.name() || !(node.open || others.all(|attr| cx.is_default(op, 0, attr.name))) {
        return Ok(false);
    }
    let mut items = Vec::from_iter(cx.operands(op).iter().map(|&value| Item::Value(value)));
    if let Some(place) = node.operands.iter().position(|pattern| matches!(pattern, Pattern::Rest(_))) {
        let Some(count) = (items.len() + 1).checked_sub(node.operands.len()) else { return Ok(false) };
        let rest = items.drain(place..place + count).collect();
        items.insert(place, Item::List(rest));
    }
    if items.len() != node.operands.len() {
        return Ok(false);
    }
    let mut pairs = Vec::from_iter(node.operands.iter().zip(items));
    let row = scope.row(node.name());
    let default = |cx: &mut Cx, name: &str| match row.and_then(|row| row.attr(name)?.1.default.as_ref()) {
        Some(default) => scope.evaluate(cx, default),
        None => Ok(Item::Nothing),
    };
    let given = |cx: &Cx, name: &str| cx.attr(op, name).map(|attr| Item::from(&*attr));
    for (name, pattern) in &node.attrs {
        pairs.push((pattern, given(cx, name).map_or_else(|| default(cx, name), Ok)?));
    }
    if let Some(row) = row.filter(|_| !node.open) {
        super::declared::check_attributes(cx, op, row)?;
        for attr in row.attrs.iter().filter(|attr| !attr.is_derived() && !is_named(&attr.name)) {
            let (usual, own) = (default(cx, &attr.name)?, given(cx, &attr.name));
            if own.is_some_and(|own| !own.equals(&usual)) {
                return Ok(false);
            }
        }
    }
    let ty = cx.results(op).first().map_or(Item::Nothing, |&result| Item::Type(cx.ty(result).clone()));
    pairs.extend(node.ty.as_deref().map(|pattern| (pattern, ty)));
    for (pattern, item) in pairs {
        if !fits(cx, scope, item, pattern)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn fits<'a>(cx: &mut Cx, scope: &mut Scope<'a>, item: Item, pattern: &'a Pattern) -> Result<bool> {
    Ok(match (pattern, item) {
        (Pattern::Any, _) => true,
        (_, Item::Nothing) => false,
        (Pattern::Name(name) | Pattern::Rest(name), item) => scope.unify(name, item),
        (Pattern::Equal(expr), item) => scope.evaluate(cx, expr)?.equals(&item),
        (Pattern::Op(name, node), Item::Value(value)) => match cx.definition(value) {
            Some(op) if name.as_ref().is_none_or(|name| scope.unify(name, Item::Value(value))) => {
                matches(cx, scope, op, node)?
            }
            _ => false,
        },
        (Pattern::Op(..), _) => false,
    })
}
