//! Files mapped into memory, so that weights are not copied.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use irc_dialects::interp::Storage;
use irc_dialects::{Result, error};
use memmap2::{Mmap, UncheckedAdvice};

pub struct MappedFile(Mmap);

impl MappedFile {
    pub fn open(path: &Path) -> Result<Arc<Self>> {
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
