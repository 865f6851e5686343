//! The caller's interpreter, as the host of Gymnasium envs. `_host.py` is the other end.

use std::ffi::OsString;
use std::thread::{self, ThreadId};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use thorndike::envs::gymnasium::Host;

use crate::interrupt;

pub struct Caller {
    host: Py<PyAny>,
    interpreter: OsString,
    thread: ThreadId,
    is_main_thread: bool,
}

impl Caller {
    pub fn new(host: Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self {
            interpreter: host.getattr("interpreter")?.extract()?,
            is_main_thread: host.getattr("is_main_thread")?.extract()?,
            thread: thread::current().id(),
            host: host.unbind(),
        })
    }
}

fn attached<T>(call: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, String> {
    Python::try_attach(|py| call(py).map_err(|error| error.value(py).to_string()))
        .unwrap_or_else(|| Err("the interpreter is shutting down".into()))
}

impl Host for Caller {
    fn interpreter(&self) -> OsString {
        self.interpreter.clone()
    }

    fn is_own_thread(&self) -> bool {
        thread::current().id() == self.thread
    }

    fn is_abandoned(&self) -> bool {
        self.is_main_thread && interrupt::is_repeated()
    }

    fn answer(&self, message: &mut Vec<u8>) -> Result<(), String> {
        attached(|py| {
            let call = (PyBytes::new(py, message),);
            let answer = self.host.bind(py).call_method1(pyo3::intern!(py, "answer"), call)?;
            message.clear();
            message.extend_from_slice(answer.extract()?);
            Ok(())
        })
    }

    fn pack(&self, settings: &str) -> Result<String, String> {
        attached(|py| self.host.bind(py).call_method1("pack", (settings,))?.extract())
    }
}
