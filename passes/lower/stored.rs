//! How the parts of a [`LoweredProgram`](super::program::LoweredProgram) that are interned or shared are written to the
//! cache of an artefact.

use std::cell::RefCell;

use indexmap::IndexSet;
use irc_dialects::Name;
use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Origin, Scalar, Type};
use irc_dialects::shape::{Atom, Constraint, Dim, Named, Relation};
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

thread_local! {
    /// The named sizes that the stream has defined so far. Written out at each use, they would double with each layer.
    static DEFINED: RefCell<IndexSet<Named>> = RefCell::default();
}

/// Must enclose the writing or reading of each stream.
pub fn in_one_stream<T>(work: impl FnOnce() -> T) -> T {
    DEFINED.take();
    work()
}

/// A constant, plus terms as coefficients with their factors.
#[derive(Serialize, Deserialize)]
pub struct Polynomial(i64, Vec<(i64, Vec<AtomForm>)>);

#[derive(Serialize, Deserialize)]
enum AtomForm {
    Symbol(String),
    Coord(String, i64),
    Function(u8, Polynomial, Polynomial),
    /// The first use of a named size.
    Definition(Box<AtomForm>),
    /// A later one, by the order of the definitions.
    Defined(usize),
}

const FUNCTIONS: [fn(Dim, Dim) -> Atom; 5] = [Atom::FloorDiv, Atom::Mod, Atom::Min, Atom::Max, Atom::Bcast];

impl AtomForm {
    fn of(atom: Atom) -> AtomForm {
        match (atom, atom.operands()) {
            (Atom::Symbol(name), _) => AtomForm::Symbol(name.to_string()),
            (Atom::Coord(axis, size), _) => AtomForm::Coord(axis.to_string(), size),
            (Atom::Named(named), _) => {
                if let Some(number) = DEFINED.with_borrow(|defined| defined.get_index_of(&named)) {
                    return AtomForm::Defined(number);
                }
                let definition = AtomForm::of(named.definition());
                DEFINED.with_borrow_mut(|defined| defined.insert(named));
                AtomForm::Definition(Box::new(definition))
            }
            (_, Some((a, b))) => {
                let function = FUNCTIONS.iter().position(|function| function(a, b) == atom);
                AtomForm::Function(function.expect("all functions are listed") as u8, a.store(), b.store())
            }
            _ => unreachable!("loop variables exist only inside kernels"),
        }
    }

    fn into_atom(self) -> Atom {
        match self {
            AtomForm::Symbol(name) => Atom::Symbol(Name::new(&name)),
            AtomForm::Coord(axis, size) => Atom::Coord(Name::new(&axis), size),
            AtomForm::Function(number, a, b) => FUNCTIONS[usize::from(number)](Dim::restore(a), Dim::restore(b)),
            AtomForm::Definition(definition) => {
                let named = Named::new(definition.into_atom());
                DEFINED.with_borrow_mut(|defined| defined.insert(named));
                Atom::Named(named)
            }
            AtomForm::Defined(number) => Atom::Named(DEFINED.with_borrow(|defined| defined[number])),
        }
    }
}

impl Stored for Dim {
    type Form = Polynomial;

    fn store(&self) -> Polynomial {
        let factors = |atoms: &[Atom]| atoms.iter().copied().map(AtomForm::of).collect();
        let terms = self.terms().iter().map(|term| (term.coefficient, factors(&term.atoms)));
        Polynomial(self.constant_term(), terms.collect())
    }

    fn restore(Polynomial(constant, terms): Polynomial) -> Dim {
        let product =
            |factors: Vec<AtomForm>| factors.into_iter().map(|form| Dim::from(form.into_atom())).product::<Dim>();
        terms.into_iter().map(|(coefficient, factors)| product(factors) * coefficient).sum::<Dim>() + constant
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

#[derive(Serialize, Deserialize)]
pub enum ScalarForm {
    Int(Polynomial),
    Float(f64),
}

impl Stored for Scalar {
    type Form = ScalarForm;

    fn store(&self) -> Self::Form {
        match *self {
            Scalar::Int(size) => ScalarForm::Int(size.store()),
            Scalar::Float(value) => ScalarForm::Float(value),
        }
    }

    fn restore(form: Self::Form) -> Scalar {
        match form {
            ScalarForm::Int(size) => Scalar::Int(Dim::restore(size)),
            ScalarForm::Float(value) => Scalar::Float(value),
        }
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

impl Stored for Origin {
    type Form = (String, String, Option<usize>);

    fn store(&self) -> Self::Form {
        (self.operation.to_owned(), self.value.to_string(), self.offset)
    }

    fn restore((operation, value, offset): Self::Form) -> Origin {
        Origin { operation: Name::new(&operation).as_str(), value: value.into(), offset }
    }
}
