//! Optimisers from the dataclasses of `optimizers.py`.

use irc::{Adam, Sgd};
use pyo3::prelude::*;

use crate::call::exception;

#[derive(FromPyObject)]
pub enum Optimizer {
    #[pyo3(annotation = "str")]
    Named(String),
    Adam {
        learning_rate: f64,
        betas: [f64; 2],
        epsilon: f64,
        weight_decay: f64,
    },
    Sgd {
        learning_rate: f64,
        momentum: f64,
        weight_decay: f64,
    },
}

impl TryFrom<Optimizer> for irc::Optimizer {
    type Error = PyErr;

    fn try_from(given: Optimizer) -> PyResult<Self> {
        match given {
            Optimizer::Named(name) => Self::named(&name).map_err(exception),
            Optimizer::Adam { learning_rate, betas, epsilon, weight_decay } => {
                let mut adam = Adam::default();
                (adam.learning_rate, adam.weight_decay) = (learning_rate, weight_decay);
                (adam.betas, adam.epsilon) = (betas, epsilon);
                Ok(Self::Adam(adam))
            }
            Optimizer::Sgd { learning_rate, momentum, weight_decay } => {
                let mut sgd = Sgd::default();
                (sgd.learning_rate, sgd.momentum, sgd.weight_decay) = (learning_rate, momentum, weight_decay);
                Ok(Self::Sgd(sgd))
            }
        }
    }
}
