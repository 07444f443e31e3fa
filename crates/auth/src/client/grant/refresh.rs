//! The refresh token grant.

use super::Flow;
use crate::Error;
use crate::client::store::Record;

impl Flow<'_> {
    /// Gives the record with new tokens, or with none if the provider is done with the old.
    pub(in crate::client) async fn refresh(
        mut self,
        refresh_token: String,
    ) -> Result<Record, Error> {
        let mut form =
            vec![("grant_type", "refresh_token".into()), ("refresh_token", refresh_token.clone())];
        form.extend(self.scope().filter(|_| self.settings.sends_scope_on_refresh));
        match self.request("the refresh", form).await {
            Ok(mut tokens) => {
                // A provider that does not rotate it need not repeat it.
                tokens.refresh_token.get_or_insert(refresh_token);
                self.record.tokens = Some(tokens);
            }
            Err(Error::Refused { code, description, .. }) => {
                tracing::warn!(
                    code,
                    description,
                    "A refresh was refused, so a new login is needed"
                );
                self.record.tokens = None;
                self.record.client.take_if(|_| code == "invalid_client");
            }
            Err(error) => return Err(error),
        }
        Ok(self.record)
    }
}
