//! Fills the slots of weights from a file. Keras has two layouts, and neither goes by the names of weights.
//!
//! The older one has a *list* for each outermost layer: all its trainable weights, and then all the others.
//!
//! The newer one is a *tree* of the Python attributes that lead to each layer. The layers of a list are named by their class
//! and a number, which starts at nothing and rises, not always by one:
//!
//! ```text
//! layers/dense/vars/0                                 the kernel of the model's first Dense layer
//! layers/dense_1/vars/1                               the bias of its second
//! layers/bidirectional/forward_layer/cell/vars/0
//! ```

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tenrace_ir::{Graph, Rewriter, Type, Value, tf};
use tenrace_tensor::{DType, Error, Result, Tensor, bail, ensure};

use super::builder::type_text;
use super::hdf5::Array;
use super::slots::{Role, Slot, Slots, Step, describe};

const VOCABULARY: &str = "vocabulary.txt";

pub enum Stored {
    /// By the name of each outermost layer.
    Lists(BTreeMap<String, Vec<Array>>),
    /// By path. An asset is one string.
    Tree(BTreeMap<String, Array>),
}

impl Stored {
    /// Paths are spelt one way here. Some versions wrote them with Windows's separator, and some took private attributes.
    pub fn tree(arrays: Vec<(String, Array)>) -> Stored {
        fn plain(part: &str) -> &str {
            match part.trim_start_matches('_') {
                "layer_checkpoint_dependencies" | "self_tracked_trackables" | "pipeline_layers" => "layers",
                part => part,
            }
        }
        let respelt = |path: &str| Vec::from_iter(path.split(['/', '\\']).map(plain)).join("/");
        Stored::Tree(arrays.iter().map(|(path, array)| (respelt(path), array.clone())).collect())
    }
}

pub fn fill(graph: &mut Graph, slots: &Slots, stored: &Stored) -> Result<()> {
    let found = match stored {
        Stored::Lists(lists) => in_lists(slots, lists)?,
        Stored::Tree(tree) => in_tree(slots, tree)?,
    };
    for (owner, slots) in slots {
        for slot in slots {
            let filled = found[&slot.placeholder].clone().and_then(|tensor| put(graph, slot, tensor));
            filled.map_err(|error| error.within(format_args!("{}: its {}", describe(owner), slot.name)))?;
        }
    }
    Ok(())
}

fn put(graph: &mut Graph, slot: &Slot, mut tensor: Tensor) -> Result<()> {
    let ty = graph.ty(slot.placeholder).clone();
    let dtype = ty.dtype().expect("a slot has a type");
    let placeholder = graph.producer(slot.placeholder).expect("it is an op's result");
    if slot.role == Role::Unread {
        graph.erase(placeholder);
        return Ok(());
    }
    if let Role::Vocabulary(special) = &slot.role {
        tensor = without_special_tokens(&tokens_in(&tensor, dtype)?, special)?;
    }
    ensure!(
        ty.admits(tensor.shape()),
        "the file has {}, where the layer needs {}",
        type_text(&Type::of(&tensor)),
        type_text(&ty)
    );
    ensure!(tensor.dtype().is_float() == dtype.is_float(), "the file has it as {}, and not as {dtype}", tensor.dtype());
    let is_of_type = tensor.dtype() == dtype;
    let mut rewriter = Rewriter::before(graph, placeholder);
    let mut value = rewriter.tensor(tensor);
    if !is_of_type {
        value = rewriter.build(tf::Cast(value, dtype))?;
    }
    graph.replace(placeholder, &[value]);
    Ok(())
}

/// The lines of a vocabulary's `text`.
fn tokens_in(text: &Tensor, dtype: DType) -> Result<Tensor> {
    let text = String::from_utf8(text.strings()?.concat()).map_err(|_| Error::invalid("it is not UTF-8"))?;
    let lines = Vec::from_iter(text.trim_end_matches(['\r', '\n']).lines());
    if dtype == DType::String {
        return Tensor::from_strings(&[lines.len()], lines.iter().map(|line| line.as_bytes().to_vec()).collect());
    }
    let integer = |line: &&str| line.parse::<i64>().map_err(|_| Error::invalid(format_args!("{line:?} is no integer")));
    Ok(Tensor::vector(&lines.iter().map(integer).collect::<Result<Vec<_>>>()?))
}

/// A vocabulary may start with all the `special` tokens, or have none of them.
pub fn without_special_tokens(tokens: &Tensor, special: &Tensor) -> Result<Tensor> {
    if let (Ok(tokens), Ok(special)) = (tokens.strings(), special.strings()) {
        let rest = tokens.strip_prefix(special).unwrap_or(tokens);
        return Tensor::from_strings(&[rest.len()], rest.to_vec());
    }
    let (tokens, special) = (tokens.values::<i64>()?, special.values::<i64>()?);
    Ok(Tensor::vector(tokens.strip_prefix(special).unwrap_or(tokens)))
}

/// Where a layer is first met in `seen`, if it is shared and this is not the place.
fn first_place<'s>(seen: &mut HashMap<i64, &'s [Step]>, owner: &'s [Step]) -> Option<Vec<Step>> {
    (1..=owner.len()).find_map(|depth| {
        let first = *seen.entry(owner[depth - 1].shared_id?).or_insert(&owner[..depth]);
        (first != &owner[..depth]).then(|| [first, &owner[depth..]].concat())
    })
}

