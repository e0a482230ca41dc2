//! Costs as people read them.

use std::fmt;

use irc_dialects::dist::{NOMINAL_SIZE, nominal};
use irc_dialects::shape::Dim;

use super::Stats;

/// A longer formula says less than its example does.
const LONGEST_FORMULA: usize = 72;

#[derive(serde::Serialize)]
pub struct Amount {
    /// At the nominal sizes, if the figure depends on any.
    rounded: String,
    formula: Option<String>,
}

impl Amount {
    pub fn bytes(figure: Dim) -> Self {
        Self::new(figure, 1024.0, &["bytes", "KiB", "MiB", "GiB", "TiB"])
    }

    fn new(figure: Dim, base: f64, units: &[&str]) -> Self {
        let value = nominal(figure) as f64;
        let power = (value.max(1.0).log(base) as usize).min(units.len() - 1);
        let rounded = format!("{:.*} {}", power.min(1), value / base.powi(power as i32), units[power]);
        let mut symbols: Vec<&str> = figure.symbols().iter().map(|symbol| symbol.as_str()).collect();
        if symbols.is_empty() {
            return Self { rounded, formula: None };
        }
        symbols.sort_unstable();
        let formula = Some(format!("{figure} {}", units[0])).filter(|formula| formula.len() <= LONGEST_FORMULA);
        Self { rounded: format!("{rounded} at {} = {NOMINAL_SIZE}", symbols.join(" = ")), formula }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.rounded)?;
        self.formula.iter().try_for_each(|formula| write!(f, ", from {formula}"))
    }
}

/// What one rank launches, receives, computes and holds.
pub fn totals(stats: &Stats) -> [(&'static str, Amount); 4] {
    [
        ("kernels", Amount { rounded: stats.kernels.to_string(), formula: None }),
        ("bytes received", Amount::bytes(stats.comm_bytes)),
        ("matmul work", Amount::new(stats.matmul_flops, 1000.0, &["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"])),
        ("peak memory", Amount::bytes(stats.peak_bytes)),
    ]
}
