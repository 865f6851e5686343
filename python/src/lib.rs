//! `thorndike._native`: the calls that the Python package is written on. Settings cross as RON,
//! and observations and actions as the bytes that the Gymnasium bridge uses.

#![cfg(feature = "bindings")]

mod error;
mod experiment;
mod host;
mod interrupt;
mod policy;
mod run;

use std::ffi::OsString;

use pyo3::prelude::*;
use thorndike::Registry;
use thorndike::envs::gymnasium::MODULES;

/// Runs the `thorndike` command, and gives its exit status.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| thorndike::thorndike_main_with(&Registry::standard(), arguments))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("BRIDGE", MODULES.to_vec())?;
    module.add("Failure", module.py().get_type::<error::Failure>())?;
    module.add_class::<experiment::Experiment>()?;
    module.add_class::<policy::Policy>()?;
    module.add_class::<policy::PolicyState>()?;
    module.add_class::<run::Run>()?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(interrupt::count_interrupts, module)?)?;
    module.add_function(wrap_pyfunction!(interrupt::forget_interrupts, module)?)?;
    module.add_function(wrap_pyfunction!(interrupt::stop_run, module)?)
}
