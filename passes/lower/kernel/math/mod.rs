//! Elementary functions as vector code, within a few units in the last place over the whole range. MLIR's own would
//! call the C library once a lane.
//!
//! The coefficients are minimax fits of the relative error, lowest power first.

mod double;
mod library;

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, FRAC_2_SQRT_PI, FRAC_PI_4, LN_2, LOG2_E, PI, SQRT_2};

use irc_dialects::ir::ElementType;

pub use self::library::library_function;
use super::{GpuFunction, KernelBuilder, Opcode, Operand, Ty, Val};

/// `(exp(r) - 1 - r) / r^2` for `|r| <= ln(2) / 2`.
const EXP: [f64; 5] = [0.49999994, 0.16666521, 0.04166839, 0.008368736, 0.001381456];
/// `(log(1 + r) - r + r^2 / 2) / r^3` for `1 + r` between `sqrt(1/2)` and `sqrt(2)`.
const LOG: [f64; 8] = [0.3333333, -0.25000823, 0.2000122, -0.16623327, 0.14201881, -0.13160639, 0.12760869, -0.0763228];

/// `(atan(r) - r) / r^3` in `r^2`, for `|r| <= tan(pi / 8)`.
const ATAN: [f64; 5] = [-0.33333332, 0.1999954, -0.14263956, 0.107437315, -0.06451928];
const ATAN_F64: [f64; 11] = [
    -0.3333333333333333,
    0.1999999999999552,
    -0.14285714284666542,
    0.11111111015256361,
    -0.09090904578123903,
    0.07692183190826087,
    -0.06664511447381948,
    0.0585814891280221,
    -0.0508544973794026,
    0.03923165829558719,
    -0.01917688711906226,
];

/// `x P(x^2) / Q(x^2)`, for an odd function that rounds to 1 from `limit` on.
struct Saturating {
    limit: f64,
    numerator: &'static [f64],
    denominator: &'static [f64],
}

const ERF: Saturating = Saturating {
    limit: 3.92,
    numerator: &[FRAC_2_SQRT_PI, 0.18987976, 0.05267934, 0.0037428488, 0.00028433936, 2.0538826e-6],
    denominator: &[1.0, 0.5016095, 0.11389148, 0.014924026, 0.001156934, 3.8102273e-5],
};
const TANH: Saturating = Saturating {
    limit: 9.0,
    numerator: &[1.0, 0.1338398, 0.0034989961, 2.0661264e-5, 1.34198235e-8],
    denominator: &[1.0, 0.467173, 0.025890207, 0.00032910384, 7.80473e-7],
};

/// Leading bits of `ln 2` and of pi, few enough that multiples of them are exact.
const LN_2_HEAD: f64 = 355.0 / 512.0;
const PI_HEAD: f64 = f64::from_bits(PI.to_bits() >> 22 << 22);
/// What `PI` lacks of pi.
const PI_ERROR: f64 = 1.2246467991473532e-16;
/// Adding one of these to a float rounds it to an integer, which then stands in the low bits of the sum.
const ROUNDER_F32: f64 = (3u64 << 22) as f64;
const ROUNDER_F64: f64 = (3u64 << 51) as f64;

impl KernelBuilder {
    pub fn exp(&self, x: Val) -> Val {
        if x.element() == ElementType::F64 {
            return self.exp_f64(x);
        }
        if self.has_gpu_functions(x) {
            // What the rounding of the power has lost is put back afterwards.
            let x = self.max(self.min(x, 89.0), -105.0);
            let (power, head) = (self.mul(x, LOG2_E), f64::from(LN_2 as f32));
            let lost = self.mul_add(power, head - LN_2, self.mul_add(power, -head, x));
            return self.mul(self.gpu_function(GpuFunction::Exp2, &[power]), self.add(lost, 1.0));
        }
        // Masked scores end up here, and an underflow takes some processors a hundred cycles.
        let vanishes = |x| self.less(x, -103.98);
        if let Some(scale) =
            self.capabilities.scales_by_powers.filter(|_| x.lanes() >= 16 && x.lanes().is_power_of_two())
        {
            const IN_THE_USUAL_ROUNDING: i64 = 4;
            return self.by_pieces(x, 16, |x| {
                let (near_one, n, _) = self.exp_parts(self.min(x, 89.0));
                let kept = self.pure(Opcode::Bitcast, &[self.not(vanishes(x))], Ty::new(ElementType::I16, 1));
                let (zeros, rounding) = (
                    self.splat(self.float(0.0, x.element()), 16),
                    self.integer(IN_THE_USUAL_ROUNDING, ElementType::I32),
                );
                self.intrinsic(scale, &[near_one, n, zeros, kept, rounding], x)
            });
        }
        let vanishes = vanishes(x);
        let (near_one, _, rounded) = self.exp_parts(self.select(vanishes, 0.0, self.min(x, 89.0)));
        // 2^n comes in two halves, so that the product can be subnormal or infinite.
        let exponents = self.bitcast(rounded, ElementType::I32);
        let first = self.shift_left(self.shift_right_unsigned(exponents, 1), 23);
        let second = self.sub(self.shift_left(exponents, 23), first);
        let scaled =
            self.mul(self.mul(near_one, self.bitcast(first, ElementType::F32)), self.bitcast(second, ElementType::F32));
        self.select(vanishes, 0.0, scaled)
    }

