//! The sizes at which ops are probed, and the functions of the symbols that fit the numbers in those probes.

use tenrace_tensor::{Result, bail, ensure};

use super::{Extent, Probe, Product};
use crate::Program;

/// The first probe is at the capacities. One follows for each symbol, which it makes smaller by one. The last is in the
/// middle of every symbol's range.
pub(super) struct Probes {
    pub sizes: Vec<Vec<usize>>,
    pub probes: Vec<Probe>,
}

impl Probes {
    pub fn take(capacities: &[usize], probe: &mut dyn FnMut(&[usize]) -> Result<Probe>) -> Result<Probes> {
        let mut sizes = vec![capacities.to_vec()];
        for symbol in 0..capacities.len() {
            let mut smaller = capacities.to_vec();
            smaller[symbol] -= 1;
            sizes.push(smaller);
        }
        // Symbols of one capacity get different sizes, so that none can pass for another.
        let middle = |(symbol, &capacity): (usize, &usize)| capacity / 2 + 1 + symbol % (capacity / 4);
        sizes.push(capacities.iter().enumerate().map(middle).collect());

        let mut probes: Vec<Probe> = Vec::new();
        for sizes in &sizes {
            let next = probe(sizes)?;
            if let Some(first) = probes.first() {
                ensure!(next.decisive == first.decisive, "a size is compared or divided to find a shape");
            }
            probes.push(next);
        }
        Ok(Probes { sizes, probes })
    }

    pub fn capacities(&self) -> &[usize] {
        &self.sizes[0]
    }

    pub fn middle(&self) -> &[usize] {
        &self.sizes[self.sizes.len() - 1]
    }

    /// The margins as constraints, none of which is negative in any probe.
    pub fn margins(&self) -> Result<Vec<Extent>> {
        const BENDS: &str = "a size is clamped, or compared with another, to find a shape";
        let count = self.probes[0].margins.len();
        ensure!(self.probes.iter().all(|probe| probe.margins.len() == count), "{BENDS}");
        let mut constraints = Vec::new();
        for place in 0..count {
            let mut values = Vec::from_iter(self.probes.iter().map(|probe| probe.margins[place]));
            if values.iter().any(|&value| value < 0) {
                values.iter_mut().for_each(|value| *value = -*value);
            }
            let keeps_its_sign = values.iter().all(|&value| value >= 0);
            let Some(constraint) = self.fit_extent(&values).filter(|_| keeps_its_sign) else { bail!("{BENDS}") };
            constraints.push(constraint);
        }
        Ok(constraints)
    }

    /// The program at the capacities.
    pub fn into_program(mut self) -> Program {
        self.probes.swap_remove(0).program
    }

    /// The extent that has the `values`, one for each probe.
    pub fn fit_extent(&self, values: &[i64]) -> Option<Extent> {
        let mut extent = Extent::fixed(values[0]);
        for (symbol, &capacity) in self.capacities().iter().enumerate() {
            let slope = values[0].checked_sub(values[1 + symbol])?;
            // So that no sum of products with a size can overflow.
            i32::try_from(slope).ok()?;
            extent = extent.plus(&Extent::symbol(symbol).offset(-(capacity as i64)).times(slope));
        }
        if extent.at(self.middle()) == values[values.len() - 1] { Some(extent) } else { None }
    }

    /// As [`Probes::fit_extent`], where the number may also be a product, such as `12 (batch) (length + 1)`.
    ///
    /// Making a symbol smaller by one takes from the product a share that is one over the symbol's factor.
    pub fn fit_product(&self, values: &[i64]) -> Option<Product> {
        if let Some(extent) = self.fit_extent(values) {
            return Some(vec![extent]);
        }
        let mut factors = Vec::new();
        let mut coefficient = values[0];
        for (symbol, &capacity) in self.capacities().iter().enumerate() {
            let loss = values[0].checked_sub(values[1 + symbol])?;
            if loss != 0 {
                let factor = values[0].checked_div(loss)?;
                coefficient = coefficient.checked_div(factor)?;
                factors.push(Extent::symbol(symbol).offset(factor - capacity as i64));
            }
        }
        factors.push(Extent::fixed(coefficient));
        let fits = |(sizes, &value): (&Vec<usize>, &i64)| product_at(&factors, sizes) == Some(value);
        if self.sizes.iter().zip(values).all(fits) { Some(factors) } else { None }
    }
}

/// `None` if it overflows.
pub(super) fn product_at(product: &Product, sizes: &[usize]) -> Option<i64> {
    product.iter().try_fold(1i64, |total, factor| total.checked_mul(factor.at(sizes)))
}
