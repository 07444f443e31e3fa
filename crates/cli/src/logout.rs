//! `logout`: revokes the tokens that are kept for one server, and forgets them.

use std::sync::Arc;

use clap::Args;
use compere_client::Error;
use serde_json::json;

use crate::failure::{Failure, Outcome};
use crate::target::{Address, LoginFlags, Place, no_more};
use crate::terminal::Out;

#[derive(Args)]
pub(crate) struct Logout {
    /// The server's URL
    #[arg(value_name = "URL")]
    words: Vec<String>,
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    login: LoginFlags,
}

impl Logout {
    pub(crate) async fn run(mut self, out: Out) -> Outcome {
        let (Place::Url { url, .. }, _) = self.address.place(&mut self.words)? else {
            return Err(Failure::usage("Only a server with a URL has a login."));
        };
        no_more(&self.words)?;
        let ended = self.login.oauth()?.log_out_all(&url).await;
        let count = ended.map_err(|error| Error::Other(Arc::new(error)))?;
        let text = if count == 0 { "No login was kept for that URL." } else { "Logged out." };
        out.show(&json!({ "logins": count }), text)
    }
}
