//! The walk over a model's named parameters, which serves optimisers, saving and target updates.

use alloc::{string::String, vec::Vec};
use core::fmt::{Display, Write};

use super::{AnyParameter, ZeroSizedModule};
use crate::backend::Kernel;
use crate::error::{Error, Result, or_panic};
use crate::pooled::List;

/// Something that holds parameters. Both methods list the same fields in the same order.
/// [`tensor_collection!`](crate::tensor_collection) writes them for a struct.
///
/// ```
/// # use thorndike_engine::{nn::modules, prelude::*};
/// struct Heads {
///     policy: modules::Linear<8, 2>,
///     value: modules::Linear<8, 1>,
/// }
///
/// impl TensorCollection for Heads {
///     fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
///         visitor.field("policy", &self.policy).field("value", &self.value);
///     }
///
///     fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
///         visitor.field("policy", &mut self.policy).field("value", &mut self.value);
///     }
/// }
///
/// let dev = Cpu::default();
/// let heads = Heads { policy: BuildModule::build(&dev), value: BuildModule::build(&dev) };
/// assert_eq!(heads.named_parameters()[2].name, "value.weight");
/// ```
pub trait TensorCollection {
    /// Shows each field that holds parameters to the visitor.
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>);

    /// The same, for writing.
    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>);
}

impl<M: ZeroSizedModule> TensorCollection for M {
    fn visit<'a>(&'a self, _: &mut TensorVisitor<&'a AnyParameter>) {}

    fn visit_mut<'a>(&'a mut self, _: &mut TensorVisitor<&'a mut AnyParameter>) {}
}

/// A part that a model may lack.
impl<M: TensorCollection> TensorCollection for Option<M> {
    fn visit<'a>(&'a self, visitor: &mut TensorVisitor<&'a AnyParameter>) {
        self.iter().for_each(|part| part.visit(visitor));
    }

    fn visit_mut<'a>(&'a mut self, visitor: &mut TensorVisitor<&'a mut AnyParameter>) {
        self.iter_mut().for_each(|part| part.visit_mut(visitor));
    }
}

/// A reference `P` to a parameter, with its dotted path in the model, such as `0.weight`.
#[derive(Debug)]
#[non_exhaustive]
pub struct NamedParameter<P> {
    /// The path. For a sequence of layers it is the one that PyTorch's `Sequential` gives.
    pub name: String,
    /// The parameter.
    pub parameter: P,
}

/// Gathers references `P` to the parameters of a [`TensorCollection`].
#[derive(Debug)]
pub struct TensorVisitor<P> {
    /// The path so far. Updates need no names, and leave this `None` to save the formatting.
    path: Option<String>,
    found: List<NamedParameter<P>>,
}

impl<P> TensorVisitor<P> {
    fn gather(path: Option<String>, walk: impl FnOnce(&mut Self)) -> List<NamedParameter<P>> {
        let mut visitor = Self { path, found: List::with_capacity(16) };
        walk(&mut visitor);
        visitor.found
    }

    pub(super) fn found(&mut self, parameter: P) {
        self.found.push(NamedParameter { name: self.path.clone().unwrap_or_default(), parameter });
    }

    /// Appends `suffix` to the names that `walk` finds.
    pub(super) fn with_suffix(&mut self, suffix: &str, walk: impl FnOnce(&mut Self)) {
        let first = self.found.len();
        walk(self);
        if self.path.is_some() {
            self.found[first..].iter_mut().for_each(|named| named.name.push_str(suffix));
        }
    }

    fn within(&mut self, name: impl Display, walk: impl FnOnce(&mut Self)) -> &mut Self {
        let outer_len = self.path.as_ref().map_or(0, String::len);
        if let Some(path) = &mut self.path {
            let dot = if path.is_empty() { "" } else { "." };
            write!(path, "{dot}{name}").expect("a String takes any text");
        }
        walk(self);
        if let Some(path) = &mut self.path {
            path.truncate(outer_len);
        }
        self
    }
}

impl<'a> TensorVisitor<&'a AnyParameter> {
    /// All of a model's parameters, with empty names.
    pub(crate) fn unnamed_shared<M: TensorCollection + ?Sized>(
        model: &'a M,
    ) -> List<NamedParameter<&'a AnyParameter>> {
        Self::gather(None, |visitor| model.visit(visitor))
    }

    /// Visits a parameter or an inner module.
    pub fn field<M: TensorCollection + ?Sized>(
        &mut self,
        name: impl Display,
        field: &'a M,
    ) -> &mut Self {
        self.within(name, |visitor| field.visit(visitor))
    }
}

