//! Functions and the other symbols of a module.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Attr, Attrs, Graph, Kind, NewOp, Op, Place, Region, Type, Value};

impl Graph {
    pub fn symbol_name(&self, op: Op) -> Option<&str> {
        self.attrs(op).get("sym_name")?.as_str()
    }

    /// The symbols of the outermost module, by name.
    pub fn symbols(&self) -> BTreeMap<String, Op> {
        self.ops(self.top()).filter_map(|op| Some((self.symbol_name(op)?.to_owned(), op))).collect()
    }

    /// The functions of the outermost module, in order.
    pub fn functions(&self) -> Vec<Op> {
        self.ops(self.top()).filter(|&op| self.kind(op) == Kind::FuncFunc).collect()
    }

    pub fn body(&self, function: Op) -> Region {
        self.regions(function)[0]
    }

    /// Appends a public function with no ops, to be filled and ended with [`Graph::finish_function`].
    pub fn add_function(&mut self, name: &str, inputs: &[Type]) -> Op {
        let new = NewOp::new(Kind::FuncFunc, &[], Vec::new()).attr("sym_name", name);
        let function = self.insert(Place::End(self.top()), new);
        self.add_region(function, inputs);
        function
    }

    pub fn finish_function(&mut self, function: Op, results: &[Value]) {
        self.insert(Place::End(self.body(function)), NewOp::new(Kind::FuncReturn, results, Vec::new()));
        self.update_function_type(function);
    }

    /// Sets the function's type from its arguments and what it returns.
    pub fn update_function_type(&mut self, function: Op) {
        let body = self.body(function);
        let ty = Type::function(self.types(self.arguments(body)), self.types(self.yielded(body)));
        self.attrs_mut(function).set("function_type", ty);
    }

    pub fn types(&self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&value| self.ty(value).clone()).collect()
    }

    /// The attributes of the function's argument at `index`.
    pub fn argument_attrs(&self, function: Op, index: usize) -> Option<&Attrs> {
        self.attrs(function).get("arg_attrs")?.as_array()?.get(index)?.as_dict()
    }

    /// The attributes of the function's result at `index`.
    pub fn result_attrs(&self, function: Op, index: usize) -> Option<&Attrs> {
        self.attrs(function).get("res_attrs")?.as_array()?.get(index)?.as_dict()
    }

    /// Removes the unused arguments whose places `keep` refuses, with their attributes.
    pub fn retain_function_arguments(&mut self, function: Op, keep: impl Fn(usize) -> bool) {
        self.retain_arguments(self.body(function), &keep);
        if let Some(Attr::Array(all)) = self.attrs_mut(function).remove("arg_attrs") {
            let kept = all.into_iter().enumerate().filter(|&(index, _)| keep(index)).map(|(_, attrs)| attrs);
            self.attrs_mut(function).set("arg_attrs", Attr::Array(kept.collect()));
        }
        self.update_function_type(function);
    }

    /// The symbols that the attributes of `op` name, such as its callees.
    pub fn references(&self, op: Op) -> Vec<&str> {
        let mut names = Vec::new();
        let mut pending: Vec<&Attr> = self.attrs(op).iter().map(|(_, attr)| attr).collect();
        while let Some(attr) = pending.pop() {
            names.extend(attr.as_symbol());
            match attr {
                Attr::Array(items) => pending.extend(items),
                Attr::Dict(attrs) | Attr::Func(_, attrs) => pending.extend(attrs.iter().map(|(_, attr)| attr)),
                _ => {}
            }
        }
        names.reverse();
        names
    }

    /// Changes each of the [references](Graph::references) of `op` for which `rename` has a new name.
    pub fn rename_references(&mut self, op: Op, rename: &dyn Fn(&str) -> Option<String>) {
        if !self.references(op).is_empty() {
            *self.attrs_mut(op) = renamed_attrs(self.attrs(op), rename);
        }
    }
}

fn renamed_attrs(attrs: &Attrs, rename: &dyn Fn(&str) -> Option<String>) -> Attrs {
    attrs.iter().map(|(key, attr)| (key.to_owned(), renamed(attr, rename))).collect()
}

fn renamed(attr: &Attr, rename: &dyn Fn(&str) -> Option<String>) -> Attr {
    let symbol = |name: &Arc<str>| rename(name).map_or_else(|| name.clone(), Arc::from);
    match attr {
        Attr::Symbol(name) => Attr::Symbol(symbol(name)),
        Attr::Func(name, attrs) => Attr::Func(symbol(name), renamed_attrs(attrs, rename)),
        Attr::Array(items) => Attr::Array(items.iter().map(|item| renamed(item, rename)).collect()),
        Attr::Dict(attrs) => Attr::Dict(renamed_attrs(attrs, rename)),
        other => other.clone(),
    }
}
