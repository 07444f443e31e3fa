//! Serves a whole HTTP app on a free port of this machine, for as long as a test runs.

use std::error::Error;
use std::net::SocketAddr;

use compere_client::HttpTransport;
use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tower_service::Service;

type BoxError = Box<dyn Error + Send + Sync>;

/// An axum `Router`, an `HttpService` or any other tower service, on a loopback port. Calls to it go
/// through its real routes, layers and login. Dropping it stops the app.
///
/// ```
/// use compere::Server;
/// use compere_testing::{ProtocolVersion, TestApp, connect};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let server = Server::builder("shop", "1.0").build().unwrap();
/// let app = TestApp::serve(compere::http::service(server)).await;
/// let client = connect(app.mcp("/mcp").bearer("a-key"), ProtocolVersion::LATEST).await;
/// # }
/// ```
#[derive(Debug)]
pub struct TestApp {
    address: SocketAddr,
    _accepting: JoinSet<()>,
}

impl TestApp {
    /// Starts to serve `app`.
    ///
    /// # Panics
    /// If no port can be had.
    pub async fn serve<S, B>(app: S) -> Self
    where
        S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + 'static,
        B: Body<Data: Send, Error: Into<BoxError>> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a loopback port is free");
        let address = listener.local_addr().expect("a listener has an address");
        let mut accepting = JoinSet::new();
        accepting.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let _ = socket.set_nodelay(true);
                let service = TowerToHyperService::new(app.clone());
                connections
                    .spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
            }
        });
        Self { address, _accepting: accepting }
    }

    /// The URL of `path`, such as `/issues`, for any HTTP client.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// The MCP endpoint at `path`, to connect to. Add a token with `bearer`, or a header with `header`.
    pub fn mcp(&self, path: &str) -> HttpTransport {
        HttpTransport::new(self.url(path))
    }
}
