//! The arithmetic of TensorFlow's optimisers. Each is one formula, which its dense, sparse, resource and reference ops share.

use tenrace_ir::{Kind, Value};
use tenrace_tensor::{DType, bail, ensure};

use crate::formula::Term;
use crate::{Cx, Result};

/// The operands of one step, by the names that its op gives them.
struct Step<'a> {
    names: Vec<&'static str>,
    terms: Vec<Term<'a>>,
    flags: Flags,
}

#[derive(Clone, Copy)]
struct Flags {
    use_nesterov: bool,
    update_slots: bool,
    multiply_linear_by_lr: bool,
}

impl<'a> Step<'a> {
    fn optional(&self, name: &str) -> Option<Term<'a>> {
        Some(self.terms[self.names.iter().position(|&own| own == name)?])
    }

    fn get<const N: usize>(&self, names: [&str; N]) -> [Term<'a>; N] {
        names.map(|name| self.optional(name).expect("the op's row has it"))
    }
}

/// Gives the new values of the variables, in the order of the op's operands.
type Formula = for<'a> fn(&Step<'a>) -> Vec<Term<'a>>;

fn formula_of(optimizer: &str) -> Option<Formula> {
    Some(match optimizer {
        "Adadelta" => adadelta,
        "Adagrad" | "AdagradV2" => adagrad,
        "AdagradDA" => dual_averaging,
        "Adam" | "AdamWithAmsgrad" => adam,
        "AdaMax" => adamax,
        "AddSign" | "PowerSign" => signs,
        "Ftrl" | "FtrlV2" => follow_the_regularized_leader,
        "GradientDescent" | "ProximalGradientDescent" => gradient_descent,
        "KerasMomentum" => keras_momentum,
        "Momentum" => momentum,
        "ProximalAdagrad" => proximal_adagrad,
        "RMSProp" | "CenteredRMSProp" => rms_prop,
        _ => return None,
    })
}

/// A moving average that keeps the part `decay` of its past.
fn blended<'a>(average: Term<'a>, new: Term<'a>, decay: Term<'a>) -> Term<'a> {
    average + (new - average) * (1.0 - decay)
}

/// `x`, moved towards zero by `amount` but not past it.
fn shrunk<'a>(x: Term<'a>, amount: Term<'a>) -> Term<'a> {
    amount.gt(0.0).select(x.sign() * (x.abs() - amount).max(0.0), x)
}

/// A step against the gradient, and then towards zero if the op regularises.
fn descended<'a>(step: &Step<'a>, rate: Term<'a>) -> Term<'a> {
    let [var, grad] = step.get(["var", "grad"]);
    let moved = var - grad * rate;
    step.optional("l1").zip(step.optional("l2")).map_or(moved, |(l1, l2)| shrunk(moved, rate * l1) / (1.0 + l2 * rate))
}

fn gradient_descent<'a>(step: &Step<'a>) -> Vec<Term<'a>> {
    vec![descended(step, step.get(["alpha"])[0])]
}

fn proximal_adagrad<'a>(step: &Step<'a>) -> Vec<Term<'a>> {
    let [accum, lr, grad] = step.get(["accum", "lr", "grad"]);
    let accum = accum + grad * grad;
    vec![descended(step, lr / accum.sqrt()), accum]
}

fn momentum<'a>(step: &Step<'a>) -> Vec<Term<'a>> {
    let [var, accum, lr, grad, momentum] = step.get(["var", "accum", "lr", "grad", "momentum"]);
    let accum = accum * momentum + grad;
    vec![var - if step.flags.use_nesterov { grad * lr + accum * momentum * lr } else { accum * lr }, accum]
}

fn keras_momentum<'a>(step: &Step<'a>) -> Vec<Term<'a>> {
    let [var, accum, lr, grad, momentum] = step.get(["var", "accum", "lr", "grad", "momentum"]);
    let accum = accum * momentum - grad * lr;
    vec![var + if step.flags.use_nesterov { accum * momentum - grad * lr } else { accum }, accum]
}

fn adadelta<'a>(step: &Step<'a>) -> Vec<Term<'a>> {
    let [var, accum, updates, lr, rho, epsilon, grad] =
        step.get(["var", "accum", "accum_update", "lr", "rho", "epsilon", "grad"]);
    let accum = blended(accum, grad * grad, rho);
    let update = (updates + epsilon).sqrt() / (accum + epsilon).sqrt() * grad;
    vec![var - update * lr, accum, blended(updates, update * update, rho)]
}

