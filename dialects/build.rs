//! Hashes a crate's source, so that an artefact can tell whether its cached code comes from this very compiler.
//!
//! `dialects`, `passes` and `runtime` share this script by a link. Each reads only its own folder, since that is all
//! that a packaged crate has. Cargo runs the script again whenever a file of the crate changes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

fn main() -> io::Result<()> {
    let mut sources = Vec::new();
    find_sources(Path::new("."), &mut sources)?;
    sources.sort();
    let mut hasher = DefaultHasher::new();
    for path in sources {
        (fs::read(&path)?, path).hash(&mut hasher);
    }
    println!("cargo::rustc-env=SOURCE_HASH={:016x}", hasher.finish());
    Ok(())
}

fn find_sources(folder: &Path, sources: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() && path != Path::new("./target") {
            find_sources(&path, sources)?;
        } else if path.is_file() && path.extension().is_some_and(|extension| extension == "rs") {
            sources.push(path);
        }
    }
    Ok(())
}
