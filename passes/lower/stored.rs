//! How the parts of a [`Program`](super::program::Program) that are interned or shared are written to a file.

use irc_dialects::Name;
use irc_dialects::ir::{ElementType, Origin, Scalar, Type};
use irc_dialects::shape::{Atom, Constraint, Dim, Relation};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A type that is written as a plainer one. Use it as `#[serde(with = "stored")]`.
pub trait Stored {
    type Form: Serialize + for<'de> Deserialize<'de>;
    fn store(&self) -> Self::Form;
    fn restore(form: Self::Form) -> Self;
}

pub fn serialize<T: Stored, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
    value.store().serialize(serializer)
}

pub fn deserialize<'de, T: Stored, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::Form::deserialize(deserializer).map(T::restore)
}

impl<T: Stored> Stored for Vec<T> {
    type Form = Vec<T::Form>;

    fn store(&self) -> Self::Form {
        self.iter().map(T::store).collect()
    }

    fn restore(form: Self::Form) -> Self {
        form.into_iter().map(T::restore).collect()
    }
}

/// A constant, plus terms as coefficients with their factors.
#[derive(Serialize, Deserialize)]
pub struct Polynomial(i64, Vec<(i64, Vec<Factor>)>);

#[derive(Serialize, Deserialize)]
enum Factor {
    Symbol(String),
    Coord(String, i64),
    Function(u8, Polynomial, Polynomial),
}

const FUNCTIONS: [fn(Dim, Dim) -> Atom; 5] = [Atom::FloorDiv, Atom::Mod, Atom::Min, Atom::Max, Atom::Bcast];

impl Stored for Dim {
    type Form = Polynomial;

    fn store(&self) -> Polynomial {
        let factor = |&atom: &Atom| match (atom, atom.operands()) {
            (Atom::Symbol(name), _) => Factor::Symbol(name.to_string()),
            (Atom::Coord(axis, size), _) => Factor::Coord(axis.to_string(), size),
            (_, Some((a, b))) => {
                let function = FUNCTIONS.iter().position(|function| function(a, b) == atom);
                Factor::Function(function.expect("all functions are listed") as u8, a.store(), b.store())
            }
            _ => unreachable!("loop variables exist only inside kernels"),
        };
        let terms = self.terms().iter().map(|term| (term.coefficient, term.atoms.iter().map(factor).collect()));
        Polynomial(self.constant_term(), terms.collect())
    }

    fn restore(Polynomial(constant, terms): Polynomial) -> Dim {
        let factor = |factor| match factor {
            Factor::Symbol(name) => Dim::symbol(&name),
            Factor::Coord(axis, size) => Dim::coord(Name::new(&axis), size),
            Factor::Function(number, a, b) => {
                FUNCTIONS[usize::from(number) % FUNCTIONS.len()](Dim::restore(a), Dim::restore(b)).into()
            }
        };
        let term =
            |(coefficient, factors): (i64, Vec<Factor>)| factors.into_iter().map(factor).product::<Dim>() * coefficient;
        terms.into_iter().map(term).sum::<Dim>() + constant
    }
}

/// Registers have no layout.
impl Stored for Type {
    type Form = (ElementType, Vec<Polynomial>);

    fn store(&self) -> Self::Form {
        (self.element, self.shape.to_vec().store())
    }

    fn restore((element, shape): Self::Form) -> Type {
        Type::new(element, Vec::<Dim>::restore(shape))
    }
}

impl Stored for Scalar {
    type Form = Result<Polynomial, f64>;

    fn store(&self) -> Self::Form {
        match *self {
            Scalar::Int(size) => Ok(size.store()),
            Scalar::Float(value) => Err(value),
        }
    }

    fn restore(form: Self::Form) -> Scalar {
        form.map_or_else(Scalar::Float, |size| Scalar::Int(Dim::restore(size)))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Relation")]
enum RelationForm {
    Equal,
    NotEqual,
    AtMost,
    AtLeast,
    Stretches,
}

#[derive(Serialize, Deserialize)]
pub struct ConstraintForm(Polynomial, #[serde(with = "RelationForm")] Relation, Polynomial, Option<String>);

impl Stored for Constraint {
    type Form = ConstraintForm;

    fn store(&self) -> ConstraintForm {
        ConstraintForm(self.left.store(), self.relation, self.right.store(), self.origin.as_deref().map(str::to_owned))
    }

    fn restore(ConstraintForm(left, relation, right, origin): ConstraintForm) -> Constraint {
        Constraint { left: Dim::restore(left), relation, right: Dim::restore(right), origin: origin.map(Into::into) }
    }
}

/// The place in the source is left out, as the source is.
impl Stored for Origin {
    type Form = (String, String);

    fn store(&self) -> Self::Form {
        (self.operation.to_owned(), self.value.to_string())
    }

    fn restore((operation, value): Self::Form) -> Origin {
        Origin { operation: Name::new(&operation).as_str(), value: value.into(), offset: None }
    }
}
