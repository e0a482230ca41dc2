//! Files of weights: laid out for mapping, and mapped into memory so that they are not copied.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use irc_dialects::internal::*;
use irc_dialects::interp::{Storage, Tensor};
use irc_dialects::ir::{ElementType, Weight};
use irc_dialects::{Result, ensure, error};
use memmap2::{Mmap, UncheckedAdvice};

/// Each weight starts at a multiple of this.
pub const WEIGHT_ALIGNMENT: usize = 64;

pub struct MappedFile(Mmap);

impl MappedFile {
    pub fn open(path: &Path) -> Result<Arc<Self>> {
        // Opening a pipe would wait for a writer.
        ensure!(!path.exists() || path.is_file(), Io, "cannot read {}: it is not a regular file", path.display());
        // SAFETY: the map is read-only. The manual asks that a file stay unchanged while a program uses it.
        let map = File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
        Ok(Arc::new(Self(map.map_err(|cause| error!(Io, "cannot read {}: {cause}", path.display()))?)))
    }
}

impl Storage for MappedFile {
    fn bytes(&self) -> &[u8] {
        &self.0
    }

    fn release(&self, range: Range<usize>) {
        // SAFETY: the pages are clean and backed by the file, so a later read brings back the same bytes.
        let _ = unsafe { self.0.unchecked_advise_range(UncheckedAdvice::DontNeed, range.start, range.len()) };
    }
}

/// Gives each weight its offset in a file of this name, and returns their data in that order.
pub fn place_weights<'a>(weights: impl IntoIterator<Item = &'a mut Weight>, file: &str) -> Result<Vec<Tensor>> {
    let (file, mut offset) = (Arc::<str>::from(file), 0);
    let place = |weight: &mut Weight| {
        let data = weight.data.clone().ok_or_else(|| error!(Internal, "a weight has no data"))?;
        weight.file = Some((file.clone(), offset as u64));
        offset += data.bytes().len().next_multiple_of(WEIGHT_ALIGNMENT);
        Ok(data)
    };
    weights.into_iter().map(place).collect()
}

/// Writes the parts at the offsets that [`place_weights`] gives.
pub fn write_padded<'a>(file: &mut impl Write, mut parts: impl Iterator<Item = &'a [u8]>) -> io::Result<()> {
    parts.try_for_each(|part| {
        file.write_all(part)?;
        file.write_all(&[0; WEIGHT_ALIGNMENT][..part.len().next_multiple_of(WEIGHT_ALIGNMENT) - part.len()])
    })
}

/// The array at an offset of a file. Kernels take a bool to be 0 or 1, so no other is let in.
pub fn stored_tensor(element: ElementType, shape: &[usize], file: Arc<dyn Storage>, offset: usize) -> Result<Tensor> {
    let data = Tensor::from_storage(element, shape, file, offset)?;
    let is_sound = element != ElementType::Bool || data.bytes().iter().all(|&byte| byte <= 1);
    ensure!(is_sound, Syntax, "a bool is stored as neither 0 nor 1");
    Ok(data)
}
