//! Dense row-major arrays whose bytes are shared, and may lie in a mapped file.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use half::{bf16, f16};
use smallvec::SmallVec;

use crate::ir::{ElementType, Type};
use crate::shape::List;
use crate::{Error, Result, ensure, error};

/// Bytes that tensors can share. They need not be aligned.
pub trait Storage: Send + Sync {
    fn bytes(&self) -> &[u8];

    /// How many bytes there are. Asking does not bring them from a GPU, as [`Self::bytes`] does.
    fn size(&self) -> usize {
        self.bytes().len()
    }

    /// What a GPU knows the bytes by, if they lie in its memory.
    fn on_device(&self) -> Option<&dyn Any> {
        None
    }

    /// A hint that this range will not be read soon, so that a mapped file can give its pages back.
    fn release(&self, _range: Range<usize>) {}

    /// Whether a kernel may write to the bytes, once no other tensor shares them.
    fn is_writable(&self) -> bool {
        false
    }

    /// Gives up the bytes, if they are a vector of bytes.
    fn take_vector(&mut self) -> Option<Vec<u8>> {
        None
    }
}

impl<T: bytemuck::NoUninit + Send + Sync> Storage for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn take_vector(&mut self) -> Option<Vec<u8>> {
        (self as &mut dyn Any).downcast_mut().map(std::mem::take)
    }
}

/// A Rust type that is one of the [`ElementType`]s.
pub trait Element: bytemuck::NoUninit + Send + Sync {
    /// Which one it is.
    const TYPE: ElementType;
    /// One element from its little-endian bytes.
    fn read(bytes: &[u8]) -> Self;
}

macro_rules! elements {
    ($($type:ty => $element:ident),+) => {$(
        impl Element for $type {
            const TYPE: ElementType = ElementType::$element;
            fn read(bytes: &[u8]) -> Self {
                bytemuck::pod_read_unaligned(bytes)
            }
        }
    )+};
}
elements!(f64 => F64, f32 => F32, f16 => F16, bf16 => Bf16, i64 => I64, i32 => I32, i16 => I16, i8 => I8);
elements!(u64 => U64, u32 => U32, u16 => U16, u8 => U8);

/// Evaluates `$integer` with `$T` as the Rust type of an integer element type, and the other arms for the rest.
macro_rules! match_element {
    ($element:expr, $T:ident => $integer:expr, $($other:pat => $arm:expr),+ $(,)?) => {
        match $element {
            ElementType::I64 => { type $T = i64; $integer }
            ElementType::I32 => { type $T = i32; $integer }
            ElementType::I16 => { type $T = i16; $integer }
            ElementType::I8 => { type $T = i8; $integer }
            ElementType::U64 => { type $T = u64; $integer }
            ElementType::U32 => { type $T = u32; $integer }
            ElementType::U16 => { type $T = u16; $integer }
            ElementType::U8 => { type $T = u8; $integer }
            $($other => $arm,)+
        }
    };
}

impl Element for bool {
    const TYPE: ElementType = ElementType::Bool;
    fn read(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }
}

/// The sizes of a concrete array.
pub type Sizes = SmallVec<[usize; 4]>;

/// An immutable array in row-major order. Cloning it shares its data.
#[derive(Clone)]
pub struct Tensor {
    element: ElementType,
    shape: Sizes,
    storage: Arc<dyn Storage>,
    range: Range<usize>,
}

/// The bytes of an array, or an error if they overflow.
pub fn byte_size(element: ElementType, shape: &[usize]) -> Result<usize> {
    let bytes = shape.iter().filter(|size| **size > 0).try_fold(element.bytes(), |all, &size| all.checked_mul(size));
    let bytes = bytes.filter(|bytes| isize::try_from(*bytes).is_ok());
    let bytes = bytes.ok_or_else(|| error!(Run, "{element}{} has too many elements", List(shape)))?;
    Ok(if shape.contains(&0) { 0 } else { bytes })
}

/// The elements of an array, or an error if their number overflows.
pub(crate) fn element_count(shape: &[usize]) -> Result<usize> {
    byte_size(ElementType::U8, shape)
}

