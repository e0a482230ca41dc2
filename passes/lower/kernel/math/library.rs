//! The functions that kernels take from the C library, for a target that has none. All are of `f64`.

use std::f64::consts::PI;

use irc_dialects::ir::ElementType::{F64, I64, U64};
use irc_dialects::shape::Dim;

use super::double::{LN_2_HEAD, LN_2_TAIL, MANTISSA_BITS};
use crate::lower::kernel::builder::Placement;
use crate::lower::kernel::{Capabilities, Kernel, KernelBuilder, Opcode, Ty, Val};

/// The bits of `1 / pi` after the point, as far as the largest `f64` needs them.
const INVERSE_PI: [u32; 37] = [
    0x517cc1b7, 0x27220a94, 0xfe13abe8, 0xfa9a6ee0, 0x6db14acc, 0x9e21c820, 0xff28b1d5, 0xef5de2b0, 0xdb92371d,
    0x2126e970, 0x03249775, 0x04e8c90e, 0x7f0ef58e, 0x5894d39f, 0x74411afa, 0x975da242, 0x74ce3813, 0x5a2fbf20,
    0x9cc8eb1c, 0xc1a99cfa, 0x4e422fc5, 0xdefc941d, 0x8ffc4bff, 0xef02cc07, 0xf79788c5, 0xad05368f, 0xb69b3f67,
    0x93e584db, 0xa7a31fb3, 0x4f2ff516, 0xba93dd63, 0xf5f2f8bd, 0x9e839cfb, 0xc5294975, 0x35fdafd8, 0x8fc6ae84,
    0x2b019823,
];
const LOW_WORD: i64 = u32::MAX as i64;
/// What the exponent field exceeds the power of two of a mantissa's last bit by.
const LAST_BIT_BIAS: i64 = 1075;

/// The definition of a function that an [`Opcode::Call`] names.
pub fn library_function(name: &str, capabilities: Capabilities) -> Kernel {
    let k = KernelBuilder::new(capabilities);
    let ty = Ty::new(F64, 1);
    let argument = |number| k.emit(Opcode::Parameter(number), &[], ty, Placement::Entry);
    let (result, arguments) = match name {
        "sin" => (k.any_sine(argument(0)), 1),
        "cos" => (k.far_sine_wave(argument(0), true), 1),
        "pow" => (k.power_f64(argument(0), argument(1)), 2),
        "fmod" => (k.exact_remainder(argument(0), argument(1)), 2),
        _ => unreachable!("no kernel calls `{name}`"),
    };
    Kernel { parameters: vec![ty; arguments], ..k.finish_with(vec![result], Dim::ZERO, Dim::ZERO).kernel }
}

impl KernelBuilder {
    /// The size of `x` as an integer mantissa and an exponent field, which is 1 for a subnormal number.
    fn integer_parts(&self, x: Val) -> (Val, Val) {
        let bits = self.bitcast(self.abs(x), I64);
        let field = self.max(self.shift_right(bits, MANTISSA_BITS), 1);
        (self.sub(bits, self.shift_left(self.sub(field, 1), MANTISSA_BITS)), field)
    }

    fn any_sine(&self, x: Val) -> Val {
        let size = self.abs(x);
        self.with_sign_of(self.select(self.less(size, 1.0), self.near_sine(size), self.far_sine_wave(x, false)), x)
    }

