//! Amounts as people write them: a number in the base unit, or a text such as `80 GB`.

use irc_dialects::{Result, ensure, error};

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Bytes,
    BytesPerSecond,
    Flops,
    Seconds,
}

const DECIMAL: [(&str, f64); 7] = [("", 1.0), ("k", 1e3), ("K", 1e3), ("M", 1e6), ("G", 1e9), ("T", 1e12), ("P", 1e15)];
const BINARY: [(&str, f64); 4] =
    [("Ki", 1024.0), ("Mi", (1u64 << 20) as f64), ("Gi", (1u64 << 30) as f64), ("Ti", (1u64 << 40) as f64)];
const FRACTIONS: [(&str, f64); 6] = [("", 1.0), ("m", 1e-3), ("u", 1e-6), ("µ", 1e-6), ("μ", 1e-6), ("n", 1e-9)];

impl Unit {
    /// How each way to write the unit ends, with its worth.
    fn endings(self) -> &'static [(&'static str, f64)] {
        match self {
            Self::Bytes => &[("B", 1.0)],
            Self::BytesPerSecond => &[("B/s", 1.0), ("Bps", 1.0), ("b/s", 0.125), ("bit/s", 0.125), ("bps", 0.125)],
            Self::Flops => &[
                ("FLOP/s", 1.0),
                ("FLOPS", 1.0),
                ("FLOPs", 1.0),
                ("Flop/s", 1.0),
                ("Flops", 1.0),
                ("flop/s", 1.0),
                ("flops", 1.0),
            ],
            Self::Seconds => &[("s", 1.0), ("sec", 1.0)],
        }
    }

    fn prefixes(self) -> Vec<(&'static str, f64)> {
        match self {
            Self::Bytes | Self::BytesPerSecond => [&DECIMAL[..], &BINARY].concat(),
            Self::Flops => DECIMAL.into(),
            Self::Seconds => FRACTIONS.into(),
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::Bytes => "a size is in bytes, or has a unit such as GB or GiB",
            Self::BytesPerSecond => "a bandwidth is in bytes a second, or has a unit such as GB/s or Gb/s",
            Self::Flops => "a rate is in operations a second, or has a unit such as TFLOP/s",
            Self::Seconds => "a time is in seconds, or has a unit such as ms or us",
        }
    }

    fn worth(self, written: &str) -> Option<f64> {
        self.endings().iter().find_map(|&(ending, worth)| {
            let prefix = written.strip_suffix(ending)?;
            self.prefixes().into_iter().find(|&(known, _)| known == prefix).map(|(_, scale)| scale * worth)
        })
    }

    pub fn parse(self, text: &str) -> Result<f64> {
        let text = text.trim();
        let (number, unit) = text.split_at(text.rfind(|sign: char| sign.is_ascii_digit()).map_or(0, |last| last + 1));
        let advice = self.advice();
        let number: f64 =
            number.replace('_', "").parse().map_err(|_| error!(Syntax, "`{text}` is no amount; {advice}"))?;
        match unit.trim() {
            "" => Ok(number),
            unit => Ok(number * self.worth(unit).ok_or_else(|| error!(Syntax, "bad unit `{unit}`; {advice}"))?),
        }
    }
}

/// Reads a size such as `300000000`, `3e8` or `50GiB`.
pub fn parse_bytes(text: &str) -> Result<u64> {
    let bytes = Unit::Bytes.parse(text)?;
    ensure!((1.0..9e18).contains(&bytes), Invalid, "a size must be from 1 byte to 9e18, not `{text}`");
    Ok(bytes as u64)
}
