//! Values of MLIR's type `tensor`, and the operations of its dialect.

use irc_dialects::Result;
use irc_dialects::ir::{ElementType, Scalar, Type};
use irc_dialects::shape::{Dim, Shape};

use super::Writer;
use super::scalars::Element;
use crate::export::syntax::{commas, signless, tensor_type};

#[derive(Clone)]
pub struct Tensor {
    pub name: String,
    pub element: ElementType,
    pub shape: Shape,
}

impl Tensor {
    pub fn new(name: String, element: ElementType, shape: &[Dim]) -> Self {
        Self { name, element, shape: shape.into() }
    }

    pub fn of(name: String, ty: &Type) -> Self {
        Self::new(name, ty.element, &ty.shape)
    }

    /// A tensor of the same type.
    pub fn renamed(&self, name: String) -> Self {
        Self::new(name, self.element, &self.shape)
    }

    pub fn ty(&self) -> String {
        type_of(self.element, &self.shape)
    }
}

pub fn type_of(element: ElementType, shape: &[Dim]) -> String {
    tensor_type(
        shape.iter().map(|dim| dim.as_constant().map_or("?".into(), |size| size.to_string())),
        &signless(element),
    )
}

pub fn names(tensors: &[Tensor]) -> String {
    commas(tensors.iter().map(|tensor| &tensor.name))
}

pub fn types(tensors: &[Tensor]) -> String {
    commas(tensors.iter().map(Tensor::ty))
}

/// For each group, the positions of its dims among those of all groups.
fn reassociation(groups: &[Shape]) -> Vec<Vec<usize>> {
    let mut next = 0..;
    groups.iter().map(|group| next.by_ref().take(group.len()).collect()).collect()
}

fn products(groups: &[Shape]) -> Shape {
    groups.iter().map(|group| group.iter().product()).collect()
}

impl Writer<'_> {
    pub(super) fn empty(&mut self, element: ElementType, shape: &[Dim]) -> Result<Tensor> {
        let sizes = self.all_indices(shape.iter().copied().filter(|dim| dim.as_constant().is_none()))?;
        let name = self.lines.define(format_args!("tensor.empty({}) : {}", commas(sizes), type_of(element, shape)));
        Ok(Tensor::new(name, element, shape))
    }

    pub(super) fn filled(&mut self, number: Scalar, element: ElementType, shape: &[Dim]) -> Result<Tensor> {
        let (value, empty) = (self.number(number, element)?, self.empty(element, shape)?);
        let (ins, ty) = (format!("{} : {}", value.name, value.ty()), empty.ty());
        Ok(empty.renamed(self.lines.define(format_args!("linalg.fill ins({ins}) outs({} : {ty}) -> {ty}", empty.name))))
    }

    pub(super) fn listed(&mut self, numbers: &[Scalar], ty: &Type) -> Result<Tensor> {
        if numbers.is_empty() {
            return self.empty(ty.element, &ty.shape);
        }
        let elements = numbers.iter().map(|&number| Ok(self.number(number, ty.element)?.name));
        let (elements, written) = (commas(elements.collect::<Result<Vec<_>>>()?), type_of(ty.element, &ty.shape));
        Ok(Tensor::of(self.lines.define(format_args!("tensor.from_elements {elements} : {written}")), ty))
    }

    /// The tensor under another way to write its sizes, which may know more or fewer of them.
    pub(super) fn cast(&mut self, x: Tensor, shape: &[Dim]) -> Tensor {
        let (from, to) = (x.ty(), type_of(x.element, shape));
        let name = if from == to {
            x.name
        } else {
            self.lines.define(format_args!("tensor.cast {} : {from} to {to}", x.name))
        };
        Tensor::new(name, x.element, shape)
    }

    /// Makes several dims of each one.
    pub(super) fn expanded(&mut self, x: Tensor, groups: &[Shape]) -> Result<Tensor> {
        if groups.iter().all(|group| group.len() == 1) {
            return Ok(x);
        }
        let (x, shape) = (self.cast(x, &products(groups)), groups.iter().flatten().copied().collect::<Shape>());
        let (sizes, groups) = (self.size_list(&shape)?, reassociation(groups));
        let types = format!("{} into {}", x.ty(), type_of(x.element, &shape));
        let name = self
            .lines
            .define(format_args!("tensor.expand_shape {} {groups:?} output_shape [{sizes}] : {types}", x.name));
        Ok(Tensor::new(name, x.element, &shape))
    }

    /// Makes one dim of each group.
    pub(super) fn collapsed(&mut self, x: Tensor, groups: &[Shape]) -> Tensor {
        if groups.iter().all(|group| group.len() == 1) {
            return x;
        }
        let (x, shape) = (self.cast(x, &groups.iter().flatten().copied().collect::<Shape>()), products(groups));
        let (groups, types) = (reassociation(groups), format!("{} into {}", x.ty(), type_of(x.element, &shape)));
        Tensor::new(
            self.lines.define(format_args!("tensor.collapse_shape {} {groups:?} : {types}", x.name)),
            x.element,
            &shape,
        )
    }

    /// The first elements along each dim.
    pub(super) fn leading(&mut self, x: &Tensor, shape: &[Dim]) -> Result<Tensor> {
        // MLIR refuses an offset into a dim of size 0, even for a slice that is empty.
        if x.shape.contains(&Dim::ZERO) {
            return self.empty(x.element, shape);
        }
        let [offsets, strides] = ["0", "1"].map(|number| commas(vec![number; shape.len()]));
        let (sizes, types) = (self.size_list(shape)?, format!("{} to {}", x.ty(), type_of(x.element, shape)));
        let name = self
            .lines
            .define(format_args!("tensor.extract_slice {}[{offsets}] [{sizes}] [{strides}] : {types}", x.name));
        Ok(Tensor::new(name, x.element, shape))
    }

    /// Numbers for the sizes that are known, and values for the others.
    fn size_list(&mut self, shape: &[Dim]) -> Result<String> {
        let sizes =
            shape.iter().map(|&dim| dim.as_constant().map_or_else(|| self.index(dim), |size| Ok(size.to_string())));
        Ok(commas(sizes.collect::<Result<Vec<_>>>()?))
    }

    pub(super) fn copy_into(&mut self, x: &Tensor, target: &Tensor) -> Tensor {
        let (ins, ty) = (format!("{} : {}", x.name, x.ty()), target.ty());
        target.renamed(self.lines.define(format_args!("linalg.copy ins({ins}) outs({} : {ty}) -> {ty}", target.name)))
    }

    pub(super) fn extract(&mut self, x: &Tensor, position: &[String]) -> Element {
        let name = self.lines.define(format_args!("tensor.extract {}[{}] : {}", x.name, commas(position), x.ty()));
        Element { name, element: x.element }
    }

    pub(super) fn insert(&mut self, value: &Element, x: &Tensor, position: &[String]) -> Tensor {
        let place = format!("{}[{}]", x.name, commas(position));
        x.renamed(self.lines.define(format_args!("tensor.insert {} into {place} : {}", value.name, x.ty())))
    }
}
