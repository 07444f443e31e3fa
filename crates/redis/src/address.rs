//! Reads a Redis URL, and opens sockets to it.
//!
//! TLS is set up here, since `redis` takes the process's default crypto provider, and panics in a
//! program that has two.

use std::fmt;
use std::io;
use std::sync::Arc;

use redis::{ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo};
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::Error;

pub(crate) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Socket for S {}

#[derive(Clone)]
pub(crate) struct Address {
    host: String,
    port: u16,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    pub(crate) login: RedisConnectionInfo,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self, Error> {
        let unfit = || {
            Error(
                "write it as redis://user:password@host:6379/0, or with rediss:// for TLS. Only the \
                 host is required. Percent-encode any of `/?#%` in the password"
                    .into(),
            )
        };
        let (rest, is_tls) = match url.split_once("://") {
            Some(("redis" | "valkey", rest)) => (rest, false),
            Some(("rediss" | "valkeys", rest)) => (rest, true),
            _ => return Err(unfit()),
        };
        // What stands before one of these in a password would be read as the host, and be logged.
        if rest.contains(['?', '#']) {
            return Err(unfit());
        }
        let info = format!("redis://{rest}").into_connection_info().map_err(|_| unfit())?;
        let ConnectionAddr::Tcp(host, port) = info.addr().clone() else { return Err(unfit()) };
        let tls = match is_tls {
            true => Some((connector(None)?, host.clone().try_into().map_err(|_| unfit())?)),
            false => None,
        };
        Ok(Self { host, port, tls, login: info.redis_settings().clone() })
    }

    /// Another server of the same deployment. Over TLS it must have a certificate for the same name.
    pub(crate) fn at(&self, host: &str, port: u16) -> Self {
        Self { host: host.into(), port, ..self.clone() }
    }

    pub(crate) fn with_client_certificate(&self, chain: &[u8], key: &[u8]) -> Result<Self, Error> {
        let Some((_, name)) = &self.tls else {
            return Err(Error("a client certificate needs TLS, so start it with rediss://".into()));
        };
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain).collect();
        let (Ok(chain), Ok(key)) = (chain, PrivateKeyDer::from_pem_slice(key)) else {
            return Err(Error(
                "its client certificate and key must be PEM, with no password".into(),
            ));
        };
        Ok(Self { tls: Some((connector(Some((chain, key)))?, name.clone())), ..self.clone() })
    }

    pub(crate) async fn open(&self) -> io::Result<Box<dyn Socket>> {
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
        socket.set_nodelay(true)?;
        Ok(match &self.tls {
            Some((connector, name)) => Box::new(connector.connect(name.clone(), socket).await?),
            None => Box::new(socket),
        })
    }
}

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

fn connector(identity: Option<Identity>) -> Result<TlsConnector, Error> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_platform_verifier())
        .map_err(|error| {
            Error(format!(
                "TLS cannot be set up ({error}). Install the system's CA certificates, or name a \
                 file of them in SSL_CERT_FILE"
            ))
        })?;
    let config = match identity {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key).map_err(|error| {
            Error(format!(
                "its client certificate must be X.509 version 3, and match its key ({error})"
            ))
        })?,
        None => builder.with_no_client_auth(),
    };
    Ok(Arc::new(config).into())
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
