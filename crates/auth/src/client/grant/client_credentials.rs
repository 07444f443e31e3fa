//! The client credentials grant: a program acts for itself.

use super::Flow;
use crate::Error;
use crate::client::store::Tokens;

impl Flow<'_> {
    pub(super) async fn client_credentials(&self) -> Result<Tokens, Error> {
        let mut form = vec![("grant_type", "client_credentials".into())];
        form.extend(self.scope());
        self.request("the client's credentials", form).await
    }
}