/// Gives the slots of a shared layer the arrays that it has in the `first` of its places.
fn share(found: &mut HashMap<Value, Array>, slots: &Slots, owner: &[Step], first: &[Step]) -> Result<()> {
    let originals = slots.get(first).filter(|originals| originals.len() == slots[owner].len());
    let Some(originals) = originals else {
        bail!("{} is said to be {}, but differs", describe(owner), describe(first))
    };
    for (slot, original) in slots[owner].iter().zip(originals) {
        let array = found.get(&original.placeholder).cloned();
        found.insert(slot.placeholder, array.unwrap_or_else(|| Err(Error::invalid("layers share it in a circle"))));
    }
    Ok(())
}

fn in_lists(slots: &Slots, lists: &BTreeMap<String, Vec<Array>>) -> Result<HashMap<Value, Array>> {
    let mut found = HashMap::new();
    for layer in Vec::from_iter(slots.iter()).chunk_by(|a, b| a.0[0] == b.0[0]) {
        let (mut seen, mut copies, mut wanted) = (HashMap::new(), Vec::new(), Vec::new());
        for &(owner, own) in layer {
            if own.iter().any(|slot| matches!(slot.role, Role::Vocabulary(_) | Role::IdfWeights)) {
                bail!("{}: an .h5 file does not keep an adapted vocabulary; save the model as .keras", describe(owner));
            }
            if let Some(first) = first_place(&mut seen, owner) {
                copies.push((owner, first));
                continue;
            }
            let is_trainable = owner.iter().all(|step| step.is_trainable);
            wanted.extend(own.iter().map(|slot| (!is_trainable || slot.role != Role::Trainable, slot)));
        }
        wanted.sort_by_key(|&(is_fixed, _)| is_fixed);
        let outermost = &layer[0].0[..1];
        let Some(list) = lists.get(&outermost[0].name) else {
            bail!("the file has no weights for {}", describe(outermost))
        };
        ensure!(
            list.len() == wanted.len(),
            "{} has {} weights, and the file {}",
            describe(outermost),
            wanted.len(),
            list.len()
        );
        found.extend(wanted.iter().zip(list).map(|((_, slot), array)| (slot.placeholder, array.clone())));
        copies.iter().try_for_each(|(owner, first)| share(&mut found, slots, owner, first))?;
    }
    Ok(found)
}

/// `Conv2DTranspose` as `conv2d_transpose`, and `PReLU` as `p_re_lu`.
fn snake_case(class: &str) -> String {
    let letters = Vec::from_iter(class.chars());
    let mut name = String::new();
    for (place, letter) in letters.iter().enumerate() {
        let is_by_lower_case = |other: usize| letters.get(other).is_some_and(char::is_ascii_lowercase);
        if place > 0 && letter.is_ascii_uppercase() && (is_by_lower_case(place - 1) || is_by_lower_case(place + 1)) {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

/// The paths of the layers of one `class` in the list at `list`, in order. Those without weights have none.
fn members(tree: &BTreeMap<String, Array>, list: &str, class: &str) -> Vec<String> {
    let start = format!("{list}/{}", snake_case(class));
    let mut numbers = BTreeSet::new();
    for rest in tree.range(start.clone()..).map_while(|(path, _)| path.strip_prefix(&start)) {
        let suffix = rest.split('/').next().unwrap_or_default();
        let number =
            if suffix.is_empty() { Some(0) } else { suffix.strip_prefix('_').and_then(|it| it.parse::<u64>().ok()) };
        numbers.extend(number.map(|number| (number, suffix)));
    }
    numbers.into_iter().map(|(_, suffix)| format!("{start}{suffix}")).collect()
}

fn in_tree(slots: &Slots, tree: &BTreeMap<String, Array>) -> Result<HashMap<Value, Array>> {
    let (mut found, mut seen) = (HashMap::new(), HashMap::new());
    // The path of each layer so far, and for each list and class the members that are left, the next one last.
    let mut paths = BTreeMap::<&[Step], String>::new();
    let mut left = BTreeMap::<(String, &str), Vec<String>>::new();
    for (owner, own) in slots {
        if let Some(first) = first_place(&mut seen, owner) {
            share(&mut found, slots, owner, &first)?;
            continue;
        }
        let mut path = String::new();
        for (depth, step) in owner.iter().enumerate() {
            let attribute = if depth == 0 { step.attribute.to_owned() } else { format!("{path}/{}", step.attribute) };
            path = match (paths.get(&owner[..=depth]), &step.class) {
                (Some(path), _) => path.clone(),
                (None, None) => attribute,
                (None, Some(class)) => {
                    let all = || members(tree, &attribute, class).into_iter().rev().collect();
                    let next = left.entry((attribute.clone(), class)).or_insert_with(all).pop();
                    next.ok_or_else(|| Error::invalid(format_args!("the file has no weights for {}", describe(owner))))?
                }
            };
            paths.insert(&owner[..=depth], path.clone());
        }
        let mut count = 0;
        for slot in own {
            let name = match slot.role {
                Role::Vocabulary(_) => format!("{path}/{VOCABULARY}"),
                Role::IdfWeights => format!("{path}/vars/idf_weights"),
                Role::Trainable | Role::Fixed | Role::Unread => {
                    count += 1;
                    format!("{path}/vars/{}", count - 1)
                }
            };
            let missing = || Err(Error::invalid(format_args!("the file has no '{name}'")));
            found.insert(slot.placeholder, tree.get(&name).cloned().unwrap_or_else(missing));
        }
        // What inference does not read comes last, and there may be more of it.
        let ends_unread = own.last().is_some_and(|slot| slot.role == Role::Unread);
        let has_more = !ends_unread && tree.contains_key(&format!("{path}/vars/{count}"));
        ensure!(!has_more, "{} has {count} weights, and the file more", describe(owner));
    }
    // If a layer had been passed over, those after it would have its weights.
    if let Some(path) = left.values().flatten().next() {
        bail!("the file has weights at '{path}' that belong to no layer");
    }
    Ok(found)
}
