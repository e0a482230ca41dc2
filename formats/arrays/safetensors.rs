//! `.safetensors` files: the length of a JSON header, the header, and the elements. They are mapped, not copied.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use irc_dialects::interp::Storage;
use irc_dialects::ir::ElementType;
use irc_dialects::{Result, ensure, error};
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};

use super::{NamedTensors, check_rank};
use crate::files::write_whole;
use crate::mapped::{MappedFile, stored_tensor};

const TYPES: &[(Dtype, ElementType)] = &[
    (Dtype::F64, ElementType::F64),
    (Dtype::F32, ElementType::F32),
    (Dtype::F16, ElementType::F16),
    (Dtype::BF16, ElementType::Bf16),
    (Dtype::I64, ElementType::I64),
    (Dtype::I32, ElementType::I32),
    (Dtype::I16, ElementType::I16),
    (Dtype::I8, ElementType::I8),
    (Dtype::U64, ElementType::U64),
    (Dtype::U32, ElementType::U32),
    (Dtype::U16, ElementType::U16),
    (Dtype::U8, ElementType::U8),
    (Dtype::BOOL, ElementType::Bool),
];

/// The header's key for what is not a tensor.
const RESERVED_NAME: &str = "__metadata__";

/// The texts that a header holds beside its arrays.
pub type Notes = HashMap<String, String>;

pub fn read(path: &Path) -> Result<NamedTensors> {
    read_with_notes(path).map(|(arrays, _)| arrays)
}

pub fn read_with_notes(path: &Path) -> Result<(NamedTensors, Notes)> {
    let file = MappedFile::open(path)?;
    let (header_length, header) = SafeTensors::read_metadata(file.bytes())
        .map_err(|cause| error!(Syntax, "{} is not a readable .safetensors file: {cause}", path.display()))?;
    let tensor = |info: &TensorInfo| {
        let known = TYPES.iter().find(|(dtype, _)| *dtype == info.dtype);
        let (_, element) = known.ok_or_else(|| error!(Unsupported, "irc has no element type for {}", info.dtype))?;
        check_rank(info.shape.len())?;
        stored_tensor(*element, &info.shape, file.clone(), size_of::<u64>() + header_length + info.data_offsets.0)
    };
    let mut arrays = NamedTensors::default();
    for name in header.offset_keys() {
        let info = header.info(&name).expect("the header lists it");
        let array = tensor(info).map_err(|error| error.context(format_args!("{}: `{name}`", path.display())))?;
        arrays.insert(name, array);
    }
    Ok((arrays, header.metadata().clone().unwrap_or_default()))
}

pub fn write(arrays: &NamedTensors, path: &Path) -> Result<()> {
    write_with_notes(arrays, None, path)
}

pub fn write_with_notes(arrays: &NamedTensors, notes: Option<Notes>, path: &Path) -> Result<()> {
    let is_writable = !arrays.contains_key(RESERVED_NAME);
    ensure!(is_writable, Input, "cannot write {}: no array in it can be named `{RESERVED_NAME}`", path.display());
    // The widest elements go first, so that all are aligned.
    let mut arrays: Vec<_> = arrays.iter().collect();
    arrays.sort_by_key(|(_, array)| std::cmp::Reverse(array.element().bytes()));
    write_whole(path, |file| {
        let (mut entries, mut end) = (Vec::new(), 0);
        for (name, array) in &arrays {
            let known = TYPES.iter().find(|(_, element)| *element == array.element());
            let (dtype, _) = known.ok_or_else(|| io::Error::other(format!("it has no type {}", array.element())))?;
            let data_offsets = (end, end + array.bytes().len());
            entries.push((name.to_string(), TensorInfo { dtype: *dtype, shape: array.shape().into(), data_offsets }));
            end = data_offsets.1;
        }
        let mut header = serde_json::to_vec(&Metadata::new(notes, entries).map_err(io::Error::other)?)?;
        header.resize(header.len().next_multiple_of(size_of::<u64>()), b' ');
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        arrays.iter().try_for_each(|(_, array)| file.write_all(array.bytes()))
    })
}
