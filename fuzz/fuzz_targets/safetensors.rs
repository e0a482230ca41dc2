//! Any safetensors file is refused, or else gives arrays whose elements can all be read.
//!
//! The input is the file after its first 8 bytes. The header's length is worked out, so that a change to it holds.

#![no_main]

use irc::Arrays;
use irc_fuzz::{accepted, saved};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut values = serde_json::Deserializer::from_slice(data).into_iter::<serde_json::Value>();
    let file = match values.next() {
        Some(Ok(_)) => {
            let padding = data[values.byte_offset()..].iter().take_while(|&&byte| byte == b' ').count();
            [&((values.byte_offset() + padding) as u64).to_le_bytes(), data].concat()
        }
        _ => data.to_vec(),
    };
    if let Some(arrays) = accepted(Arrays::read_safetensors(saved("arrays.safetensors", &file))) {
        arrays.iter().for_each(|(_, array)| assert_eq!(array.to_f64().len(), array.count()));
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    irc_fuzz::mutate_words(data, size, max_size, seed)
});