/// `vec![item; count]`, or an error if the memory is not to be had.
pub(crate) fn repeated<T: Clone>(item: T, count: usize) -> Result<Vec<T>> {
    let mut items = reserved(count)?;
    items.resize(count, item);
    Ok(items)
}

/// An empty vector with room for `count` items, or an error if the memory is not to be had.
pub fn reserved<T>(count: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(count).map_err(|_| out_of_memory(count.saturating_mul(size_of::<T>())))?;
    Ok(items)
}

pub(super) fn out_of_memory(bytes: usize) -> Error {
    error!(Run, "out of memory: cannot allocate {bytes} bytes")
}

impl Tensor {
    /// An array of the given shape from its elements in row-major order.
    pub fn new<T: Element>(shape: &[usize], elements: Vec<T>) -> Result<Self> {
        let fits = byte_size(T::TYPE, shape)? == size_of_val(&elements[..]);
        ensure!(fits, Input, "{} elements do not make the shape {}", elements.len(), List(shape));
        Self::from_storage(T::TYPE, shape, Arc::new(elements), 0)
    }

    /// An array from its little-endian bytes.
    pub fn from_bytes(element: ElementType, shape: &[usize], bytes: Vec<u8>) -> Result<Self> {
        let fits = byte_size(element, shape)? == bytes.len();
        ensure!(fits, Input, "{} bytes do not make {element}{}", bytes.len(), List(shape));
        Self::from_storage(element, shape, Arc::new(bytes), 0)
    }

    pub(crate) fn from_storage(
        element: ElementType,
        shape: &[usize],
        storage: Arc<dyn Storage>,
        offset: usize,
    ) -> Result<Self> {
        let (bytes, available) = (byte_size(element, shape)?, storage.size());
        let fits = offset <= available && bytes <= available - offset;
        ensure!(
            fits,
            Input,
            "{element}{} needs {bytes} bytes at offset {offset}, but the data end at {available}",
            List(shape)
        );
        Ok(Self { element, shape: shape.into(), storage, range: offset..offset + bytes })
    }

