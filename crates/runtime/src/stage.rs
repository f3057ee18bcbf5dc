//! A stage, and when a call can use one that was compiled for another.
//!
//! A stage is one program of primitives, and all its shapes are static. So it holds only for inputs of the types that it
//! was lowered with. It may hold only for their values too, where lowering read one to find a shape:
//!
//! ```text
//! %y = tf.Reshape(%x, %shape)        %x is float32[6], and %shape is [2, 3]
//! ```
//!
//! This stage is *specialised* on the type of `%x`, and on the type and the value of `%shape`. Which inputs count, and
//! how, is known only after lowering, and is noted as the stage's [`KeySlots`]. A later call hashes what it has in those
//! slots, looks the hash up in the engine's cache, and has [`Stage::fits`] rule out a collision.

use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use rustc_hash::FxHasher;
use tenrace_tensor::{DType, Tensor};

use crate::engine::{Code, Engine};
use crate::frame::{Frame, Operand, Slot};
use crate::lock;

/// The slots of a frame whose contents choose among the stages that start at one op.
pub(crate) struct KeySlots {
    /// Tells these from all others, since every segment of a model shares one cache.
    id: u64,
    /// The slots whose element type and shape count: those of all the inputs.
    pub by_type: Vec<Slot>,
    /// Those of them whose value counts too.
    pub by_value: Vec<Slot>,
}

impl KeySlots {
    pub fn new(by_type: Vec<Slot>, by_value: Vec<Slot>) -> KeySlots {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        KeySlots { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), by_type, by_value }
    }

    pub fn hash(&self, frame: &Frame) -> u64 {
        let mut hasher = FxHasher::default();
        self.id.hash(&mut hasher);
        for &slot in &self.by_type {
            let tensor = frame.get(slot);
            tensor.dtype().hash(&mut hasher);
            tensor.shape().hash(&mut hasher);
        }
        // A tensor's own hash reads only its ends, and stages that collide evict each other.
        for &slot in &self.by_value {
            let tensor = frame.get(slot);
            tensor.bytes().hash(&mut hasher);
            if tensor.dtype() == DType::String {
                tensor.strings().ok().hash(&mut hasher);
            }
        }
        hasher.finish()
    }
}

/// What a frame held in some key slots.
pub(crate) struct Key {
    pub slots: Arc<KeySlots>,
    types: Vec<(DType, Vec<usize>)>,
    values: Vec<Tensor>,
}

impl Key {
    pub fn of(slots: Arc<KeySlots>, frame: &Frame) -> Key {
        let type_in = |&slot: &Slot| (frame.get(slot).dtype(), frame.get(slot).shape().to_vec());
        // The key outlives the call, so it may not borrow the caller's array or stay on a device.
        let value_in = |&slot: &Slot| frame.get(slot).clone().into_local().into_owned();
        let types = slots.by_type.iter().map(type_in).collect();
        let values = slots.by_value.iter().map(value_in).collect();
        Key { slots, types, values }
    }
}

/// Consecutive ops of a segment, compiled for one key.
pub(crate) struct Stage {
    pub key: Key,
    /// `None` records that the first op does not lower for this key, and runs as a host op.
    pub code: Option<Code>,
    pub inputs: Vec<Operand>,
    pub outputs: Vec<Option<Slot>>,
    /// The index in the segment of the op after this stage's last.
    pub end: usize,
}

impl Stage {
    /// Whether this stage was compiled for what `frame` has in `slots`.
    pub fn fits(&self, slots: &Arc<KeySlots>, frame: &Frame) -> bool {
        let has_type = |(&slot, (dtype, shape)): (&Slot, &(DType, Vec<usize>))| {
            frame.get(slot).dtype() == *dtype && frame.get(slot).shape() == shape
        };
        let has_value = |(&slot, value): (&Slot, &Tensor)| frame.get(slot) == value;
        Arc::ptr_eq(&self.key.slots, slots)
            && slots.by_type.iter().zip(&self.key.types).all(has_type)
            && slots.by_value.iter().zip(&self.key.values).all(has_value)
    }

    /// About how many bytes it keeps.
    pub fn footprint(&self) -> usize {
        let key_bytes: usize = self.key.values.iter().map(|value| value.bytes().len()).sum();
        key_bytes + self.code.as_ref().map_or(0, Code::footprint)
    }
}

/// The stages that start at one op. They lie in the engine's cache, and this has their key slots: seldom more than one
/// set.
#[derive(Default)]
pub(crate) struct StageTable(RwLock<Vec<Arc<KeySlots>>>);

impl StageTable {
    /// The cached stage that fits what `frame` holds.
    pub fn find(&self, frame: &Frame, engine: &Engine) -> Option<Arc<Stage>> {
        let key_slots = self.0.read().unwrap_or_else(PoisonError::into_inner);
        key_slots.iter().find_map(|slots| {
            let hash = slots.hash(frame);
            let cached = lock(&engine.stages).get(hash).cloned();
            cached.filter(|stage| stage.fits(slots, frame))
        })
    }

    /// The equal key slots among this table's, added if there are none yet.
    pub fn intern(&self, by_type: Vec<Slot>, by_value: Vec<Slot>) -> Arc<KeySlots> {
        let mut all = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = all.iter().find(|slots| slots.by_type == by_type && slots.by_value == by_value) {
            return known.clone();
        }
        let slots = Arc::new(KeySlots::new(by_type, by_value));
        all.push(slots.clone());
        slots
    }

    /// Caches a stage that was made for what `frame` holds.
    pub fn insert(stage: Stage, frame: &Frame, engine: &Engine) -> Arc<Stage> {
        let stage = Arc::new(stage);
        let hash = stage.key.slots.hash(frame);
        // What is evicted is dropped only after the cache's lock is released.
        let _evicted = lock(&engine.stages).insert(hash, stage.clone(), stage.footprint());
        stage
    }
}
