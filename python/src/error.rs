//! Errors on their way to `_errors.py`, which chooses what the user sees.

use std::fmt::Display;

use pyo3::exceptions::{PyException, PyValueError};
use pyo3::{PyErr, create_exception};
use thorndike::envs::gymnasium::Exception;
use thorndike::{Error, RunError};

create_exception!(
    _native,
    Failure,
    PyException,
    "Its arguments are the message, whether it is a refusal, and the handle of an env's exception."
);

pub fn failure(error: impl Into<RunError>) -> PyErr {
    let error = error.into();
    let handle = error.find::<Exception>().map_or("", Exception::handle).to_owned();
    Failure::new_err((error.to_string(), !matches!(error.kind(), Error::Failed(_)), handle))
}

pub fn invalid(problem: impl Display) -> PyErr {
    PyValueError::new_err(problem.to_string())
}
