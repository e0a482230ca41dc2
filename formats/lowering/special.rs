//! Special functions of f64, from their series.

use std::f64::consts::{FRAC_2_SQRT_PI, PI, TAU};

use irc_dialects::Result;
use irc_dialects::ir::ElementType::F64;
use irc_dialects::ir::Value;

use crate::import::emitter::Emitter;

/// How far an argument is raised, by `gamma(x + 1) = x * gamma(x)`, before Stirling's series is used.
const SHIFT: i64 = 10;
/// The Bernoulli numbers of index 2, 4, 6, ...
const BERNOULLI: [f64; 6] = [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0];

impl Emitter {
    /// The sum over even `k` of `bernoulli(k) / divisor(k) / x^k`.
    fn stirling_series(&mut self, x: Value, divisor: fn(f64) -> f64) -> Result<Value> {
        let (step, mut sum) = (self.square(x).and_then(|square| self.div(1, square))?, self.scalar(0, F64)?);
        for (at, number) in BERNOULLI.into_iter().enumerate().rev() {
            sum = self.add(sum, number / divisor(2.0 * (at + 1) as f64)).and_then(|sum| self.mul(sum, step))?;
        }
        Ok(sum)
    }

    /// Whether `x` is 0 or less, the positive number that it reflects to, and there `pi * x` less its whole half turns.
    fn reflected(&mut self, x: Value) -> Result<[Value; 3]> {
        let (reflects, mirror) = (self.less_equal(x, 0)?, self.sub(1, x)?);
        let fraction = self.round(x).and_then(|whole| self.sub(x, whole))?;
        let angle = self.select(reflects, fraction, 0.5).and_then(|fraction| self.mul(fraction, PI))?;
        Ok([reflects, self.select(reflects, mirror, x)?, angle])
    }

    pub fn log_gamma(&mut self, x: Value) -> Result<Value> {
        let [reflects, positive, angle] = self.reflected(x)?;
        let raised = self.add(positive, SHIFT)?;
        // Each factor is divided by `raised`, so that the product cannot overflow.
        let mut factors = self.scalar(1, F64)?;
        for step in 0..SHIFT {
            let factor = self.add(positive, step).and_then(|factor| self.div(factor, raised))?;
            factors = self.mul(factors, factor)?;
        }
        let (log, exponent) = (self.log(raised)?, self.sub(positive, 0.5)?);
        let leading = self.mul(exponent, log).and_then(|power| self.sub(power, raised))?;
        let series = self.stirling_series(raised, |k| k * (k - 1.0)).and_then(|sum| self.mul(sum, raised))?;
        let (sum, lowering) =
            (self.add(leading, series).and_then(|sum| self.add(sum, TAU.ln() / 2.0))?, self.log(factors)?);
        let direct = self.sub(sum, lowering)?;
        let sine = self.sin(angle).and_then(|sine| self.abs(sine))?;
        let mirrored = self.div(PI, sine).and_then(|both| self.log(both)).and_then(|both| self.sub(both, direct))?;
        let finite = self.select(reflects, mirrored, direct)?;
        let is_infinite = self.abs(x).and_then(|magnitude| self.equal(magnitude, f64::INFINITY))?;
        self.select(is_infinite, f64::INFINITY, finite)
    }

    pub fn digamma(&mut self, x: Value) -> Result<Value> {
        let [reflects, positive, angle] = self.reflected(x)?;
        let raised = self.add(positive, SHIFT)?;
        let (log, half, series) = (self.log(raised)?, self.div(0.5, raised)?, self.stirling_series(raised, |k| k)?);
        let mut direct = self.sub(log, half).and_then(|leading| self.sub(leading, series))?;
        for step in 0..SHIFT {
            let term = self.add(positive, step).and_then(|factor| self.div(1, factor))?;
            direct = self.sub(direct, term)?;
        }
        let mirrored = self.tan(angle).and_then(|tan| self.div(PI, tan)).and_then(|term| self.sub(direct, term))?;
        // At 0 the sign says from which side the pole is met.
        let (is_pole, is_zero, limit) = (self.equal(angle, 0)?, self.equal(x, 0)?, self.div(-1, x)?);
        let mirrored =
            self.select(is_zero, limit, f64::NAN).and_then(|at_pole| self.select(is_pole, at_pole, mirrored))?;
        self.select(reflects, mirrored, direct)
    }

    /// Newton's method, from `sqrt(-log(1 - x^2))` scaled to have the right slope at 0. It is NaN beyond -1 and 1.
    pub fn inverse_erf(&mut self, x: Value) -> Result<Value> {
        const STEPS: usize = 5;
        let size = self.abs(x)?;
        let decay = self.square(x).and_then(|square| self.neg(square)).and_then(|negated| self.log1p(negated))?;
        let start =
            self.neg(decay).and_then(|square| self.sqrt(square)).and_then(|root| self.div(root, FRAC_2_SQRT_PI))?;
        let (mut root, wanted) = (self.stop_gradient(start)?, self.neg(size).and_then(|negated| self.log1p(negated))?);
        // The steps solve `log(1 - erf(root)) = log(1 - size)`, which is close to a parabola.
        for _ in 0..STEPS {
            let negated = self.erf(root).and_then(|erf| self.neg(erf))?;
            let (tail, miss) = (self.add(negated, 1)?, self.log1p(negated).and_then(|log| self.sub(log, wanted))?);
            let growth = self.square(root).and_then(|square| self.exp(square))?;
            let step = self
                .mul(tail, growth)
                .and_then(|run| self.mul(run, miss))
                .and_then(|step| self.div(step, FRAC_2_SQRT_PI))?;
            root = self.add(root, step)?;
        }
        let root = self.equal(size, 1).and_then(|is_end| self.select(is_end, f64::INFINITY, root))?;
        self.sign(x).and_then(|sign| self.mul(sign, root))
    }

