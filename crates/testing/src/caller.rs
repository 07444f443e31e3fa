//! Calls a server in this process as an authenticated caller would.

use std::sync::Arc;

use compere_server::{RequestContext, Server};
use compere_transport::{BoxFuture, Connect, Error, Exchange};
use compere_types::Principal;
use compere_types::jsonrpc::Limits;
use http::{Extensions, HeaderMap, HeaderName, HeaderValue};

/// A server, with what a transport would have said of its caller. Connect to it in the server's place.
///
/// ```
/// use compere::{Principal, Server};
/// use compere_testing::{Caller, ProtocolVersion, connect};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let server = Server::builder("shop", "1.0").build().unwrap();
/// let ada = Caller::of(&server).principal(Principal::new("ada")).header("accept-language", "fr");
/// let client = connect(ada, ProtocolVersion::LATEST).await;
/// # }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Caller {
    server: Server,
    headers: HeaderMap,
    extensions: Extensions,
}

impl Caller {
    /// An anonymous caller of `server`.
    pub fn of(server: &Server) -> Self {
        Self { server: server.clone(), headers: HeaderMap::new(), extensions: Extensions::new() }
    }

    /// Says who is calling.
    pub fn principal(self, principal: Principal) -> Self {
        self.extension(principal)
    }

    /// Adds a header, which handlers find in `Call::headers`.
    ///
    /// # Panics
    /// If HTTP does not allow that name or value.
    #[track_caller]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        let name =
            HeaderName::try_from(name).expect("a header's name must be one that HTTP allows");
        let value =
            HeaderValue::try_from(value).expect("a header's value must be one that HTTP allows");
        self.headers.append(name, value);
        self
    }

    /// Adds a value, as an HTTP app's layer would, which handlers find in `Call::extensions`.
    pub fn extension<T: Clone + Send + Sync + 'static>(mut self, value: T) -> Self {
        self.extensions.insert(value);
        self
    }
}

impl Connect for Caller {
    fn connect(&self, limits: Limits) -> BoxFuture<'_, Result<Arc<dyn Exchange>, Error>> {
        let context = RequestContext::from_parts(self.headers.clone(), self.extensions.clone());
        Box::pin(async move { self.server.called_with(context).connect(limits).await })
    }
}
