//! Costs as people read them.

use std::fmt;

use irc_dialects::internal::*;
use irc_dialects::shape::{Dim, Typical};
use irc_passes::sharding::cost::time_in_words;

use super::trace::Trace;

/// A longer formula says less than its example does.
const LONGEST_FORMULA: usize = 72;

#[derive(serde::Serialize)]
pub struct Amount {
    /// At the typical sizes, if the figure depends on any.
    rounded: String,
    formula: Option<String>,
}

impl Amount {
    pub fn bytes(figure: Dim, typical: &Typical) -> Self {
        Self::new(figure, 1024.0, &["bytes", "KiB", "MiB", "GiB", "TiB"], typical)
    }

    fn new(figure: Dim, base: f64, units: &[&str], typical: &Typical) -> Self {
        let value = typical.size(figure) as f64;
        let power = (value.max(1.0).log(base) as usize).min(units.len() - 1);
        let rounded = format!("{:.*} {}", power.min(1), value / base.powi(power as i32), units[power]);
        let mut symbols = figure.symbols();
        if symbols.is_empty() {
            return Self { rounded, formula: None };
        }
        symbols.sort_unstable_by_key(|symbol| symbol.as_str());
        let sizes: Vec<String> =
            symbols.iter().map(|&symbol| format!("{symbol} = {}", typical.symbol(symbol))).collect();
        let formula = Some(format!("{figure} {}", units[0])).filter(|formula| formula.len() <= LONGEST_FORMULA);
        Self { rounded: format!("{rounded} at {}", sizes.join(", ")), formula }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.rounded)?;
        self.formula.iter().try_for_each(|formula| write!(f, ", from {formula}"))
    }
}

/// What one rank launches, receives, computes and holds.
pub fn totals(Trace { stats, typical, timeline, .. }: &Trace) -> Vec<(&'static str, Amount)> {
    let plain = |rounded| Amount { rounded, formula: None };
    let time = timeline.as_ref().map(|timeline| ("time", plain(time_in_words(timeline.step_seconds()))));
    let units = ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP"];
    let others = [
        ("kernels", plain(stats.kernels.to_string())),
        ("bytes received", Amount::bytes(stats.comm_bytes, typical)),
        ("matmul work", Amount::new(stats.matmul_flops, 1000.0, &units, typical)),
        ("peak memory", Amount::bytes(stats.peak_bytes, typical)),
    ];
    time.into_iter().chain(others).collect()
}