    /// `exp(x^2) * erfc(x)`. Where `1 - erf(x)` would have no digits left, it is Laplace's continued fraction.
    pub fn scaled_erfc(&mut self, x: Value) -> Result<Value> {
        const FAR: f64 = 3.0;
        const TERMS: i32 = 32;
        let (is_far, far, near) = (self.greater(x, FAR)?, self.maximum(x, FAR)?, self.minimum(x, FAR)?);
        let mut fraction = far;
        for term in (1..=TERMS).rev() {
            fraction = self.div(f64::from(term) / 2.0, fraction).and_then(|rest| self.add(far, rest))?;
        }
        let tail = self.erf(near).and_then(|erf| self.sub(1, erf))?;
        let growth = self.square(near).and_then(|square| self.exp(square))?;
        let (far, near) = (self.div(FRAC_2_SQRT_PI / 2.0, fraction)?, self.mul(growth, tail)?);
        self.select(is_far, far, near)
    }

    /// `1 - erf(x)`, with all its digits where it is small.
    pub fn erfc(&mut self, x: Value) -> Result<Value> {
        let (is_small, direct) = (self.greater(x, 1)?, self.erf(x).and_then(|erf| self.sub(1, erf))?);
        let decay = self.square(x).and_then(|square| self.neg(square)).and_then(|exponent| self.exp(exponent))?;
        let small = self.scaled_erfc(x).and_then(|scaled| self.mul(scaled, decay))?;
        self.select(is_small, small, direct)
    }

    /// The sum of `(q + k)^-s` over all whole `k` from 0, by the formula of Euler and Maclaurin.
    pub fn hurwitz_zeta(&mut self, s: Value, q: Value) -> Result<Value> {
        let (exponent, far, above_one) = (self.neg(s)?, self.add(q, SHIFT)?, self.sub(s, 1)?);
        let mut rest = self.div(far, above_one).and_then(|integral| self.add(integral, 0.5))?;
        let (mut term, square) = (self.div(s, far)?, self.square(far)?);
        let mut factorial = 1.0;
        for (k, number) in (1..).map(|at| f64::from(2 * at)).zip(BERNOULLI) {
            factorial *= k * (k - 1.0);
            rest = self.mul(term, number / factorial).and_then(|correction| self.add(rest, correction))?;
            let (first, second) = (self.add(s, k - 1.0)?, self.add(s, k)?);
            term = self.mul(first, second).and_then(|both| self.div(both, square)).and_then(|by| self.mul(term, by))?;
        }
        let mut sum = self.pow(far, exponent).and_then(|last| self.mul(last, rest))?;
        for step in (0..SHIFT).rev() {
            sum = self.add(q, step).and_then(|base| self.pow(base, exponent)).and_then(|term| self.add(sum, term))?;
        }
        // At a pole in `q`, only an even power has one limit from both sides.
        let (whole, is_left) = (self.floor(q)?, self.less_equal(q, 0)?);
        let is_pole = self.equal(whole, q).and_then(|is_whole| self.and(is_whole, is_left))?;
        let is_odd = self.rem(s, 2).and_then(|rest| self.not_equal(rest, 0))?;
        let (has_no_limit, diverges) = (self.and(is_pole, is_odd)?, self.less(s, 1)?);
        let sum = self.or(has_no_limit, diverges).and_then(|is_undefined| self.select(is_undefined, f64::NAN, sum))?;
        self.equal(s, 1).and_then(|is_harmonic| self.select(is_harmonic, f64::INFINITY, sum))
    }

    /// `exp(-|x|) * I1(x)`, by its power series, and far out by Hankel's expansion.
    pub fn scaled_bessel_i1(&mut self, x: Value) -> Result<Value> {
        const FAR: f64 = 20.0;
        let size = self.abs(x)?;
        let (near, far) = (self.clamp(x, -FAR, FAR)?, self.maximum(size, FAR)?);
        let (square, inverse) = (self.square(near)?, self.div(1, far)?);
        let series = self.nested_series(square, 36, |k| 0.25 / (k * (k + 1.0)))?;
        let decay = self.neg(size).and_then(|exponent| self.exp(exponent))?;
        let near = self.mul(near, 0.5).and_then(|half| self.mul(half, series)).and_then(|sum| self.mul(sum, decay))?;
        let expansion = self.nested_series(inverse, 24, |k| ((2.0 * k - 1.0).powi(2) - 4.0) / (8.0 * k))?;
        let far = self.mul(far, TAU).and_then(|turns| self.rsqrt(turns)).and_then(|root| self.mul(root, expansion))?;
        let (is_far, far) = (self.greater(size, FAR)?, self.sign(x).and_then(|sign| self.mul(sign, far))?);
        self.select(is_far, far, near)
    }

    /// `1 + ratio(1) * x * (1 + ratio(2) * x * (...))`.
    fn nested_series(&mut self, x: Value, terms: i32, ratio: fn(f64) -> f64) -> Result<Value> {
        let mut sum = self.scalar(1, F64)?;
        for k in (1..=terms).rev() {
            sum = self.mul(sum, x).and_then(|product| self.affine(product, ratio(k.into()), 1))?;
        }
        Ok(sum)
    }
}
