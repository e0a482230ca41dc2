//! The model's file and its external data files, mapped, and the tensors that lie in them.

use std::cell::RefCell;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use irc_dialects::interp::{Sizes, Storage, Tensor, byte_size};
use irc_dialects::ir::{ElementType, Type, Weight};
use irc_dialects::{Result, bail, ensure, error};
use prost::Message;
use rustc_hash::FxHashMap;

use super::elements::{element_type, four_bit_type};
use super::proto;
use crate::files::folder_of;
use crate::import::in_memory;
use crate::mapped::{MappedFile, stored_tensor};

#[derive(Clone)]
struct DataFile {
    map: Arc<MappedFile>,
    /// Absolute, so that the printed program finds its weights wherever it is saved.
    path: Arc<str>,
}

impl AsRef<[u8]> for DataFile {
    fn as_ref(&self) -> &[u8] {
        self.map.bytes()
    }
}

impl DataFile {
    fn open(path: &Path) -> Result<Self> {
        Ok(Self { map: MappedFile::open(path)?, path: resolved(path)?.to_string_lossy().into() })
    }

    fn weight(&self, element: ElementType, shape: &[usize], offset: usize) -> Result<Weight> {
        let data = stored_tensor(element, shape, self.map.clone(), offset)?;
        Ok(Weight { data: Some(data), file: Some((self.path.clone(), offset as u64)) })
    }
}

fn resolved(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(|cause| error!(Io, "cannot read {}: {cause}", path.display()))
}

pub struct Files {
    model: DataFile,
    /// The folder that the model was named in, and the one that it lies in, which differ if it is a link.
    folders: [PathBuf; 2],
    external: RefCell<FxHashMap<String, DataFile>>,
}

impl Files {
    pub fn open(path: &Path) -> Result<Self> {
        let folder = |path: &Path| resolved(folder_of(path));
        let model = DataFile::open(path)?;
        Ok(Self { model, folders: [folder(path)?, folder(&resolved(path)?)?], external: RefCell::default() })
    }

    pub fn decode(&self) -> Result<proto::Model> {
        let bytes = Bytes::from_owner(self.model.clone());
        proto::Model::decode(bytes).map_err(|cause| error!(Syntax, "not an ONNX model: {cause}"))
    }

    /// The data of a tensor of the decoded model.
    pub fn weight(&self, tensor: &proto::Tensor) -> Result<Weight> {
        let (element, shape) = stored_type(tensor)?;
        let bytes = byte_size(element, &shape)?;
        let check_length = |length: usize| {
            ensure!(length == bytes, Syntax, "{element}{:?} needs {bytes} bytes, but has {length}", tensor.dims);
            Ok(())
        };
        if tensor.location == proto::EXTERNAL {
            let number = |key: &str, default: usize| match proto::lookup(&tensor.external, key) {
                Some(text) => text.parse().map_err(|_| error!(Syntax, "the external {key} `{text}` is not a size")),
                None => Ok(default),
            };
            check_length(number("length", bytes)?)?;
            let Some(location) = proto::lookup(&tensor.external, "location") else {
                bail!(Syntax, "its data are external, but have no location");
            };
            let weight = self.external(location)?.weight(element, &shape, number("offset", 0)?);
            return weight.map_err(|error| error.context(location));
        }
        if !tensor.raw.is_empty() {
            check_length(tensor.raw.len())?;
            if !self.model.as_ref().as_ptr_range().contains(&tensor.raw.as_ptr()) {
                // A sparse tensor has been made dense.
                return Tensor::from_bytes(element, &shape, tensor.raw.to_vec()).map(in_memory);
            }
            let offset = tensor.raw.as_ptr().addr().wrapping_sub(self.model.as_ref().as_ptr().addr());
            return self.model.weight(element, &shape, offset);
        }
        let listed = listed_bytes(tensor, element);
        check_length(listed.len())?;
        Tensor::from_bytes(element, &shape, listed).map(in_memory)
    }

    fn external(&self, location: &str) -> Result<DataFile> {
        if let Some(file) = self.external.borrow().get(location) {
            return Ok(file.clone());
        }
        let leaves = || error!(Invalid, "the external data path `{location}` leaves the model's folder");
        if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(leaves());
        }
        let path = resolved(&self.folders[0].join(location))?;
        if !self.folders.iter().any(|folder| path.starts_with(folder)) {
            return Err(leaves());
        }
        let file = DataFile::open(&path)?;
        self.external.borrow_mut().insert(location.to_owned(), file.clone());
        Ok(file)
    }
}

/// The bytes of a tensor whose elements are in the list for their type.
fn listed_bytes(tensor: &proto::Tensor, element: ElementType) -> Vec<u8> {
    match element {
        ElementType::F32 => bytemuck::cast_slice(&tensor.floats).to_vec(),
        ElementType::F64 => bytemuck::cast_slice(&tensor.doubles).to_vec(),
        ElementType::I64 => bytemuck::cast_slice(&tensor.int64s).to_vec(),
        ElementType::U64 => bytemuck::cast_slice(&tensor.uint64s).to_vec(),
        ElementType::U32 => tensor.uint64s.iter().flat_map(|&int| (int as u32).to_le_bytes()).collect(),
        ElementType::Bool => tensor.int32s.iter().map(|&flag| u8::from(flag != 0)).collect(),
        _ => tensor.int32s.iter().flat_map(|int| int.to_le_bytes().into_iter().take(element.bytes())).collect(),
    }
}

pub fn sizes_of(dims: &[i64]) -> Result<Sizes> {
    ensure!(dims.len() <= Type::MAX_RANK, Unsupported, "{} dims; the limit is {}", dims.len(), Type::MAX_RANK);
    dims.iter().map(|&dim| usize::try_from(dim).map_err(|_| error!(Syntax, "a dim cannot be {dim}"))).collect()
}

/// The type of a tensor's bytes. 4-bit integers lie two to a byte, and keep their rows if those are whole bytes.
fn stored_type(tensor: &proto::Tensor) -> Result<(ElementType, Sizes)> {
    let (code, mut shape) = (tensor.data_type.into(), sizes_of(&tensor.dims)?);
    if four_bit_type(code).is_none() {
        return Ok((element_type(code)?, shape));
    }
    let count = byte_size(ElementType::U8, &shape)?;
    match shape.last_mut() {
        Some(row) if *row % 2 == 0 => *row /= 2,
        _ => shape = Sizes::from_elem(count.div_ceil(2), 1),
    }
    Ok((ElementType::U8, shape))
}