    /// For results that are rounded to 16 bits: a GPU's is off by up to `1e-7 * x` of itself, and 0 below `2^-126`.
    pub fn rough_exp(&self, x: Val) -> Val {
        match self.has_gpu_functions(x) {
            true => self.gpu_function(GpuFunction::Exp2Flushed, &[self.mul(x, LOG2_E)]),
            false => self.exp(x),
        }
    }

    /// `exp(x)` as `m * 2^n`. Gives `m`, `n`, and a float whose low bits are `n` plus twice the exponent's bias.
    fn exp_parts(&self, x: Val) -> (Val, Val, Val) {
        let rounder = ROUNDER_F32 + 2.0 * 127.0;
        let rounded = self.mul_add(x, LOG2_E, rounder);
        let n = self.sub(rounded, rounder);
        let r = self.mul_add(n, LN_2_HEAD - LN_2, self.mul_add(n, -LN_2_HEAD, x));
        (self.mul_add(self.mul_add(self.polynomial(r, &EXP), r, 1.0), r, 1.0), n, rounded)
    }

    pub fn log(&self, x: Val) -> Val {
        if x.element() == ElementType::F64 {
            return self.log_f64(x);
        }
        let (mantissa, exponent) = self.split_exponent(x);
        let r = self.sub(mantissa, 1.0);
        let curve = self.mul(self.mul_add(self.polynomial(r, &LOG), r, -0.5), self.mul(r, r));
        let small = self.add(self.mul_add(exponent, LN_2 - LN_2_HEAD, curve), r);
        self.log_at_edges(x, self.mul_add(exponent, LN_2_HEAD, small))
    }

    pub fn tanh(&self, x: Val) -> Val {
        if x.element() == ElementType::F64 { self.tanh_f64(x) } else { self.saturating(x, &TANH) }
    }

    pub fn erf(&self, x: Val) -> Val {
        if x.element() == ElementType::F64 { self.erf_f64(x) } else { self.saturating(x, &ERF) }
    }

    pub fn sin(&self, x: Val) -> Val {
        if x.element() == ElementType::F64 { self.sine_wave_f64(x, 0.0, "sin") } else { self.sine_wave(x, 0.0, "sinf") }
    }

    pub fn cos(&self, x: Val) -> Val {
        if x.element() == ElementType::F64 { self.sine_wave_f64(x, 0.5, "cos") } else { self.sine_wave(x, 0.5, "cosf") }
    }

    /// The angle is measured from the nearest multiple of an eighth of a turn.
    pub fn atan(&self, x: Val) -> Val {
        let size = self.abs(x);
        let (is_middle, is_steep) = (self.less(SQRT_2 - 1.0, size), self.less(SQRT_2 + 1.0, size));
        let choose = |flat, middle, steep| self.select(is_steep, steep, self.select(is_middle, middle, flat));
        let number = |value| self.float(value, x.element());
        let rise = choose(size, self.sub(size, 1.0), number(-1.0));
        let r = self.div(rise, choose(number(1.0), self.add(size, 1.0), size));
        let (square, series) = (self.mul(r, r), if x.element() == ElementType::F64 { &ATAN_F64[..] } else { &ATAN });
        let angle = self.mul_add(self.mul(self.polynomial(square, series), square), r, r);
        self.with_sign_of(self.mul_add(choose(number(0.0), number(1.0), number(2.0)), FRAC_PI_4, angle), x)
    }

    /// `x / divisor` in `f32`, within two units in the last place. Both are scaled so that the inverse is a normal number.
    pub fn div_by_inverse(&self, x: Val, divisor: Val) -> Val {
        let (size, [far, near]) = (self.abs(divisor), [64, -64].map(|power| 2f64.powi(power)));
        let scale = self.select(
            self.less(size, near),
            far,
            self.select(self.less(far, size), near, self.float(1.0, x.element())),
        );
        self.mul(self.mul(x, scale), self.quotient(1.0, self.mul(divisor, scale)))
    }