    /// The sine or the cosine of `|x|`. Payne and Hanek's reduction: `|x| / pi` modulo 2 in fixed point, from the
    /// 192 bits of `1 / pi` that matter at this exponent.
    fn far_sine_wave(&self, x: Val, is_cosine: bool) -> Val {
        let (mantissa, field) = self.integer_parts(x);
        let last_bit = self.add(field, 191 - LAST_BIT_BIAS);
        let (last_word, shift) = (self.shift_right(last_bit, 5), self.sub(32, self.and(last_bit, 31)));
        let word = |back: usize| {
            let pick =
                |rest, (at, &bits): (usize, &u32)| self.select(self.equal(last_word, at + back), bits as i64, rest);
            INVERSE_PI.iter().enumerate().fold(self.index(0), pick)
        };
        let words: Vec<Val> = (0..7).map(word).collect();
        let (low, high) = (self.and(mantissa, LOW_WORD), self.shift_right(mantissa, 32));
        let (mut limbs, mut carry) = (Vec::new(), self.index(0));
        for pair in words.windows(2) {
            let both = self.or(self.shift_left(pair[1], 32), pair[0]);
            let window = self.and(self.shift_right_unsigned(both, shift), LOW_WORD);
            let product = self.mul(low, window);
            let sum = self.add(self.and(product, LOW_WORD), carry);
            limbs.push(self.and(sum, LOW_WORD));
            let overflow = self.add(self.shift_right_unsigned(sum, 32), self.shift_right_unsigned(product, 32));
            carry = self.add(overflow, self.mul(high, window));
        }
        let [next, top] = [2, 4].map(|at| self.or(self.shift_left(limbs[at + 1], 32), limbs[at]));
        const HALF: i64 = 1 << 62;
        let top = self.add(top, if is_cosine { HALF } else { 0 });
        let coarse = self.cast(self.or(self.shift_left(top, 1), self.shift_right_unsigned(next, 63)), F64);
        let fine = self.cast(self.cast(self.shift_right_unsigned(self.shift_left(next, 1), 11), U64), F64);
        let angle = self.mul(self.mul_add(fine, 2f64.powi(-53), coarse), PI * 2f64.powi(-64));
        let sine = self.flip_sign(self.near_sine(angle), self.add(top, HALF));
        self.select(self.less(self.abs(x), f64::INFINITY), sine, f64::NAN)
    }

    /// The logarithm is carried in two parts, since its error is multiplied by `y`.
    fn power_f64(&self, x: Val, y: Val) -> Val {
        let size = self.abs(x);
        let (r, exponent) = self.split_exponent_f64(size);
        let divisor = self.add(r, 2.0);
        let s = self.div(r, divisor);
        let lost =
            self.mul_add(self.neg(s), self.sub(r, self.sub(divisor, 2.0)), self.mul_add(self.neg(s), divisor, r));
        let (s_rest, square) = (self.div(lost, divisor), self.mul(s, s));
        let series: Vec<f64> = (1..13).map(|n| 2.0 / f64::from(2 * n + 1)).collect();
        let curve = self.mul(self.mul(square, s), self.polynomial(square, &series));
        let small = self.mul_add(self.mul_add(square, 2.0, 2.0), s_rest, self.mul_add(exponent, LN_2_TAIL, curve));
        let exact_sum = |a: Val, b: Val| (self.add(a, b), self.sub(b, self.sub(self.add(a, b), a)));
        let (large, rounded_off) = exact_sum(self.mul(exponent, LN_2_HEAD), self.add(s, s));
        let (log, log_rest) = exact_sum(large, self.add(rounded_off, small));
        let log = self.log_at_edges(size, log);
        let power = self.mul(y, log);
        let power_rest = self.mul_add(y, log_rest, self.mul_add(y, log, self.neg(power)));
        let rough = self.exp_f64(power);
        let is_ordinary = self.and(self.less(0.0, rough), self.less(rough, f64::INFINITY));
        self.power_at_edges(x, y, self.select(is_ordinary, self.mul_add(rough, power_rest, rough), rough))
    }

    /// Long division of the mantissas, as many bits at a time as 64 hold.
    fn exact_remainder(&self, a: Val, b: Val) -> Val {
        const STEP: i64 = 11;
        let ((dividend, from), (divisor, to)) = (self.integer_parts(a), self.integer_parts(b));
        let distance = self.sub(from, to);
        let rest = self.fold(0, distance, STEP, &[self.rem_index(dividend, divisor)], |done, rest| {
            vec![self.rem_index(self.shift_left(rest[0], self.min(self.sub(distance, done), STEP)), divisor)]
        });
        let scale = self.bitcast(self.shift_left(to, MANTISSA_BITS), F64);
        let size = self.mul(self.mul(self.cast(rest[0], F64), 2f64.powi(-MANTISSA_BITS)), scale);
        let is_defined = self.and(self.less(self.abs(a), f64::INFINITY), self.less(0.0, self.abs(b)));
        let remainder = self.select(self.less(self.abs(a), self.abs(b)), a, self.with_sign_of(size, a));
        self.select(is_defined, remainder, f64::NAN)
    }
}
