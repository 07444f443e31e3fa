//! How a person is shown the provider's page, and how its answer comes back.

use std::fmt;

use compere_security::__private::is_loopback_host;
use url::Url;

use super::loopback::Loopback;
use super::{Hook, hook};
use crate::fetch::shown;
use crate::{BoxError, Error};

/// The part of a login that involves a person.
#[derive(Clone)]
pub struct Login {
    way: Way,
    redirect_uri: Option<String>,
}

#[derive(Clone)]
enum Way {
    /// The hook shows the page, and the answer comes to a port of this machine.
    Loopback(Hook<String, ()>),
    /// The hook also gets the answer.
    Custom(Hook<String, String>),
}

/// A login whose redirect URI is settled.
pub(super) enum Visit<'a> {
    Loopback(Box<Loopback>, &'a Hook<String, ()>),
    Custom(&'a str, &'a Hook<String, String>),
}

impl Login {
    /// Opens the user's browser, and takes the answer on a loopback port. Where there is no
    /// browser, it prints the URL to stderr.
    pub fn browser() -> Self {
        Self::loopback(|url| async move {
            // A thread of its own, since a text browser holds it for as long as it runs.
            std::thread::Builder::new().spawn(move || {
                if webbrowser::open(&url).is_err() {
                    eprintln!("To log in, open this in a browser on this machine:\n{url}");
                }
            })?;
            Ok(())
        })
    }

    /// Has `show` put the URL of the provider's page before the user, and takes the answer on a
    /// loopback port.
    pub fn loopback<F>(show: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        Self { way: Way::Loopback(hook(show)), redirect_uri: None }
    }

    /// Leaves both halves to `visit`, as a web app must. It is given the URL of the provider's page,
    /// and gives the whole URL at `redirect_uri` to which the user came back.
    pub fn custom<F>(
        redirect_uri: impl Into<String>,
        visit: impl Fn(String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        Self { way: Way::Custom(hook(visit)), redirect_uri: Some(redirect_uri.into()) }
    }

    /// Takes the answer at `uri`, such as `http://127.0.0.1:3000/callback`, for a client that was
    /// registered with it. By default any free port is used, and the same one next time if it can be.
    #[must_use]
    pub fn redirect_uri(self, uri: impl Into<String>) -> Self {
        Self { redirect_uri: Some(uri.into()), ..self }
    }

    /// `last` is the redirect URI that the client is registered with, if it is.
    pub(super) async fn prepare(&self, last: Option<&str>) -> Result<Visit<'_>, Error> {
        Ok(match (&self.way, self.redirect_uri.as_deref()) {
            (Way::Custom(visit), uri) => Visit::Custom(secure(uri.unwrap_or_default())?, visit),
            (Way::Loopback(show), Some(uri)) => {
                Visit::Loopback(Loopback::at(uri).await?.into(), show)
            }
            (Way::Loopback(show), None) => {
                Visit::Loopback(Loopback::anywhere(last).await?.into(), show)
            }
        })
    }
}

/// An app's own scheme stays on the device, as a loopback address does.
fn secure(uri: &str) -> Result<&str, Error> {
    let is_secure =
        |url: Url| url.scheme() != "http" || url.host_str().is_some_and(is_loopback_host);
    Url::parse(uri).is_ok_and(is_secure).then_some(uri).ok_or_else(|| {
        Error::Setup(format!(
            "The redirect URI {:?} would expose the login. Use a whole https URL, or one on this \
             machine.",
            shown(uri)
        ))
    })
}

impl Visit<'_> {
    pub(super) fn redirect_uri(&self) -> &str {
        match self {
            Self::Loopback(loopback, _) => &loopback.uri,
            Self::Custom(uri, _) => uri,
        }
    }

    /// Sends the user to `page`, and gives the query of the redirect that follows.
    pub(super) async fn run(self, page: Url, state: &str) -> Result<String, Error> {
        let failed = |error: BoxError| Error::Login(error.to_string());
        match self {
            // Together, since a hook may not return until the page has had its answer.
            Self::Loopback(loopback, show) => tokio::select! {
                biased;
                query = loopback.answer(state) => query,
                Err(error) = show(page.into()) => Err(failed(error)),
            },
            Self::Custom(_, visit) => {
                let back = visit(page.into()).await.map_err(failed)?;
                let before_fragment = back.trim().split('#').next().unwrap_or_default();
                Ok(before_fragment.split_once('?').unwrap_or_default().1.into())
            }
        }
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("redirect_uri", &self.redirect_uri).finish_non_exhaustive()
    }
}