impl<'a> TensorVisitor<&'a mut AnyParameter> {
    /// Visits a parameter or an inner module.
    pub fn field<M: TensorCollection + ?Sized>(
        &mut self,
        name: impl Display,
        field: &'a mut M,
    ) -> &mut Self {
        self.within(name, |visitor| field.visit_mut(visitor))
    }

    /// All of a model's parameters, with empty names.
    pub(crate) fn unnamed<M: TensorCollection + ?Sized>(
        model: &'a mut M,
    ) -> List<NamedParameter<&'a mut AnyParameter>> {
        Self::gather(None, |visitor| model.visit_mut(visitor))
    }
}

/// What can be done with any [`TensorCollection`].
pub trait TensorCollectionExt: TensorCollection {
    /// Every parameter and statistic, in the order of the fields.
    fn named_parameters(&self) -> Vec<NamedParameter<&AnyParameter>> {
        TensorVisitor::gather(Some(String::new()), |visitor| self.visit(visitor))
            .into_iter()
            .collect()
    }

    /// Every parameter and statistic, for writing.
    fn named_parameters_mut(&mut self) -> Vec<NamedParameter<&mut AnyParameter>> {
        TensorVisitor::gather(Some(String::new()), |visitor| self.visit_mut(visitor))
            .into_iter()
            .collect()
    }

    /// The number of elements in all parameters, without statistics.
    fn num_parameters(&self) -> usize {
        let parameters =
            TensorVisitor::unnamed_shared(self).into_iter().map(|named| named.parameter);
        parameters.filter(|parameter| !parameter.is_statistic()).map(AnyParameter::elements).sum()
    }

    /// Makes the parameters constants to later forward passes, or undoes that. Gradients still
    /// flow through a frozen model to its input, and none are spent on the model itself.
    fn set_frozen(&mut self, frozen: bool) {
        TensorVisitor::unnamed(self).into_iter().for_each(|named| named.parameter.frozen = frozen);
    }

    /// Moves each parameter the fraction `tau` of the way to `source`'s. A `tau` of 1 is an exact
    /// copy, and statistics are copied whatever it is. If the two models differ in structure,
    /// nothing changes.
    fn soft_update(&mut self, source: &Self, tau: f64) -> Result<()> {
        let sources = TensorVisitor::unnamed_shared(source);
        let targets = TensorVisitor::unnamed(self);
        let alike = |(target, source): (&NamedParameter<&mut AnyParameter>, &NamedParameter<_>)| {
            target.parameter.is_laid_out_like(source.parameter)
        };
        if targets.len() != sources.len() || !targets.iter().zip(sources.iter()).all(alike) {
            return Err(Error::ModelMismatch { op: "soft_update" });
        }
        let Some(threads) = sources.first().map(|first| first.parameter.stored().place().threads())
        else {
            return Ok(());
        };
        // Each copy of a source is followed by a copy of its target, on the same thread.
        let mut blends = List::with_capacity(2 * sources.len());
        for (target, source) in targets.into_iter().zip(sources) {
            let weight = if target.parameter.is_statistic() { 1.0 } else { tau };
            let sources = &source.parameter.copies;
            let targets = target.parameter.copies.at(sources.homes())?;
            blends.extend(
                targets.zip(sources.all()).map(|((home, to), from)| (home, to, from, weight)),
            );
        }
        blends.sort_unstable_by_key(|blend| blend.0);
        threads.at_homes(
            &mut blends,
            |blend| blend.0,
            |(_, target, source, weight)| {
                target.buffer_mut()?.run(Kernel::blend(source.buffer(), *weight))
            },
        )
    }
}

impl<M: TensorCollection + ?Sized> TensorCollectionExt for M {}

/// Starts a model again.
pub trait ResetParams: TensorCollection {
    /// Fallible [`Self::reset_params`].
    fn try_reset_params(&mut self) -> Result<()> {
        TensorVisitor::unnamed(self).into_iter().try_for_each(|named| named.parameter.reset())
    }

    /// Draws every parameter as it was first drawn, from its device's next random numbers, and
    /// clears statistics. Optimisers made for the model still fit it, and keep their moments.
    #[track_caller]
    fn reset_params(&mut self) {
        or_panic(self.try_reset_params());
    }
}

impl<M: TensorCollection + ?Sized> ResetParams for M {}
