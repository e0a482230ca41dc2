//! The elementary functions of `f64`. The coefficients are Taylor's, or Chebyshev fits, lowest power first.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

use irc_dialects::ir::ElementType::{F64, I32, I64};

use super::{PI_ERROR, PI_HEAD, ROUNDER_F64, factorial};
use crate::lower::kernel::{KernelBuilder, Val};

/// `erf(x) / x - 1` in `x^2`, up to 1.
const ERF: [f64; 12] = [
    0.12837916709551256,
    -0.37612638903183543,
    0.11283791670945006,
    -0.02686617064323777,
    0.0052239776071164225,
    -0.0008548325975389692,
    0.00012055294904839707,
    -1.492473690741966e-05,
    1.6447424703317362e-06,
    -1.6208483801871705e-07,
    1.3720064546777686e-08,
    -7.795898827002142e-10,
];
/// `erfc(x) exp(x^2)` in `(x - 2) / (x + 2)`, from 1 to 6.
const SCALED_ERFC: [f64; 15] = [
    0.25539567631050575,
    -0.4271858474139579,
    0.24165819424246987,
    -0.07897858101585253,
    0.00373289240349224,
    0.006997461747753573,
    -0.0008471431980760424,
    -0.0009819773208131022,
    4.3554202452705896e-05,
    0.00017436697232946864,
    2.754312818566672e-05,
    -2.7647305443610053e-05,
    -1.4067532694582058e-05,
    1.820143195975009e-06,
    3.917059299925389e-06,
];

/// Leading bits of `ln 2`, few enough that multiples of them are exact, and the rest.
pub(super) const LN_2_HEAD: f64 = f64::from_bits(LN_2.to_bits() >> 21 << 21);
pub(super) const LN_2_TAIL: f64 = LN_2 - LN_2_HEAD + 2.3190468138462996e-17;
pub(super) const MANTISSA_BITS: i32 = 52;
const EXPONENT_BIAS: f64 = 1023.0;

impl KernelBuilder {
    /// `exp(x)` as `2^n * (1 + m)`. Gives `n + offset` in the low bits of an integer, and `m`.
    fn exp_parts_f64(&self, x: Val, offset: f64) -> (Val, Val) {
        let rounded = self.mul_add(x, LOG2_E, ROUNDER_F64 + offset);
        let n = self.sub(rounded, ROUNDER_F64 + offset);
        let r = self.mul_add(n, -LN_2_TAIL, self.mul_add(n, -LN_2_HEAD, x));
        let series: Vec<f64> = (2..14).map(|power| 1.0 / factorial(power)).collect();
        (self.bitcast(rounded, I64), self.mul_add(self.polynomial(r, &series), self.mul(r, r), r))
    }

    pub(super) fn exp_f64(&self, x: Val) -> Val {
        let vanishes = self.less(x, -745.2);
        let (exponents, m) = self.exp_parts_f64(self.select(vanishes, 0.0, self.min(x, 710.0)), 2.0 * EXPONENT_BIAS);
        // 2^n comes in two halves, so that the product can be subnormal or infinite.
        let first = self.shift_left(self.shift_right_unsigned(exponents, 1), MANTISSA_BITS);
        let second = self.sub(self.shift_left(exponents, MANTISSA_BITS), first);
        let scaled = self.mul(self.mul(self.add(m, 1.0), self.bitcast(first, F64)), self.bitcast(second, F64));
        self.select(vanishes, 0.0, scaled)
    }

    /// A positive `x` as `(1 + r) * 2^exponent`, with `1 + r` between `sqrt(1/2)` and `sqrt(2)`.
    pub(super) fn split_exponent_f64(&self, x: Val) -> (Val, Val) {
        let is_subnormal = self.less(x, f64::MIN_POSITIVE);
        let bits = self.bitcast(self.select(is_subnormal, self.mul(x, 2f64.powi(MANTISSA_BITS)), x), I64);
        let exponent = self.shift_right(self.sub(bits, FRAC_1_SQRT_2.to_bits() as i64), MANTISSA_BITS);
        let r = self.sub(self.bitcast(self.sub(bits, self.shift_left(exponent, MANTISSA_BITS)), F64), 1.0);
        let exponent = self.cast(self.cast(exponent, I32), F64);
        (r, self.select(is_subnormal, self.sub(exponent, f64::from(MANTISSA_BITS)), exponent))
    }

    pub(super) fn log_f64(&self, x: Val) -> Val {
        let (r, exponent) = self.split_exponent_f64(x);
        // log(1 + r) = 2 atanh(s) = r - s (r - rest), in which only the small part is rounded.
        let s = self.div(r, self.add(r, 2.0));
        let (square, series) = (self.mul(s, s), [3, 5, 7, 9, 11, 13, 15, 17, 19, 21].map(|odd| 2.0 / f64::from(odd)));
        let rest = self.mul(square, self.polynomial(square, &series));
        let small = self.add(self.mul_add(s, self.sub(rest, r), self.mul(exponent, LN_2_TAIL)), r);
        self.log_at_edges(x, self.mul_add(exponent, LN_2_HEAD, small))
    }

    pub(super) fn tanh_f64(&self, x: Val) -> Val {
        let (exponent, m) = self.exp_parts_f64(self.mul(self.min(self.abs(x), 20.0), 2.0), EXPONENT_BIAS);
        let power = self.bitcast(self.shift_left(exponent, MANTISSA_BITS), F64);
        let exp_minus_one = self.mul_add(power, m, self.sub(power, 1.0));
        self.with_sign_of(self.div(exp_minus_one, self.add(exp_minus_one, 2.0)), x)
    }

    pub(super) fn erf_f64(&self, x: Val) -> Val {
        let size = self.min(self.abs(x), 6.0);
        let square = self.mul(size, size);
        let near = self.mul_add(self.polynomial(square, &ERF), size, size);
        let scaled = self.polynomial(self.div(self.sub(size, 2.0), self.add(size, 2.0)), &SCALED_ERFC);
        let far = self.sub(1.0, self.mul(self.exp_f64(self.neg(square)), scaled));
        self.with_sign_of(self.select(self.less(size, 1.0), near, far), x)
    }

    /// The sine of an angle up to `pi / 2`.
    pub(super) fn near_sine(&self, r: Val) -> Val {
        let series: Vec<f64> = (0..11).map(|n| (-1f64).powi(n) / factorial(2 * n + 1)).collect();
        self.mul(r, self.polynomial(self.mul(r, r), &series))
    }

    /// `sin(x + phase * pi)`. Where reducing the argument would lose digits, the C library is called.
    pub(super) fn sine_wave_f64(&self, x: Val, phase: f64, library: &'static str) -> Val {
        let rounded = self.add(self.mul_add(x, FRAC_1_PI, phase), ROUNDER_F64);
        let turns = self.sub(self.sub(rounded, ROUNDER_F64), phase);
        let r = [PI_HEAD, PI - PI_HEAD, PI_ERROR].iter().fold(x, |r, part| self.mul_add(turns, -part, r));
        let reduced = || vec![self.flip_sign(self.near_sine(r), self.shift_left(self.bitcast(rounded, I64), 63))];
        let is_hard = self.or(self.less(1e6, self.abs(x)), self.less(self.abs(r), self.mul(self.abs(x), 1e-12)));
        self.if_else(self.any(is_hard), || vec![self.call(library, &[x])], reduced)[0]
    }
}
