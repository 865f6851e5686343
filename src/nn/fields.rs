//! Makes a struct a model, from a list of its fields.

/// Implements [`TensorCollection`](crate::nn::TensorCollection) and [`Convert`](crate::nn::Convert)
/// for a struct, which gives it optimisers, files, target updates, `reset_params`, `to_dtype` and
/// `to_device`.
///
/// The struct's generics are any `usize` constants, and then its dtype and its device, which are
/// left out here. List the fields that hold parameters and then, after `;`, any others, which are
/// cloned. If all fields can be built from their types, `+ BuildModule` lets `build_module` build it.
///
/// ```
/// use thorndike_engine::{nn::modules, prelude::*};
///
/// struct Heads<const ACTIONS: usize, E = f32, D = Cpu> {
///     policy: modules::Linear<8, ACTIONS, E, D>,
///     value: modules::Linear<8, 1, E, D>,
/// }
///
/// tensor_collection!(Heads<const ACTIONS> { policy, value } + BuildModule);
///
/// let heads = Cpu::default().build_module::<Heads<3>, f64>().to_dtype::<f32>();
/// assert_eq!(heads.named_parameters()[2].name, "value.weight");
/// ```
#[macro_export]
macro_rules! tensor_collection {
    ($name:ident $(<$(const $size:ident),*>)? { $($field:ident),* $(,)? } + BuildModule) => {
        $crate::tensor_collection!($name $(<$(const $size),*>)? { $($field),* });

        impl<$($(const $size: usize,)*)? E: $crate::shapes::Dtype, D: $crate::tensor::Device<E>>
            $crate::nn::BuildModule<D, E> for $name<$($($size,)*)? E, D>
        {
            fn try_build(device: &D) -> ::core::result::Result<Self, $crate::Error> {
                Ok(Self { $($field: $crate::nn::BuildModule::<D, E>::try_build(device)?),* })
            }
        }

        impl<$($(const $size: usize,)*)? E: $crate::shapes::Dtype, D: $crate::tensor::Device<E>, OldE, OldD>
            $crate::nn::BuildOnDevice<D, E> for $name<$($($size,)*)? OldE, OldD>
        {
            type Built = $name<$($($size,)*)? E, D>;
        }
    };
    ($name:ident $(<$(const $size:ident),*>)? { $($fields:tt)* }) => {
        $crate::tensor_collection!(
            @generic [$($(const $size: usize,)*)?] $name [$($($size,)*)?] [] { $($fields)* }
        );
    };
    // With the generics in full, and the arguments before and after the dtype and the device.
    (
        @generic [$($generics:tt)*] $name:ident [$($before:tt)*] [$($after:tt)*]
        { $($field:ident),* $(,)? $(; $($plain:ident),* $(,)?)? }
    ) => {
        impl<$($generics)* E, D> $crate::nn::TensorCollection for $name<$($before)* E, D, $($after)*> {
            fn visit<'a>(&'a self, visitor: &mut $crate::nn::TensorVisitor<&'a $crate::nn::AnyParameter>) {
                $(visitor.field(stringify!($field), &self.$field);)*
            }

            fn visit_mut<'a>(&'a mut self, visitor: &mut $crate::nn::TensorVisitor<&'a mut $crate::nn::AnyParameter>) {
                $(visitor.field(stringify!($field), &mut self.$field);)*
            }
        }

        $crate::tensor_collection!(
            @convert [$($generics)*] $name [$($before)*] [$($after)*] { $($field),*; $($($plain),*)? }
        );
    };
    (
        @convert [$($generics:tt)*] $name:ident [$($before:tt)*] [$($after:tt)*]
        { $($field:ident),*; $($plain:ident),* }
    ) => {
        impl<$($generics)* E: $crate::shapes::Dtype, D> $crate::nn::Convert for $name<$($before)* E, D, $($after)*> {
            type Converted<To: $crate::nn::Conversion> = $name<$($before)* To::Dtype<E>, To::Device<D>, $($after)*>;

            fn convert<To: $crate::nn::Conversion>(
                &self,
                to: &To,
            ) -> ::core::result::Result<Self::Converted<To>, $crate::Error> {
                Ok($name {
                    $($field: $crate::nn::Convert::convert(&self.$field, to)?,)*
                    $($plain: ::core::clone::Clone::clone(&self.$plain),)*
                })
            }
        }
    };
}