    /// Within two units in the last place, if the divisor and its inverse are not subnormal.
    fn quotient(&self, x: impl Operand, divisor: Val) -> Val {
        match self.has_gpu_functions(divisor) {
            true => self.mul(x, self.gpu_function(GpuFunction::Reciprocal, &[divisor])),
            false => self.div(x, divisor),
        }
    }

    /// C's `pow`. Integers wrap, and a negative power of one rounds towards zero.
    pub fn pow(&self, base: impl Operand, exponent: impl Operand) -> Val {
        let (x, y) = self.pair(base, exponent);
        match self.as_float(y).or(self.as_integer(y).map(|y| y as f64)) {
            Some(1.0) => x,
            Some(2.0) => self.mul(x, x),
            Some(3.0) => self.mul(self.mul(x, x), x),
            _ if !x.element().is_float() => self.integer_power(x, y),
            Some(-1.0) => self.div(1.0, x),
            Some(0.5) => self.select(self.equal(x, f64::NEG_INFINITY), f64::INFINITY, self.abs(self.sqrt(x))),
            _ if x.element() == ElementType::F64 => self.call("pow", &[x, y]),
            _ => self.float_power(x, y),
        }
    }

    /// Calls a function of the C maths library once a lane. Its operands and result are of one type.
    pub(super) fn call(&self, function: &'static str, operands: &[Val]) -> Val {
        if self.capabilities.is_gpu && operands[0].element() == ElementType::F32 {
            let wide: Vec<Val> = operands.iter().map(|&operand| self.cast(operand, ElementType::F64)).collect();
            return self.cast(self.call(function.trim_end_matches('f'), &wide), ElementType::F32);
        }
        let lanes = operands.iter().map(|operand| operand.lanes()).max().unwrap_or(1);
        let call = |lane| {
            let scalars: Vec<Val> = operands.iter().map(|&operand| self.extract(operand, lane)).collect();
            self.pure(Opcode::Call(function), &scalars, Ty::new(operands[0].element(), 1))
        };
        self.vector(&(0..lanes).map(call).collect::<Vec<_>>())
    }

    fn polynomial(&self, x: Val, coefficients: &[f64]) -> Val {
        let (&highest, rest) = coefficients.split_last().expect("a polynomial has a coefficient");
        rest.iter().rfold(self.float(highest, x.element()), |sum, &coefficient| self.mul_add(sum, x, coefficient))
    }

    fn saturating(&self, x: Val, function: &Saturating) -> Val {
        let (size, square) = (self.abs(x), self.mul(x, x));
        let numerator = self.mul(size, self.polynomial(square, function.numerator));
        let ratio = self.min(self.quotient(numerator, self.polynomial(square, function.denominator)), 1.0);
        self.with_sign_of(self.select(self.less(function.limit, size), 1.0, ratio), x)
    }

    /// Negates the lanes of `x` in which the top bit of `bits` is set.
    fn flip_sign(&self, x: Val, bits: Val) -> Val {
        let top = if bits.element() == ElementType::I64 { i64::MIN } else { i32::MIN.into() };
        self.bitcast(self.xor(self.bitcast(x, bits.element()), self.and(bits, top)), x.element())
    }

    fn with_sign_of(&self, size: Val, x: Val) -> Val {
        let bits = if x.element() == ElementType::F64 { ElementType::I64 } else { ElementType::I32 };
        self.flip_sign(size, self.bitcast(x, bits))
    }

    /// A positive `x` as `mantissa * 2^exponent`, with the mantissa between `sqrt(1/2)` and `sqrt(2)`.
    fn split_exponent(&self, x: Val) -> (Val, Val) {
        let is_subnormal = self.less(x, f64::from(f32::MIN_POSITIVE));
        let bits = self.bitcast(self.select(is_subnormal, self.mul(x, 2f64.powi(23)), x), ElementType::I32);
        let exponent = self.shift_right(self.sub(bits, (FRAC_1_SQRT_2 as f32).to_bits() as i32), 23);
        let mantissa = self.bitcast(self.sub(bits, self.shift_left(exponent, 23)), ElementType::F32);
        let exponent = self.cast(exponent, ElementType::F32);
        (mantissa, self.select(is_subnormal, self.sub(exponent, 23.0), exponent))
    }