    /// The type of the elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The size of each dim.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.range.len() / self.element.bytes()
    }

    /// The element type and shape.
    pub fn ty(&self) -> Type {
        Type::new(self.element, self.shape.iter().copied())
    }

    /// The elements, little-endian. They may be unaligned.
    pub fn bytes(&self) -> &[u8] {
        &self.storage.bytes()[self.range.clone()]
    }

    /// See [`Storage::release`].
    pub(crate) fn release(&self) {
        self.storage.release(self.range.clone());
    }

    /// What holds the bytes, and where in it they start.
    pub(crate) fn storage(&self) -> (&Arc<dyn Storage>, usize) {
        (&self.storage, self.range.start)
    }

    /// The bytes as a vector of their own. They are copied only if they must be.
    pub(crate) fn into_bytes(mut self) -> Result<Vec<u8>> {
        let is_whole = self.storage.bytes().len() == self.range.len();
        if let Some(bytes) = Arc::get_mut(&mut self.storage).filter(|_| is_whole).and_then(Storage::take_vector) {
            return Ok(bytes);
        }
        let mut bytes = reserved(self.range.len())?;
        bytes.extend_from_slice(self.bytes());
        Ok(bytes)
    }

    /// The same elements in another shape.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        let fits = byte_size(self.element, shape)? == self.range.len();
        ensure!(fits, Input, "cannot reshape {} to {}", List(&self.shape), List(shape));
        Ok(Self { shape: shape.into(), ..self.clone() })
    }

    /// The elements, which must be of type `T`.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        ensure!(T::TYPE == self.element, Input, "the elements are {}, not {}", self.element, T::TYPE);
        let mut elements = reserved(self.count())?;
        self.convert(&mut elements, |element: T| element);
        Ok(elements)
    }

    fn convert<T: Element, U>(&self, into: &mut Vec<U>, convert: impl Fn(T) -> U) {
        into.extend(self.bytes().chunks_exact(size_of::<T>()).map(|bytes| convert(T::read(bytes))));
    }

    /// The elements as `f64`, whatever their type.
    pub fn to_f64(&self) -> Vec<f64> {
        self.append_floats(Vec::new())
    }

    /// As [`Self::to_f64`], where a shortage of memory is an error.
    pub(super) fn try_to_f64(&self) -> Result<Vec<f64>> {
        Ok(self.append_floats(reserved(self.count())?))
    }

    fn append_floats(&self, mut all: Vec<f64>) -> Vec<f64> {
        match_element!(self.element,
            T => self.convert(&mut all, |x: T| x as f64),
            ElementType::F64 => self.convert(&mut all, |x: f64| x),
            ElementType::F32 => self.convert::<f32, _>(&mut all, f64::from),
            ElementType::F16 => self.convert(&mut all, f16::to_f64),
            ElementType::Bf16 => self.convert(&mut all, bf16::to_f64),
            ElementType::Bool => self.convert::<bool, _>(&mut all, f64::from),
        );
        all
    }

    /// The elements as `i64`, whatever their type. Floats round towards zero, and the upper half of `u64` wraps.
    pub fn to_i64(&self) -> Vec<i64> {
        self.append_integers(Vec::new(), |x| x as i64)
    }

    /// As [`Self::to_i64`], where no integer wraps.
    pub(crate) fn to_i128(&self) -> Vec<i128> {
        self.append_integers(Vec::new(), |x| x)
    }

    /// As [`Self::to_i128`], where a shortage of memory is an error.
    pub(super) fn try_to_i128(&self) -> Result<Vec<i128>> {
        Ok(self.append_integers(reserved(self.count())?, |x| x))
    }

    fn append_integers<U>(&self, mut all: Vec<U>, narrow: impl Fn(i128) -> U) -> Vec<U> {
        match_element!(self.element,
            T => self.convert(&mut all, |x: T| narrow(x.into())),
            ElementType::Bool => self.convert(&mut all, |x: bool| narrow(x.into())),
            ElementType::F64 | ElementType::F32 | ElementType::F16 | ElementType::Bf16 => {
                all.extend(self.to_f64().into_iter().map(|x| narrow((x as i64).into())));
            },
        );
        all
    }

    /// An array of any element type from `f64`s, converted as `cast` does.
    pub fn from_f64(element: ElementType, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Result<Self> {
        let values = values.into_iter();
        match_element!(element,
            T => Self::collect(shape, values.map(|x| x as T)),
            ElementType::F64 => Self::collect(shape, values),
            ElementType::F32 => Self::collect(shape, values.map(|x| x as f32)),
            // By way of f32, as the hardware converts.
            ElementType::F16 => Self::collect(shape, values.map(|x| f16::from_f32(x as f32))),
            ElementType::Bf16 => Self::collect(shape, values.map(|x| bf16::from_f32(x as f32))),
            ElementType::Bool => Self::collect(shape, values.map(|x| x != 0.0)),
        )
    }

    /// An array of any element type from `i64`s, converted as `cast` does.
    pub fn from_i64(element: ElementType, shape: &[usize], values: impl IntoIterator<Item = i64>) -> Result<Self> {
        Self::from_i128(element, shape, &mut values.into_iter().map(i128::from))
    }

    /// As [`Self::from_i64`].
    pub(crate) fn from_i128(
        element: ElementType,
        shape: &[usize],
        values: &mut dyn Iterator<Item = i128>,
    ) -> Result<Self> {
        match_element!(element,
            T => Self::collect(shape, values.map(|x| x as T)),
            ElementType::Bool => Self::collect(shape, values.map(|x| x != 0)),
            ElementType::F64 => Self::collect(shape, values.map(|x| x as f64)),
            ElementType::F32 | ElementType::F16 | ElementType::Bf16 => {
                Self::from_f64(element, shape, values.map(|x| f64::from(x as f32)))
            },
        )
    }

    fn collect<T: Element>(shape: &[usize], values: impl Iterator<Item = T>) -> Result<Self> {
        let mut elements = reserved(byte_size(T::TYPE, shape)? / size_of::<T>())?;
        elements.extend(values);
        Self::new(shape, elements)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.ty())?;
        if self.count() <= 32 { write!(f, " {:?}", self.to_f64()) } else { Ok(()) }
    }
}