fn adagrad<'a>(step: &Step<'a>) -> Vec<Term<'a>> {
    let [var, accum, lr, grad] = step.get(["var", "accum", "lr", "grad"]);
    let accum = if step.flags.update_slots { accum + grad * grad } else { accum };
    vec![var - grad * lr / step.optional("epsilon").map_or(accum.sqrt(), |epsilon| accum.sqrt() + epsilon), accum]
}

fn dual_averaging<'a>(step: &Step<'a>) -> Vec<Term<'a>> {
    let [sum, squares, grad] = step.get(["gradient_accumulator", "gradient_squared_accumulator", "grad"]);
    let [lr, l1, l2, count] = step.get(["lr", "l1", "l2", "global_step"]);
    let (sum, squares) = (sum + grad, squares + grad * grad);
    vec![-lr * shrunk(sum, l1 * count) / (l2 * count * lr + squares.sqrt()), sum, squares]
}

fn adam<'a>(step: &Step<'a>) -> Vec<Term<'a>> {
    let [var, m, v, lr, grad, epsilon] = step.get(["var", "m", "v", "lr", "grad", "epsilon"]);
    let [beta1, beta2, power1, power2] = step.get(["beta1", "beta2", "beta1_power", "beta2_power"]);
    let rate = lr * (1.0 - power2).sqrt() / (1.0 - power1);
    let (m, v) = (blended(m, grad, beta1), blended(v, grad * grad, beta2));
    let peak = step.optional("vhat").map(|peak| peak.max(v));
    let direction = if step.flags.use_nesterov { grad * (1.0 - beta1) + beta1 * m } else { m };
    [var - direction * rate / (peak.unwrap_or(v).sqrt() + epsilon), m, v].into_iter().chain(peak).collect()
}

fn adamax<'a>(step: &Step<'a>) -> Vec<Term<'a>> {
    let [var, m, v, lr, grad, epsilon] = step.get(["var", "m", "v", "lr", "grad", "epsilon"]);
    let [beta1, beta2, power1] = step.get(["beta1", "beta2", "beta1_power"]);
    let (m, v) = (blended(m, grad, beta1), (beta2 * v).max(grad.abs()));
    vec![var - lr / (1.0 - power1) * (m / (v + epsilon)), m, v]
}

fn signs<'a>(step: &Step<'a>) -> Vec<Term<'a>> {
    let [var, m, lr, decay, beta, grad] = step.get(["var", "m", "lr", "sign_decay", "beta", "grad"]);
    let m = m * beta + grad * (1.0 - beta);
    let agreement = decay * grad.sign() * m.sign();
    let scale = match step.optional("logbase") {
        Some(logbase) => (logbase * agreement).exp(),
        None => step.get(["alpha"])[0] + agreement,
    };
    vec![var - lr * scale * grad, m]
}

fn rms_prop<'a>(step: &Step<'a>) -> Vec<Term<'a>> {
    let [var, squares, velocity, grad] = step.get(["var", "ms", "mom", "grad"]);
    let [lr, rho, momentum, epsilon] = step.get(["lr", "rho", "momentum", "epsilon"]);
    let (squares, mean) =
        (blended(squares, grad * grad, rho), step.optional("mg").map(|mean| blended(mean, grad, rho)));
    let velocity =
        velocity * momentum + grad * lr / (mean.map_or(squares, |mean| squares - mean * mean) + epsilon).sqrt();
    [var - velocity].into_iter().chain(mean).chain([squares, velocity]).collect()
}

fn follow_the_regularized_leader<'a>(step: &Step<'a>) -> Vec<Term<'a>> {
    let [var, accum, linear, grad] = step.get(["var", "accum", "linear", "grad"]);
    let [lr, l1, l2, lr_power] = step.get(["lr", "l1", "l2", "lr_power"]);
    let pull = step.optional("l2_shrinkage").map_or(grad, |shrinkage| grad + 2.0 * shrinkage * var);
    let new_accum = accum + grad * grad;
    let [before, after] = [accum, new_accum].map(|sum| lr_power.eq(-0.5).select(sum.sqrt(), sum.pow(-lr_power)));
    let (linear, limit, quadratic) = match step.flags.multiply_linear_by_lr {
        true => (linear + (pull * lr - (after - before) * var), l1 * lr, after + 2.0 * l2 * lr),
        false => (linear + (pull - (after - before) / lr * var), l1, after / lr + 2.0 * l2),
    };
    vec![linear.abs().gt(limit).select((limit * linear.sign() - linear) / quadratic, 0.0), new_accum, linear]
}

