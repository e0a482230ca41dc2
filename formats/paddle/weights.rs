//! The `.pdiparams` file: one record for each weight, in the order of their names, which it does not hold.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use irc_dialects::internal::*;
use irc_dialects::interp::{Sizes, Storage, Tensor};
use irc_dialects::ir::{ElementType, Type, Weight};
use irc_dialects::{Result, bail, ensure, error};
use prost::Message;

use super::json::{Block, Defined};
use crate::mapped::{MappedFile, stored_tensor};

pub type Weights = BTreeMap<String, Weight>;

/// Paddle's message of this name.
#[derive(Message)]
struct TensorDesc {
    #[prost(int32, tag = "1")]
    element: i32,
    #[prost(int64, repeated, packed = "false", tag = "2")]
    dims: Vec<i64>,
}

pub fn read(path: &Path, program: &Block) -> Result<Weights> {
    let mut declared = BTreeMap::new();
    program
        .walk(&mut |op| declared.extend(op.weight_name().filter(|_| !op.is_dropout_state()).zip(op.results().first())));
    if declared.is_empty() {
        return Ok(Weights::new());
    }
    let file = MappedFile::open(path)?;
    // An absolute path lets the printed program find its weights wherever it is saved.
    let absolute = std::path::absolute(path).map_err(|cause| error!(Io, "cannot read {}: {cause}", path.display()))?;
    let absolute: Arc<str> = absolute.to_string_lossy().into();
    let (mut records, mut weights) = (Records { file, offset: 0 }, Weights::new());
    for (name, declared) in declared {
        let data =
            records.next(declared).map_err(|error| error.context(format_args!("`{name}` in {}", path.display())))?;
        let file = Some((absolute.clone(), data.storage().1 as u64));
        weights.insert(name.to_owned(), Weight { data: Some(data), file });
    }
    let left = records.file.bytes().len() - records.offset;
    ensure!(left == 0, Invalid, "{} holds {left} bytes more than the program's weights", path.display());
    Ok(weights)
}

struct Records {
    file: Arc<MappedFile>,
    offset: usize,
}

impl Records {
    fn take(&mut self, count: u64) -> Result<&[u8]> {
        let rest = &self.file.bytes()[self.offset..];
        let taken = usize::try_from(count).ok().and_then(|count| rest.get(..count));
        let taken = taken.ok_or_else(|| error!(Syntax, "the file ends too early"))?;
        self.offset += taken.len();
        Ok(taken)
    }

    fn number(&mut self, bytes: u64) -> Result<u64> {
        Ok(self.take(bytes)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn version(&mut self) -> Result<()> {
        let version = self.number(4)?;
        ensure!(version == 0, Syntax, "the record has version {version}, not 0");
        Ok(())
    }

    fn next(&mut self, declared: &Defined) -> Result<Tensor> {
        self.version()?;
        for _level in 0..self.number(8)? {
            let length = self.number(8)?;
            self.take(length)?;
        }
        self.version()?;
        let length = self.number(4)?;
        let description = TensorDesc::decode(self.take(length)?).map_err(|cause| error!(Syntax, "{cause}"))?;
        ensure!(description.dims.len() <= Type::MAX_RANK, Unsupported, "it has more than {} dims", Type::MAX_RANK);
        let size = |&dim: &i64| usize::try_from(dim).map_err(|_| error!(Syntax, "a dim cannot be {dim}"));
        let shape: Sizes = description.dims.iter().map(size).collect::<Result<_>>()?;
        let data = stored_tensor(element_type(description.element)?, &shape, self.file.clone(), self.offset)?;
        self.offset += data.bytes().len();

        let (element, sizes) = (declared.element()?, declared.sizes()?);
        let agree = |(declared, &size): (&Option<usize>, &usize)| declared.is_none_or(|declared| declared == size);
        if element != data.element() || sizes.len() != shape.len() || !sizes.iter().zip(&shape).all(agree) {
            let stated = Type::new(element, sizes.iter().map(|size| size.map_or(-1, |size| size as i64)));
            bail!(Invalid, "it is stored as {}, but the program says {stated}", data.ty());
        }
        Ok(data)
    }
}

fn element_type(code: i32) -> Result<ElementType> {
    use ElementType::{Bf16, Bool, F16, F32, F64, I8, I16, I32, I64, U8};
    Ok(match code {
        0..=6 => [Bool, I16, I32, I64, F16, F32, F64][code as usize],
        20..=22 => [U8, I8, Bf16][code as usize - 20],
        _ => bail!(Unsupported, "the element type with number {code} is not supported"),
    })
}
