//! Reads meshes, types with their layouts, and attribute values.

use std::sync::Arc;

use super::Cursor;
use crate::dist::{Axes, DimLayout, Layout, Mesh, Part};
use crate::ir::{Attr, ElementType, Reducer, Type};
use crate::shape::{Dim, Shape};
use crate::{Result, did_you_mean, ensure, error};

/// Axis names with their offsets. The mesh that they belong to is named only after them.
type AxisNames<'a> = Vec<(&'a str, usize)>;

/// A factor of a dim, or all of one, as it is written.
struct WrittenFactor<'a> {
    size: Dim,
    /// None for `@?`.
    axes: Option<AxisNames<'a>>,
}

impl WrittenFactor<'_> {
    fn is_whole(&self) -> bool {
        self.axes.as_ref().is_some_and(Vec::is_empty)
    }
}

impl<'a> Cursor<'a> {
    /// What follows the keyword `mesh`.
    pub(super) fn mesh_declaration(&mut self) -> Result<Mesh> {
        let (name, position) = (self.word("the mesh's name")?, self.meshes.len());
        self.expect("=")?;
        let mut time = None;
        let mut axes = self.list("[", "]", |cursor| {
            ensure!(time.is_none(), Invalid, "only the last axis of a mesh can run in time");
            let axis = cursor.word("an axis, such as `dp = 2`")?;
            cursor.expect("=")?;
            let size = cursor.integer()?;
            if cursor.eat_keyword("in") {
                cursor.expect_keyword("time")?;
                time = Some((axis, size));
            }
            Ok((axis, size))
        })?;
        let mesh = match time {
            None => Mesh::new(name, &axes, position)?,
            Some(_) if axes.len() == 1 => Mesh::new(name, &axes, position)?.only_in_time(),
            Some((axis, size)) => {
                axes.pop();
                Mesh::with_time(Some(Mesh::new(name, &axes, position)?), axis, size)?
            }
        };
        if !self.eat_keyword("on") {
            return Ok(mesh);
        }
        self.expect_keyword("ranks")?;
        mesh.on_ranks(&self.list("[", "]", Self::integer)?)
    }

    /// A mesh's name, and perhaps some of its stages, as in `world at pp [0, 3]`.
    fn mesh_reference(&mut self) -> Result<Mesh> {
        let name = self.word("a mesh's name")?;
        let mesh = self.mesh_named(name)?;
        if !self.eat_keyword("at") {
            return Ok(mesh);
        }
        let axis = mesh.axis(self.word("a mesh axis")?)?;
        mesh.stages(axis, &self.list("[", "]", |cursor| Ok(cursor.unsigned()? as usize))?)
    }

    pub(super) fn mesh_named(&self, name: &str) -> Result<Mesh> {
        let names = self.meshes.iter().map(|mesh| mesh.name().as_str());
        let found = self.meshes.iter().find(|mesh| mesh.name().as_str() == name);
        found.copied().ok_or_else(|| error!(Invalid, "unknown mesh `{name}`{}", did_you_mean(name, names)))
    }

    pub(super) fn element_type(&mut self) -> Result<ElementType> {
        let (start, name) = (self.offset, self.word("a type, such as `f32[B, 4]`")?);
        ElementType::from_name(name).ok_or_else(|| {
            let known = ElementType::ALL.iter().map(|element| element.name()).collect::<Vec<_>>().join(" ");
            error!(Syntax, "unknown element type `{name}`; the types are {known}").at(start)
        })
    }

    pub(super) fn ty(&mut self) -> Result<Type> {
        let (start, element) = (self.offset, self.element_type()?);
        let (shape, layout) = self.dims_with_layout().map_err(|error| error.at(start))?;
        Ok(Type::new(element, shape).with_dist(layout))
    }

