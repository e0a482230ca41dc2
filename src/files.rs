//! Reads text files, and writes files whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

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

/// Lets `fill` write a temporary file, which takes the place of `path` only if all went well.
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
        let temporary =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder_of(&target));
        let temporary = temporary.map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
            kind => kind.into(),
        })?;
        if let Ok(old) = fs::metadata(&target) {
            temporary.as_file().set_permissions(old.permissions())?;
        }
        fill(temporary.as_file())?;
        temporary.persist(target).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|cause| error!(Io, "cannot write {}: {cause}", path.display()))
}
