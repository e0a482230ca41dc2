//! NumPy's files: `.npy` with one array, and `.npz` with named ones.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use irc_dialects::interp::{Element, Tensor, array};
use irc_dialects::ir::ElementType;
use irc_dialects::{Result, bail, ensure, error};
use npyz::{AutoSerialize, DType, Endianness, NpyFile, Order, TypeChar, WriteOptions, WriterBuilder};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{NamedTensors, check_rank};
use crate::files::write_whole;
use crate::pages::filled_tensor;

fn open(path: &Path) -> Result<BufReader<File>> {
    File::open(path).map(BufReader::new).map_err(|cause| error!(Io, "cannot read {}: {cause}", path.display()))
}

pub fn read_npy(path: &Path) -> Result<Tensor> {
    read_entry(open(path)?).map_err(|error| error.context(path.display()))
}

pub fn write_npy(tensor: &Tensor, path: &Path) -> Result<()> {
    write_whole(path, |file| write_entry(file, tensor))
}

pub fn read_npz(path: &Path) -> Result<NamedTensors> {
    let is_npy = path.extension().is_some_and(|extension| extension == "npy");
    ensure!(!is_npy, Input, "{} holds one array with no name; save the inputs with numpy.savez", path.display());
    let malformed = |cause| error!(Syntax, "{} is not a readable .npz file: {cause}", path.display());
    let mut archive = ZipArchive::new(open(path)?).map_err(malformed)?;
    let mut arrays = NamedTensors::default();
    for position in 0..archive.len() {
        let entry = archive.by_index(position).map_err(malformed)?;
        let name = entry.name().strip_suffix(".npy").unwrap_or(entry.name()).to_owned();
        let tensor = read_entry(entry).map_err(|error| error.context(format_args!("{}: `{name}`", path.display())))?;
        arrays.insert(name, tensor);
    }
    Ok(arrays)
}

fn read_entry(mut entry: impl Read) -> Result<Tensor> {
    let malformed = |cause: io::Error| error!(Syntax, "{cause}");
    // From version 2 the header's length has 32 bits, and npyz allocates whatever it says.
    let mut start = [0u8; 12];
    entry.read_exact(&mut start).map_err(malformed)?;
    ensure!(start[6] < 2 || start[10..] == [0, 0], Syntax, "it is not an array, or its header is over 64 KiB");
    let mut entry = start.as_slice().chain(entry);
    let header = NpyFile::new(&mut entry).map_err(malformed)?;
    let (order, mut shape) = (header.order(), header.shape().iter().map(|&size| size as usize).collect::<Vec<_>>());
    let DType::Plain(kind) = header.dtype() else { bail!(Unsupported, "an array of records is not a tensor") };
    check_rank(shape.len())?;
    let element = match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, 8) => ElementType::F64,
        (TypeChar::Float, 4) => ElementType::F32,
        (TypeChar::Float, 2) => ElementType::F16,
        // How NumPy saves the `bfloat16` of `ml_dtypes`.
        (TypeChar::RawData, 2) => ElementType::Bf16,
        (TypeChar::Int, 8) => ElementType::I64,
        (TypeChar::Int, 4) => ElementType::I32,
        (TypeChar::Int, 2) => ElementType::I16,
        (TypeChar::Int, 1) => ElementType::I8,
        (TypeChar::Uint, 8) => ElementType::U64,
        (TypeChar::Uint, 4) => ElementType::U32,
        (TypeChar::Uint, 2) => ElementType::U16,
        (TypeChar::Uint, 1) => ElementType::U8,
        (TypeChar::Bool, 1) => ElementType::Bool,
        _ => bail!(Unsupported, "irc has no element type for NumPy's `{kind}`"),
    };
    if order == Order::Fortran {
        shape.reverse();
    }
    let stored = filled_tensor(element, &shape, |bytes| {
        entry.read_exact(bytes).map_err(malformed)?;
        // Reading to the entry's end is what checks its checksum.
        ensure!(entry.read(&mut [0]).map_err(malformed)? == 0, Syntax, "it holds more than its header says");
        if kind.endianness() == Endianness::Big {
            bytes.chunks_exact_mut(element.bytes()).for_each(<[u8]>::reverse);
        }
        if element == ElementType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(())
    })?;
    if order == Order::C { Ok(stored) } else { array::transpose(&stored, &(0..shape.len()).rev().collect::<Vec<_>>()) }
}

pub fn write_npz(arrays: &NamedTensors, path: &Path) -> Result<()> {
    write_whole(path, |file| {
        let mut archive = ZipWriter::new_stream(file);
        for (name, tensor) in arrays {
            let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
            archive.start_file(format!("{name}.npy"), options.large_file(tensor.bytes().len() >= 1 << 30))?;
            let mut entry = io::BufWriter::with_capacity(1 << 16, &mut archive);
            write_entry(&mut entry, tensor)?;
            entry.flush()?;
        }
        archive.finish().map(drop).map_err(Into::into)
    })
}

fn write_entry(entry: &mut impl Write, tensor: &Tensor) -> io::Result<()> {
    fn elements<T: Element, U: AutoSerialize>(
        entry: &mut impl Write,
        tensor: &Tensor,
        store: fn(T) -> U,
    ) -> io::Result<()> {
        let shape: Vec<u64> = tensor.shape().iter().map(|&size| size as u64).collect();
        let mut writer = WriteOptions::new().default_dtype().shape(&shape).writer(entry).begin_nd()?;
        writer.extend(tensor.bytes().chunks_exact(size_of::<T>()).map(|bytes| store(T::read(bytes))))?;
        writer.finish()
    }
    match tensor.element() {
        ElementType::F64 => elements(entry, tensor, |x: f64| x),
        ElementType::F32 => elements(entry, tensor, |x: f32| x),
        ElementType::F16 => elements(entry, tensor, |x: half::f16| x),
        ElementType::Bf16 => elements(entry, tensor, half::bf16::to_f32),
        ElementType::I64 => elements(entry, tensor, |x: i64| x),
        ElementType::I32 => elements(entry, tensor, |x: i32| x),
        ElementType::I16 => elements(entry, tensor, |x: i16| x),
        ElementType::I8 => elements(entry, tensor, |x: i8| x),
        ElementType::U64 => elements(entry, tensor, |x: u64| x),
        ElementType::U32 => elements(entry, tensor, |x: u32| x),
        ElementType::U16 => elements(entry, tensor, |x: u16| x),
        ElementType::U8 => elements(entry, tensor, |x: u8| x),
        ElementType::Bool => elements(entry, tensor, |x: bool| x),
        other => Err(io::Error::other(format!("NumPy has no type for {other}"))),
    }
}