impl Cx<'_> {
    /// `tf._Step`. `flags` are its three, in their order.
    pub fn optimizer_step(
        &mut self,
        mut operands: Vec<Value>,
        optimizer: String,
        flags: Vec<bool>,
    ) -> Result<Vec<Value>> {
        let family = optimizer.split_once("Apply").map_or("", |(_, family)| family);
        let Some((kind, formula)) = Kind::from_name(&optimizer).zip(formula_of(family)) else {
            bail!("{optimizer} is not an optimiser")
        };
        let flags = Flags { use_nesterov: flags[0], update_slots: flags[1], multiply_linear_by_lr: flags[2] };
        let ports = kind.info().operands.iter();
        let mut names = Vec::from_iter(ports.map(|port| if port.name == "delta" { "grad" } else { port.name }));
        let indices = names.iter().position(|&name| name == "indices");
        let variables = kind.info().takes.iter().take_while(|&&word| word == "-").count();
        let fits = operands.len() == names.len() + usize::from(indices.is_some()) && variables == self.result_count();
        ensure!(fits && variables > 0, "its operands and results do not fit {optimizer}");
        // Which earlier row each one goes on from, if an index comes twice.
        let mut earlier = None;
        if let (Some(place), Some(&any)) = (indices, operands.last()) {
            names.remove(place);
            earlier = Some(operands.remove(place)).filter(|_| self.count(operands[0]) > 0);
            earlier = if self.value(any)?.bytes() == [1] { earlier } else { None };
            operands.pop();
        }
        let grad = names.iter().position(|&name| name == "grad").expect("every optimiser takes one");
        for (place, (&operand, name)) in operands.iter().zip(&names).enumerate() {
            let shape = if place < variables || place == grad { self.shape(operands[0]) } else { Vec::new() };
            self.ensure_sizes(operand, &shape, name)?;
        }
        if family.starts_with("Ftrl") || family == "ProximalAdagrad" {
            self.check_rates(&names, &operands, flags)?;
        }

        let dtype = self.dtype(operands[0]);
        let update = |cx: &mut Self, operands: &[Value]| {
            cx.formula_list(operands, |terms| {
                let terms = terms.into_iter().map(|term| term.to(crate::arithmetic::accumulator(dtype))).collect();
                formula(&Step { names: names.clone(), terms, flags }).into_iter().map(|term| term.to(dtype)).collect()
            })
        };
        let Some(earlier) = earlier else { return update(self, &operands) };
        self.repeat(self.count(earlier), &operands[..variables], |cx, row, rows| {
            let source = cx.line_at(earlier, 0, row)?;
            let (source, mut own) = (cx.reshape(source, [])?, operands.clone());
            own[grad] = cx.line_at(operands[grad], 0, row)?;
            for (operand, &all) in own.iter_mut().zip(rows) {
                *operand = cx.line_at(all, 0, source)?;
            }
            let updated = update(cx, &own)?;
            rows.iter().zip(updated).map(|(&all, line)| cx.with_line(all, 0, row, line)).collect()
        })
    }

    /// The signs that TensorFlow asks of the rates of a regularising optimiser.
    fn check_rates(&mut self, names: &[&str], operands: &[Value], flags: Flags) -> Result<()> {
        for (&name, &rate) in names.iter().zip(operands) {
            let rate = self.convert(rate, DType::F64)?;
            let (ok, rule) = match name {
                "lr" if !flags.multiply_linear_by_lr => (self.lt(0, rate)?, "must be positive"),
                "lr" | "l1" | "l2" | "l2_shrinkage" => (self.le(0, rate)?, "must not be negative"),
                "lr_power" => (self.le(rate, 0)?, "must not be positive"),
                _ => continue,
            };
            self.check(ok, rate, &format!("{name} {rule}, but is {{}}"))?;
        }
        Ok(())
    }
}
