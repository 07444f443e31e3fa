//! Decides which calls are the upstream's, and gives them the names that it knows.

use compere_server::{Call, HandlerError, Page, Reply, Source, Subscription};
use compere_types::{
    CompleteParams, ErrorCode, PromptInfo, Reference, ResourceInfo, ResourceTemplateInfo,
    ServerCapabilities, ToolInfo,
};

use super::Remote;

type Lookup = Result<Option<Reply>, HandlerError>;
type Listing<T> = Result<Page<T>, HandlerError>;

impl Source for Remote {
    fn capabilities(&self) -> ServerCapabilities {
        self.shared.server_capabilities()
    }

    async fn list_tools(&self, call: &Call, cursor: Option<&str>) -> Listing<ToolInfo> {
        Ok(self.list(call, cursor).await?)
    }

    async fn list_prompts(&self, call: &Call, cursor: Option<&str>) -> Listing<PromptInfo> {
        Ok(self.list(call, cursor).await?)
    }

    async fn list_resources(&self, call: &Call, cursor: Option<&str>) -> Listing<ResourceInfo> {
        Ok(self.list(call, cursor).await?)
    }

    async fn list_templates(
        &self,
        call: &Call,
        cursor: Option<&str>,
    ) -> Listing<ResourceTemplateInfo> {
        Ok(self.list(call, cursor).await?)
    }

    async fn call_tool(&self, call: &Call, name: &str) -> Lookup {
        self.forward_named(call, name).await
    }

    async fn get_prompt(&self, call: &Call, name: &str) -> Lookup {
        self.forward_named(call, name).await
    }

    async fn read_resource(&self, call: &Call, _: &str) -> Lookup {
        if !self.shared.server_capabilities().resources() {
            return Ok(None);
        }
        match self.forward(call, call.params().clone()).await {
            Ok(reply) => Ok(Some(reply)),
            Err(mut error) => {
                // A modern upstream has another code for this, which a legacy caller would not know.
                if error.is_resource_not_found() {
                    error.code = ErrorCode::RESOURCE_NOT_FOUND;
                }
                Err(error.into())
            }
        }
    }

    async fn complete(&self, call: &Call, asked: &CompleteParams) -> Lookup {
        let mut reference = asked.reference.clone();
        let is_of_a_prompt = matches!(reference, Reference::Prompt(_));
        if let Reference::Prompt(prompt) = &mut reference {
            let Some(name) = self.prefix.strip(&prompt.name) else { return Ok(None) };
            prompt.name = name.into();
        } else if !self.shared.server_capabilities().completions() {
            return Ok(None);
        }
        let mut params = call.params().clone();
        params.fields.insert("ref", serde_json::json!(reference));
        match self.forward(call, params).await {
            // A template does not say whose it is, so another mount may have it.
            Err(error)
                if !is_of_a_prompt
                    && !self.prefix.is_empty()
                    && error.code == ErrorCode::INVALID_PARAMS =>
            {
                Ok(None)
            }
            outcome => Ok(Some(outcome?)),
        }
    }

    async fn subscribe(
        &self,
        call: &Call,
        subscription: &mut Subscription,
    ) -> Result<(), HandlerError> {
        self.changes.publish_to(call);
        if self.shared.server_capabilities().resources() {
            let watching = self.changes.watch(subscription.filter.uris()).await?;
            subscription.hold(watching);
        }
        Ok(())
    }
}

impl Remote {
    async fn forward_named(&self, call: &Call, name: &str) -> Lookup {
        let Some(name) = self.prefix.strip(name) else { return Ok(None) };
        let mut params = call.params().clone();
        params.fields.insert("name", name);
        Ok(Some(self.forward(call, params).await?))
    }
}
