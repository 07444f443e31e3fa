//! How the macros read a plain parameter whose type has no schema, through a wrapper that has one.
//!
//! A macro sees only a type's name, and `Date` may be anybody's. So the compiler decides: an inherent
//! constant, which only the wrapped types have, takes the place of a trait's.

use std::marker::PhantomData;

/// Has the constant `IS_WRAPPED`, for a parameter of the type `T`.
#[derive(Debug)]
pub struct Parameter<T>(PhantomData<T>);

/// The answer for most types.
pub trait NotWrapped {
    /// They are read as they are.
    const IS_WRAPPED: bool = false;
}

impl<T> NotWrapped for Parameter<T> {}

/// The type that a parameter is read as.
pub trait Sent<const IS_WRAPPED: bool>: Sized {
    /// That type.
    type As;

    /// Gives the parameter.
    fn from_sent(sent: Self::As) -> Self;
}

impl<T> Sent<false> for T {
    type As = T;

    fn from_sent(sent: T) -> T {
        sent
    }
}
