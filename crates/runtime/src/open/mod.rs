//! Open stages: one stage for a whole range of shapes.
//!
//! The first two shapes that reach an op each get an exact stage. A third shows that the sizes keep changing.
//!
//! 1. `history` compares the calls so far, and writes each size that has varied as a function of a few symbols.
//! 2. `recipe` lowers the ops for any values of those. [`generalise`] has it do so a few times, and makes one open program
//!    with room for sizes well above the greatest seen.
//! 3. Each later call that fits runs that program. One that does not, such as a longer one, leads to a new open stage.
//! 4. `promotion` notes which shapes keep coming, and has exact stages made for them on another thread.
//!
//! Some ops cannot be open, and get an exact stage for each shape. They are tried again ever more seldom.

mod history;
mod promotion;
mod recipe;

use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::Instant;

use smallvec::SmallVec;
use tenrace_prims::open::generalise;
use tenrace_tensor::{Error, Result, ensure};

pub(crate) use self::history::{History, Steps};
use self::promotion::Promotion;
pub(crate) use self::recipe::Recipe;
use crate::device::Placement;
use crate::engine::{Code, Engine};
use crate::frame::{Frame, Operand, Slot};
use crate::lock;
use crate::stage::{Key, Stage, StageTable};

/// The value of each symbol in one call.
pub(crate) type Sizes = SmallVec<[usize; 4]>;

/// How many different shapes get exact stages before an open one is tried.
const EXACT_SHAPES: usize = 2;
/// An open stage that has been outgrown may still serve sizes that its successor does not.
const MOST_OPEN_STAGES: usize = 4;
/// So many open stages are made without delay. Any more are made as seldom as after a failure.
const PROMPT_ATTEMPTS: usize = 12;

/// Consecutive ops of a segment, compiled for a range of shapes.
pub(crate) struct OpenStage {
    recipe: Arc<Recipe>,
    pub code: Code,
    pub inputs: Vec<Operand>,
    pub outputs: Vec<Option<Slot>>,
    /// The index in the segment of the op after this stage's last.
    pub end: usize,
    promotion: Promotion,
}

impl OpenStage {
    /// The stage for `recipe`, with the most room above the sizes seen that the ops allow. `frame` must fit it.
    pub fn compile(
        recipe: Recipe,
        inputs: Vec<Operand>,
        outputs: Vec<Option<Slot>>,
        end: usize,
        frame: &Frame,
        engine: &Engine,
    ) -> Result<OpenStage> {
        let sizes = recipe.sizes_in(frame).ok_or_else(|| Error::unsupported("an input is empty"))?;
        let mut failure = Error::unsupported("no size varies");
        for capacities in recipe.capacities_to_try() {
            let start = Instant::now();
            let compile = || {
                let program = generalise(&capacities, &mut |sizes| recipe.probe(sizes))?;
                let holds = program.open().is_some_and(|open| open.domain.contains(&sizes));
                ensure!(holds, "the program for larger sizes does not hold for {sizes:?}");
                engine.build(program, Placement::Host)
            };
            match compile() {
                Ok(code) => {
                    let promotion = Promotion::new(start.elapsed());
                    return Ok(OpenStage { recipe: Arc::new(recipe), code, inputs, outputs, end, promotion });
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// The sizes of what `frame` holds, if this stage takes that.
    fn sizes_in(&self, frame: &Frame) -> Option<Sizes> {
        let Code::Compiled(plan) = &self.code else { return None };
        self.recipe.sizes_in(frame).filter(|sizes| plan.domain().is_some_and(|domain| domain.contains(sizes)))
    }

    /// Moves the exact stage for `sizes`, which are those in `frame`, to `table` if it is ready.
    fn collect_exact(&self, sizes: &Sizes, table: &StageTable, frame: &Frame, engine: &Engine) {
        let Some(plan) = self.promotion.take_finished(sizes) else { return };
        let (by_type, by_value) = self.recipe.key_slots();
        let stage = Stage {
            key: Key::of(table.intern(by_type, by_value), frame),
            code: Some(Code::Compiled(Box::new(plan))),
            inputs: self.inputs.clone(),
            outputs: self.outputs.clone(),
            end: self.end,
        };
        StageTable::insert(stage, frame, engine);
    }

    /// Notes a call with `sizes` that began at `start` and has just ended.
    pub fn count_call(&self, sizes: Sizes, start: Instant, engine: &Engine) {
        self.promotion.count_call(sizes, start.elapsed(), &self.recipe, engine);
    }
}

/// The open stages that start at one op, and what is known of the calls that found no stage there.
#[derive(Default)]
pub(crate) struct OpenStages {
    /// The newest first.
    stages: RwLock<Vec<Arc<OpenStage>>>,
    attempts: Mutex<Attempts>,
}

#[derive(Default)]
struct Attempts {
    history: History,
    made: usize,
    /// How many new shapes to let pass before the next attempt, and how many that was after the last.
    wait: usize,
    last_wait: usize,
}

impl OpenStages {
    /// The open stage that takes what `frame` holds. `exact` gets any exact stage that has been made for that since.
    pub fn find(&self, exact: &StageTable, frame: &Frame, engine: &Engine) -> Option<(Arc<OpenStage>, Sizes)> {
        let stages = self.stages.read().unwrap_or_else(PoisonError::into_inner);
        let (stage, sizes) = stages.iter().find_map(|stage| Some((stage.clone(), stage.sizes_in(frame)?)))?;
        stage.collect_exact(&sizes, exact, frame, engine);
        Some((stage, sizes))
    }

    /// Notes a call that no stage takes, which has its inputs in `slots`. If it is time, has `compile` make an open stage
    /// from the history, and says whether that succeeded.
    pub fn note_miss(
        &self,
        slots: &[Slot],
        frame: &Frame,
        compile: impl FnOnce(&History) -> Result<OpenStage>,
    ) -> bool {
        let attempts = &mut *lock(&self.attempts);
        attempts.history.record(slots, frame);
        if attempts.history.calls() <= EXACT_SHAPES || attempts.history.is_latest_empty() {
            return false;
        }
        if attempts.wait > 0 {
            attempts.wait -= 1;
            return false;
        }
        let stage = compile(&attempts.history).ok();
        attempts.made += 1;
        if stage.is_none() || attempts.made > PROMPT_ATTEMPTS {
            attempts.wait = attempts.last_wait;
            attempts.last_wait = 2 * attempts.last_wait + 1;
        }
        let Some(stage) = stage else { return false };
        let mut stages = self.stages.write().unwrap_or_else(PoisonError::into_inner);
        stages.insert(0, Arc::new(stage));
        stages.truncate(MOST_OPEN_STAGES);
        true
    }
}
