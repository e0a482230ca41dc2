//! The meshes and shardings of Shardy's dialect, `sdy`.

use std::borrow::Cow;
use std::rc::Rc;

use irc_dialects::Result;

use super::Attr;
use super::cursor::Parser;

/// The name and size of each axis, major first.
pub type MeshAxes<'t> = Rc<[(Cow<'t, str>, i64)]>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum MeshRef<'t> {
    Named(Cow<'t, str>),
    Inline(MeshAxes<'t>),
}

#[derive(Clone)]
pub struct AxisRef<'t> {
    pub name: Cow<'t, str>,
    /// None for the whole axis.
    pub sub_axis: Option<SubAxis>,
}

/// `:(pre_size)size`, a part of an axis.
#[derive(Clone, Copy)]
pub struct SubAxis {
    /// The product of the sizes of the parts before it.
    pre_size: i64,
    size: i64,
}

impl SubAxis {
    /// The products of the sizes up to its start and up to its end.
    pub fn ends(self) -> [i64; 2] {
        [self.pre_size, self.pre_size.saturating_mul(self.size)]
    }
}

pub struct DimSharding<'t> {
    pub axes: Vec<AxisRef<'t>>,
    /// Whether more axes may be added.
    pub is_open: bool,
}

pub struct Sharding<'t> {
    pub mesh: MeshRef<'t>,
    pub dims: Vec<DimSharding<'t>>,
    /// The axes along which each device holds a term of a sum.
    pub unreduced: Vec<AxisRef<'t>>,
    pub offset: usize,
}

impl<'t> Parser<'t> {
    /// `<["x"=2, "y"=4]>`. An order of devices after the axes is skipped.
    pub fn mesh_axes(&mut self) -> Result<MeshAxes<'t>> {
        self.expect("<")?;
        let axis = |parser: &mut Self| Ok((parser.string()?, parser.expect("=").and_then(|()| parser.integer())?));
        let axes = if self.peek("[") { self.list("[", "]", axis)? } else { Vec::new() };
        self.skip_past(">").map(|()| axes.into())
    }

    /// `<@mesh, [{"x"}, {?}], replicated={"y"}>`.
    pub fn sharding(&mut self) -> Result<Attr<'t>> {
        let offset = self.offset;
        self.expect("<")?;
        let mesh = match self.eat_keyword("mesh") {
            true => MeshRef::Inline(self.mesh_axes()?),
            false => MeshRef::Named(self.symbol()?),
        };
        self.expect(",")?;
        let (dims, mut unreduced) = (self.list("[", "]", |parser| parser.dim_sharding(&mesh))?, Vec::new());
        while self.eat(",") {
            let is_unreduced = self.peek_word() == "unreduced";
            self.key(if is_unreduced { "unreduced" } else { "replicated" })?;
            let axes = self.list("{", "}", |parser| parser.axis(&mesh))?;
            unreduced.extend(axes.into_iter().filter(|_| is_unreduced));
        }
        self.expect(">")?;
        Ok(Attr::Sharding(Sharding { mesh, dims, unreduced, offset }.into()))
    }

    fn dim_sharding(&mut self, mesh: &MeshRef<'t>) -> Result<DimSharding<'t>> {
        let items =
            self.list("{", "}", |parser| if parser.eat("?") { Ok(None) } else { parser.axis(mesh).map(Some) })?;
        // A priority orders Shardy's propagation.
        if self.eat("p") {
            self.integer()?;
        }
        Ok(DimSharding { is_open: items.iter().any(Option::is_none), axes: items.into_iter().flatten().collect() })
    }

    fn axis(&mut self, mesh: &MeshRef<'t>) -> Result<AxisRef<'t>> {
        let mut axis = AxisRef { name: self.string()?, sub_axis: None };
        if self.eat(":") {
            let pre_size = self.expect("(").and_then(|()| self.integer())?;
            let size = self.expect(")").and_then(|()| self.integer())?;
            axis.sub_axis = Some(SubAxis { pre_size, size });
            self.module.sub_axes.push((mesh.clone(), axis.clone()));
        }
        Ok(axis)
    }
}