    /// Corrects a logarithm that is right only for positive, finite `x`.
    fn log_at_edges(&self, x: Val, log: Val) -> Val {
        let log = self.select(self.less(x, f64::INFINITY), log, x);
        self.select(self.equal(x, 0.0), f64::NEG_INFINITY, self.select(self.less(x, 0.0), f64::NAN, log))
    }

    /// `sin(x + phase * pi)`, reduced in `f64`. Arguments too large even for that go to the C library.
    fn sine_wave(&self, x: Val, phase: f64, library: &'static str) -> Val {
        let exact = || vec![self.call(library, &[x])];
        let reduced = || {
            let wide = self.cast(x, ElementType::F64);
            let rounded = self.add(self.mul_add(wide, FRAC_1_PI, phase), ROUNDER_F64);
            let turns = self.sub(self.sub(rounded, ROUNDER_F64), phase);
            let r = self.mul_add(turns, PI_HEAD - PI - PI_ERROR, self.mul_add(turns, -PI_HEAD, wide));
            let series: Vec<f64> = (0..7).map(|n| (-1f64).powi(n) / factorial(2 * n + 1)).collect();
            let sine = self.cast(self.mul(r, self.polynomial(self.mul(r, r), &series)), ElementType::F32);
            vec![self.flip_sign(
                sine,
                self.shift_left(self.cast(self.bitcast(rounded, ElementType::I64), ElementType::I32), 31),
            )]
        };
        self.if_else(self.any(self.less(1e6, self.abs(x))), exact, reduced)[0]
    }

    fn float_power(&self, x: Val, y: Val) -> Val {
        let size = self.abs(x);
        let (mantissa, exponent) = self.split_exponent(size);
        let [mantissa, exponent] = [mantissa, exponent].map(|part| self.cast(part, ElementType::F64));
        let s = self.div(self.sub(mantissa, 1.0), self.add(mantissa, 1.0));
        let atanh: Vec<f64> = (0..7).map(|n| 2.0 * LOG2_E / f64::from(2 * n + 1)).collect();
        let log2 = self.mul_add(s, self.polynomial(self.mul(s, s), &atanh), exponent);
        let log2 = self.log_at_edges(self.cast(size, ElementType::F64), log2);

        let power = self.max(self.min(self.mul(log2, self.cast(y, ElementType::F64)), 200.0), -200.0);
        let rounder = ROUNDER_F64 + 1023.0;
        let rounded = self.add(power, rounder);
        let exp2: Vec<f64> = (0..9).map(|n| LN_2.powi(n) / factorial(n)).collect();
        let fraction = self.polynomial(self.sub(power, self.sub(rounded, rounder)), &exp2);
        let scale = self.bitcast(self.shift_left(self.bitcast(rounded, ElementType::I64), 52), ElementType::F64);
        self.power_at_edges(x, y, self.cast(self.mul(fraction, scale), ElementType::F32))
    }

    /// Corrects `exp(y * log(|x|))` where C's `pow` is something else.
    fn power_at_edges(&self, x: Val, y: Val, power: Val) -> Val {
        let size = self.abs(x);
        let bits = if x.element() == ElementType::F64 { ElementType::I64 } else { ElementType::I32 };
        let is_one = self.or(self.equal(y, 0.0), self.equal(x, 1.0));
        let is_one = self.or(is_one, self.and(self.equal(size, 1.0), self.equal(y, y)));
        let unsigned = self.select(is_one, 1.0, power);

        let is_whole = |value| self.equal(self.floor(value), value);
        let is_odd = self.and(is_whole(y), self.not(is_whole(self.mul(y, 0.5))));
        let signed = self.flip_sign(unsigned, self.select(is_odd, self.bitcast(x, bits), 0));
        let is_negative = self.and(self.less(x, 0.0), self.less(f64::NEG_INFINITY, x));
        self.select(self.and(is_negative, self.not(is_whole(y))), f64::NAN, signed)
    }

    fn integer_power(&self, x: Val, y: Val) -> Val {
        let one = self.splat(self.integer(1, x.element()), x.lanes());
        let turn = |_, carried: &[Val]| {
            let (product, square, bits) = (carried[0], carried[1], carried[2]);
            let product = self.select(self.equal(self.and(bits, 1), 0), product, self.mul(product, square));
            vec![product, self.mul(square, square), self.shift_right_unsigned(bits, 1)]
        };
        let product = self.fold(0, 8 * x.element().bytes(), 1, &[one, x, y], turn)[0];
        self.select(self.and(self.less(y, 0), self.not_equal(self.abs(x), 1)), 0, product)
    }
}

fn factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product()
}