    /// All of a type but its element type.
    pub(super) fn dims_with_layout(&mut self) -> Result<(Shape, Option<Arc<Layout>>)> {
        let dims = self.list("[", "]", |cursor| match cursor.peek("{") {
            true => cursor.list("{", "}", Self::split_factor),
            false => Ok(vec![cursor.split_factor()?]),
        })?;
        let shape = dims.iter().map(|factors| factors.iter().map(|factor| factor.size).product()).collect();
        if self.eat_keyword("on") {
            return Ok((shape, Some(self.layout(&dims)?.into())));
        }
        let splits = !dims.iter().flatten().all(WrittenFactor::is_whole);
        if splits || self.peek_word() == "partial" {
            return Err(error!(Syntax, "a split or partial type must say `on MESH` after its dims"));
        }
        Ok((shape, None))
    }

    pub(super) fn reducer(&mut self) -> Result<Reducer> {
        let reducer = Reducer::from_name(self.peek_word());
        let reducer = reducer.ok_or_else(|| self.expected("one of sum, max, min, prod, avg, any and all"))?;
        self.advance(reducer.name().len());
        Ok(reducer)
    }

    fn split_factor(&mut self) -> Result<WrittenFactor<'a>> {
        let size = if self.eat("?") { self.unknown() } else { self.dim()? };
        let axes = if !self.eat("@") {
            Some(Vec::new())
        } else if self.eat("?") {
            None
        } else if self.peek("(") {
            Some(self.list("(", ")", Self::axis_name)?)
        } else {
            Some(vec![self.axis_name()?])
        };
        Ok(WrittenFactor { size, axes })
    }

    /// A new symbol for a `?`. Its underscores keep it apart from all that the source spells out.
    fn unknown(&mut self) -> Dim {
        let prefix = match self.unknowns.first().and_then(|first| first.as_symbol()) {
            Some(first) => first.as_str().trim_end_matches('0').to_owned(),
            None => {
                let longest =
                    self.source.split("dim").skip(1).map(|rest| rest.len() - rest.trim_start_matches('_').len());
                format!("dim{}", "_".repeat(longest.max().map_or(0, |length| length + 1)))
            }
        };
        self.unknowns.push(Dim::symbol(&format!("{prefix}{}", self.unknowns.len())));
        self.unknowns[self.unknowns.len() - 1]
    }

    fn axis_name(&mut self) -> Result<(&'a str, usize)> {
        let start = self.offset;
        Ok((self.word("a mesh axis")?, start))
    }

    fn layout(&mut self, written: &[Vec<WrittenFactor<'a>>]) -> Result<Layout> {
        let start = self.offset;
        let mesh = self.mesh_reference().map_err(|error| error.at(start))?;
        let resolve = |names: &AxisNames<'_>| -> Result<Axes> {
            names.iter().map(|&(name, offset)| mesh.axis(name).map_err(|error| error.at(offset))).collect()
        };
        let part = |factor: &WrittenFactor<'_>| match &factor.axes {
            Some(axes) => Ok(Part { size: factor.size, axes: resolve(axes)? }),
            None => Err(error!(Syntax, "`@?` goes on a whole dim, not on one of its factors")),
        };
        let dims = written.iter().map(|factors| match &factors[..] {
            [WrittenFactor { axes: None, .. }] => Ok(DimLayout::Open),
            _ if factors.iter().all(WrittenFactor::is_whole) => Ok(DimLayout::Parts(Default::default())),
            _ => Ok(DimLayout::Parts(factors.iter().map(part).collect::<Result<_>>()?)),
        });
        let (dims, mut partial) = (dims.collect::<Result<_>>()?, Vec::new());
        while self.eat_keyword("partial") {
            let reducer = self.reducer()?;
            partial.extend(resolve(&self.list("(", ")", Self::axis_name)?)?.into_iter().map(|axis| (reducer, axis)));
        }
        Ok(Layout::new(mesh, dims, partial))
    }

    pub(super) fn attr(&mut self) -> Result<Attr> {
        Ok(match self.peek_word() {
            "" if self.peek("\"") => self.string()?.into(),
            "" if self.peek("[") => self.list("[", "]", Self::attr)?.into(),
            "true" | "false" => (self.word("a flag")? == "true").into(),
            word if ElementType::from_name(word).is_none() => self.scalar()?.into(),
            _ if self.after_word().starts_with('[') => self.ty()?.into(),
            _ => self.element_type()?.into(),
        })
    }
}
