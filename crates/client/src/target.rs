//! What a client can connect to.

use compere_transport::__private::Once;
use compere_transport::{Connect, Duplex};

/// A server value or any other [`Connect`], a URL, a `Command`, or a [`Duplex`] that is open.
///
/// `Kind` only keeps those apart, and is always inferred.
#[diagnostic::on_unimplemented(
    message = "a client cannot connect to `{Self}`",
    note = "pass a `Server`, a URL, a `std::process::Command`, an `HttpTransport` or a `ChildCommand`",
    note = "a URL needs the `http-client` feature of `compere`, and a command its `stdio` feature. In `compere-client` those are `http` and `child`"
)]
pub trait Target<Kind> {
    /// Gives what makes the connections.
    fn into_connect(self) -> Box<dyn Connect>;
}

pub enum AsConnect {}
pub enum AsDuplex {}

impl<C: Connect> Target<AsConnect> for C {
    fn into_connect(self) -> Box<dyn Connect> {
        Box::new(self)
    }
}

impl<D: Duplex> Target<AsDuplex> for D {
    fn into_connect(self) -> Box<dyn Connect> {
        Box::new(Once::new(self))
    }
}

#[cfg(any(feature = "http", feature = "child"))]
macro_rules! targets {
    ($($feature:literal: $($ty:ty),* => |$target:ident| $connect:expr;)*) => {$($(
        #[cfg(feature = $feature)]
        impl Target<()> for $ty {
            fn into_connect(self) -> Box<dyn Connect> {
                let $target = self;
                Box::new($connect)
            }
        }
    )*)*};
}

#[cfg(any(feature = "http", feature = "child"))]
targets! {
    "http": &str, String, &String => |url| crate::HttpTransport::new(url);
    "child": std::process::Command => |command| crate::ChildCommand::from(command);
    "child": &std::process::Command, &mut std::process::Command => |command| crate::ChildCommand::new(command);
}
