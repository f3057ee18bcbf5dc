//! Has exact stages made for the shapes that keep coming to an open one.
//!
//! An exact plan is somewhat faster: it copies no input, knows every loop's extent, and may use Winograd's transforms.
//! A shape earns one when its calls have taken several times as long as compiling does. Calls go on with the open stage
//! until the plan is ready.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustc_hash::FxHashMap;
use tenrace_cpu::LoadedPlan;
use tenrace_pool::background;

use super::{Recipe, Sizes};
use crate::engine::Engine;
use crate::lock;

const FEWEST_CALLS: usize = 8;
/// How many times as long as compiling the open stage a shape's calls must have taken.
const PAYBACK: u32 = 4;
/// With more shapes than this, the counts start again.
const MOST_SHAPES: usize = 4096;

enum Shape {
    Counting {
        calls: usize,
        time: Duration,
    },
    /// It stays so if the plan cannot be made.
    Compiling,
    Finished(Box<LoadedPlan>),
}

pub(super) struct Promotion {
    threshold: Duration,
    shapes: Arc<Mutex<FxHashMap<Sizes, Shape>>>,
}

impl Promotion {
    pub fn new(compile_time: Duration) -> Promotion {
        Promotion { threshold: PAYBACK * compile_time, shapes: Arc::default() }
    }

    pub fn count_call(&self, sizes: Sizes, elapsed: Duration, recipe: &Arc<Recipe>, engine: &Engine) {
        let mut shapes = lock(&self.shapes);
        if shapes.len() >= MOST_SHAPES {
            shapes.clear();
        }
        let shape = shapes.entry(sizes.clone()).or_insert(Shape::Counting { calls: 0, time: Duration::ZERO });
        let Shape::Counting { calls, time } = shape else { return };
        *calls += 1;
        *time += elapsed;
        let Some(compiler) = engine.compiler.as_ref().filter(|_| *calls >= FEWEST_CALLS && *time >= self.threshold)
        else {
            return;
        };
        let (compiler, recipe, shapes) = (compiler.clone(), recipe.clone(), self.shapes.clone());
        let job = move || {
            if let Ok(plan) = recipe.exact_program(&sizes).and_then(|program| compiler.compile(&program)) {
                lock(&shapes).insert(sizes, Shape::Finished(Box::new(plan)));
            }
        };
        if background::try_start(job) {
            *shape = Shape::Compiling;
        }
    }

    /// The exact plan for `sizes`, once, when it is ready.
    pub fn take_finished(&self, sizes: &Sizes) -> Option<LoadedPlan> {
        let mut shapes = lock(&self.shapes);
        if !matches!(shapes.get(sizes)?, Shape::Finished(_)) {
            return None;
        }
        if let Shape::Finished(plan) = shapes.remove(sizes)? { Some(*plan) } else { None }
    }
}
