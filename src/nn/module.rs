//! The forward pass.

use core::fmt::Display;

use crate::backend::Unary;
use crate::error::or_panic;

/// A function with parameters, in its behaviour for evaluation.
pub trait Module<Input> {
    /// What the forward pass gives.
    type Output;
    /// How it can fail. The built-in layers use [`Error`](crate::Error).
    type Error: Display;

    /// Fallible [`Self::forward`].
    fn try_forward(&self, input: Input) -> Result<Self::Output, Self::Error>;

    /// Applies the module. If the input has a tape, the parameters get gradients.
    #[track_caller]
    fn forward(&self, input: Input) -> Self::Output {
        or_panic(self.try_forward(input))
    }

    /// Fallible [`Self::forward_training`]. A module of your own that holds dropout or batch norm
    /// overrides this, and calls the same method of its parts.
    fn try_forward_training(&self, input: Input) -> Result<Self::Output, Self::Error> {
        self.try_forward(input)
    }

    /// Applies the module in training mode, through a reference that threads can share. Dropout
    /// acts, and batch norm uses the batch's statistics. If the input has a tape, those go with the
    /// gradients, and the optimiser's step blends them into the running ones.
    #[track_caller]
    fn forward_training(&self, input: Input) -> Self::Output {
        or_panic(self.try_forward_training(input))
    }

    #[doc(hidden)]
    fn role(&self) -> Role {
        Role::Other
    }

    /// The forward pass within a sequence, which may have fused this layer with a neighbour.
    #[doc(hidden)]
    fn try_forward_fused(&self, input: Input, _: Fusion) -> Result<Self::Output, Self::Error> {
        self.try_forward(input)
    }

    /// No layer that fuses has a training mode of its own.
    #[doc(hidden)]
    fn try_forward_fused_training(
        &self,
        input: Input,
        fusion: Fusion,
    ) -> Result<Self::Output, Self::Error> {
        match fusion.0 {
            Some(_) => self.try_forward_fused(input, fusion),
            None => self.try_forward_training(input),
        }
    }
}

/// A function with parameters, in its behaviour for training.
pub trait ModuleMut<Input> {
    /// What the forward pass gives.
    type Output;
    /// How it can fail. The built-in layers use [`Error`](crate::Error).
    type Error: Display;

    /// Fallible [`Self::forward_mut`].
    fn try_forward_mut(&mut self, input: Input) -> Result<Self::Output, Self::Error>;

    /// Applies the module, which may update statistics of its own.
    #[track_caller]
    fn forward_mut(&mut self, input: Input) -> Self::Output {
        or_panic(self.try_forward_mut(input))
    }

    #[doc(hidden)]
    fn role_mut(&self) -> Role {
        Role::Other
    }

    #[doc(hidden)]
    fn try_forward_fused_mut(
        &mut self,
        input: Input,
        _: Fusion,
    ) -> Result<Self::Output, Self::Error> {
        self.try_forward_mut(input)
    }
}

/// Marks a [`Module`] that behaves the same in training, which makes it a [`ModuleMut`].
pub trait NonMutableModule {}

/// Marks a layer without parameters. It is its own builder, and has nothing to walk over.
pub trait ZeroSizedModule: Default {}

impl<Input, M: NonMutableModule + Module<Input>> ModuleMut<Input> for M {
    type Output = M::Output;
    type Error = M::Error;

    fn try_forward_mut(&mut self, input: Input) -> Result<M::Output, M::Error> {
        self.try_forward(input)
    }

    fn role_mut(&self) -> Role {
        self.role()
    }

    fn try_forward_fused_mut(
        &mut self,
        input: Input,
        fusion: Fusion,
    ) -> Result<M::Output, M::Error> {
        self.try_forward_fused(input, fusion)
    }
}

/// What a layer can do with its neighbours in a sequence.
#[derive(Clone, Copy)]
pub enum Role {
    /// Ends in a matrix product, which can apply the next layer's activation.
    Product,
    /// An activation that a product can apply.
    Activation(Fusion),
    /// Runs on its own.
    Other,
}

/// The activation, if any, that has moved into the product before it. The product applies it, and
/// the activation layer passes its input on. The bits are the same as without the move.
#[derive(Clone, Copy)]
pub struct Fusion(pub(super) Option<Unary>);

impl Fusion {
    /// For the layer at `index`, given the role at any index.
    pub(super) fn at(index: usize, role: impl Fn(usize) -> Option<Role>) -> Self {
        let starting_at = |first: usize| match (role(first)?, role(first + 1)?) {
            (Role::Product, Role::Activation(fusion)) => Some(fusion),
            _ => None,
        };
        starting_at(index).or_else(|| starting_at(index.checked_sub(1)?)).unwrap_or(Self(None))
    }
}
