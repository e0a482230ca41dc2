//! Dense row-major arrays whose bytes are shared, and may lie in a mapped file.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use half::{bf16, f16};
use smallvec::SmallVec;

use crate::ir::{ElementType, Type};
use crate::shape::List;
use crate::{Result, ensure, error};

/// Bytes that tensors can share. They need not be aligned.
pub trait Storage: Send + Sync {
    fn bytes(&self) -> &[u8];

    /// A hint that this range will not be read soon, so that a mapped file can give its pages back.
    fn release(&self, _range: Range<usize>) {}

    /// Whether a kernel may write to the bytes, once no other tensor shares them.
    fn is_writable(&self) -> bool {
        false
    }
}

impl<T: bytemuck::NoUninit + Send + Sync> Storage for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

/// A Rust type that is one of the [`ElementType`]s.
pub trait Element: bytemuck::NoUninit + Send + Sync {
    /// Which one it is.
    const TYPE: ElementType;
    #[doc(hidden)]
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
elements!(f64 => F64, f32 => F32, f16 => F16, bf16 => Bf16, i64 => I64, i32 => I32, i16 => I16, i8 => I8, u8 => U8);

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

/// An empty vector with room for `count` items, or an error if the memory is not to be had.
pub fn reserved<T>(count: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    let short = |_| error!(Run, "out of memory: cannot allocate {} bytes", count.saturating_mul(size_of::<T>()));
    items.try_reserve_exact(count).map_err(short)?;
    Ok(items)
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

    #[doc(hidden)]
    pub fn from_storage(
        element: ElementType,
        shape: &[usize],
        storage: Arc<dyn Storage>,
        offset: usize,
    ) -> Result<Self> {
        let (bytes, available) = (byte_size(element, shape)?, storage.bytes().len());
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
    #[doc(hidden)]
    pub fn release(&self) {
        self.storage.release(self.range.clone());
    }

    /// What holds the bytes, and where in it they start.
    #[doc(hidden)]
    pub fn storage(&self) -> (&Arc<dyn Storage>, usize) {
        (&self.storage, self.range.start)
    }

    /// Whether a kernel may write over the elements: they are all of a writable storage that nothing else shares.
    #[doc(hidden)]
    pub fn can_be_overwritten(&mut self) -> bool {
        Arc::get_mut(&mut self.storage).is_some_and(|all| all.is_writable() && all.bytes().len() == self.range.len())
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
        Ok(self.convert(|element: T| element))
    }

    fn convert<T: Element, U>(&self, convert: impl Fn(T) -> U) -> Vec<U> {
        self.bytes().chunks_exact(size_of::<T>()).map(|bytes| convert(T::read(bytes))).collect()
    }

    /// The elements as `f64`, whatever their type.
    pub fn to_f64(&self) -> Vec<f64> {
        match self.element {
            ElementType::F64 => self.convert::<f64, _>(|x| x),
            ElementType::F32 => self.convert::<f32, _>(f64::from),
            ElementType::F16 => self.convert(f16::to_f64),
            ElementType::Bf16 => self.convert(bf16::to_f64),
            _ => self.to_i64().into_iter().map(|x| x as f64).collect(),
        }
    }

    /// The elements as `i64`, whatever their type. Floats round towards zero.
    pub fn to_i64(&self) -> Vec<i64> {
        match self.element {
            ElementType::I64 => self.convert::<i64, _>(|x| x),
            ElementType::I32 => self.convert::<i32, _>(i64::from),
            ElementType::I16 => self.convert::<i16, _>(i64::from),
            ElementType::I8 => self.convert::<i8, _>(i64::from),
            ElementType::U8 => self.convert::<u8, _>(i64::from),
            ElementType::Bool => self.convert::<bool, _>(i64::from),
            _ => self.to_f64().into_iter().map(|x| x as i64).collect(),
        }
    }

    /// An array of any element type from `f64`s, converted as `cast` does.
    pub fn from_f64(element: ElementType, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Result<Self> {
        let values = values.into_iter();
        match element {
            ElementType::F64 => Self::collect(shape, values),
            ElementType::F32 => Self::collect(shape, values.map(|x| x as f32)),
            // By way of f32, as the hardware converts.
            ElementType::F16 => Self::collect(shape, values.map(|x| f16::from_f32(x as f32))),
            ElementType::Bf16 => Self::collect(shape, values.map(|x| bf16::from_f32(x as f32))),
            ElementType::Bool => Self::collect(shape, values.map(|x| x != 0.0)),
            _ => {
                let (low, high) = element.integer_range();
                Self::collect_integers(element, shape, values.map(|x| (x as i64).clamp(low, high)))
            }
        }
    }

    /// An array of any element type from `i64`s, converted as `cast` does.
    pub fn from_i64(element: ElementType, shape: &[usize], values: impl IntoIterator<Item = i64>) -> Result<Self> {
        let values = values.into_iter();
        match element {
            ElementType::F64 => Self::collect(shape, values.map(|x| x as f64)),
            _ if element.is_float() => Self::from_f64(element, shape, values.map(|x| f64::from(x as f32))),
            _ => Self::collect_integers(element, shape, values),
        }
    }

    fn collect_integers(element: ElementType, shape: &[usize], values: impl Iterator<Item = i64>) -> Result<Self> {
        match element {
            ElementType::I32 => Self::collect(shape, values.map(|x| x as i32)),
            ElementType::I16 => Self::collect(shape, values.map(|x| x as i16)),
            ElementType::I8 => Self::collect(shape, values.map(|x| x as i8)),
            ElementType::U8 => Self::collect(shape, values.map(|x| x as u8)),
            ElementType::Bool => Self::collect(shape, values.map(|x| x != 0)),
            _ => Self::collect(shape, values),
        }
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
