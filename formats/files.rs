//! Reads text files, and writes files whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use irc_dialects::{Result, error};

pub fn read_text(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(|cause| error!(Io, "cannot read {}: {cause}", path.display()))
}

/// The folder that holds `path`, which may be a bare file name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether `path` is a device, a pipe or an open descriptor, which is written to and never replaced.
pub fn is_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|name| path.starts_with(name))
        || fs::metadata(path).is_ok_and(|found| !found.is_file())
}

/// Whether both paths lead to one regular file.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity =
        |path| fs::metadata(path).ok().filter(|found| found.is_file()).map(|found| (found.dev(), found.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

/// Lets `fill` write a temporary file, which takes the place of `path` only if all went well. Until then it has no
/// name, so a process that is killed leaves nothing behind.
pub fn write_whole(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<()> {
    let fill = |file: &File| {
        let mut writer = BufWriter::new(file);
        fill(&mut writer).and_then(|()| writer.flush())
    };
    let write = || {
        if is_stream(path) {
            return fill(&File::options().append(true).open(path)?);
        }
        let target: PathBuf = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let temporary = AtomicWriteFile::open(target).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
            _ => cause,
        })?;
        fill(temporary.as_file())?;
        temporary.commit()
    };
    write().map_err(|cause| error!(Io, "cannot write {}: {cause}", path.display()))
}
