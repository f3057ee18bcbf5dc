//! The layers that `keras.applications` defines for its own models.

use tenrace_ir::{Value, tf};
use tenrace_tensor::{Result, bail};

use crate::keras::call::Call;

/// ConvNeXt's learned factor for each channel.
pub fn layer_scale(call: &mut Call) -> Result<Value> {
    call.required("init_values", call.setting("init_values"))?;
    let (x, channels) = (call.input()?, call.count("projection_dim")?);
    let gamma = call.weight("gamma", &[channels])?;
    call.build(tf::Mul(x, gamma))
}

/// ConvNeXt drops whole branches, but only in training.
pub fn stochastic_depth(call: &mut Call) -> Result<Value> {
    call.required("drop_path_rate", call.setting("drop_path_rate"))?;
    call.input()
}

/// Inception-ResNet's residual connection.
pub fn scaled_sum(call: &mut Call) -> Result<Value> {
    call.required("scale", call.setting("scale"))?;
    let [trunk, branch] = &call.inputs()[..] else { bail!("it must have two inputs") };
    let (trunk, branch) = (call.autocast(trunk.value)?, call.autocast(branch.value)?);
    let scale = call.number("scale", 1.0)?;
    call.build(tf::AddV2(trunk, tf::Mul(branch, scale)))
}
