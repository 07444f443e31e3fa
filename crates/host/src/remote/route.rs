//! Decides which calls are the upstream's, and gives them the names that it knows.

use std::sync::Arc;

use compere_server::{Call, FromCall, Next, Reply, Server};
use compere_types::methods::{
    CallTool, Complete, Discover, GetPrompt, Initialize, ListPrompts, ListResourceTemplates,
    ListResources, ListTools, Listen, Method, ReadResource, Subscribe,
};
use compere_types::{CompleteParams, ErrorCode, ErrorObject, ListenParams, Reference};

use super::Remote;
use super::forward::UPSTREAM_FAILED;

type Outcome = Result<Reply, ErrorObject>;

impl Remote {
    pub(super) async fn route(self: Arc<Self>, call: Call, next: Next) -> Outcome {
        self.changes.publish_to(|| Server::from_call(&call).ok());
        let has_resources = || self.shared.server_capabilities().resources();
        match call.method() {
            CallTool::NAME | GetPrompt::NAME => {
                let name = call.name().and_then(|it| self.prefix.strip(&it).map(str::to_owned));
                let Some(name) = name else { return next.run(call).await };
                let mut params = call.params().clone();
                params.fields.insert("name", name.as_str());
                self.forward(&call, params).await
            }
            ReadResource::NAME if has_resources() => self.read(call, next).await,
            Complete::NAME => self.complete(call, next).await,
            ListTools::NAME => self.list::<compere_types::ToolInfo>(call, next).await,
            ListPrompts::NAME => self.list::<compere_types::PromptInfo>(call, next).await,
            ListResources::NAME => self.list::<compere_types::ResourceInfo>(call, next).await,
            ListResourceTemplates::NAME => {
                self.list::<compere_types::ResourceTemplateInfo>(call, next).await
            }
            Listen::NAME if has_resources() => {
                let params = call.params().decode::<ListenParams>().unwrap_or_else(|_| {
                    // The server itself words the refusal.
                    ListenParams::new(compere_types::SubscriptionFilter::new())
                });
                let _watching = self.changes.watch(params.notifications.uris()).await?;
                next.run(call).await
            }
            Subscribe::NAME if has_resources() => {
                let uri = call.params().fields.get_str("uri").map(String::from);
                let reply = next.run(call).await?;
                // A layer is not told when a legacy session ends, so this watch stays.
                self.changes.watch(uri.as_slice()).await?.keep();
                Ok(reply)
            }
            Discover::NAME | Initialize::NAME if self.prefix.is_empty() => {
                let mut reply = next.run(call).await?;
                if let Reply::Discover(result) = &mut reply {
                    let upstream = self.shared.server_capabilities();
                    let kinds = ["tools", "prompts", "resources", "completions"];
                    let is_absent = |kind: &str| kinds.contains(&kind) && !upstream.has(&[kind]);
                    result.capabilities.0.retain(|kind, _| !is_absent(kind));
                }
                Ok(reply)
            }
            _ => next.run(call).await,
        }
    }

    /// A URI does not say whose it is, so each is asked in turn.
    async fn read(&self, call: Call, next: Next) -> Outcome {
        if is_retry(&call) && self.open_state(&call).await.is_ok() {
            return self.forward(&call, call.params().clone()).await;
        }
        let failure = match next.run(call.clone()).await {
            Err(error) if is_unknown(&error) && !is_retry(&call) => None,
            Err(error) if error.message == UPSTREAM_FAILED && !is_retry(&call) => Some(error),
            outcome => return outcome,
        };
        // The one that failed may be the one that has it.
        self.forward(&call, call.params().clone()).await.map_err(|error| match failure {
            Some(failure) if is_unknown(&error) => failure,
            _ => error,
        })
    }

    async fn complete(&self, call: Call, next: Next) -> Outcome {
        let Ok(CompleteParams { mut reference, .. }) = call.params().decode() else {
            return next.run(call).await;
        };
        let can_complete = self.shared.server_capabilities().completions();
        if let Reference::Prompt(prompt) = &mut reference {
            let Some(name) = self.prefix.strip(&prompt.name) else { return next.run(call).await };
            prompt.name = name.into();
        } else {
            match next.run(call.clone()).await {
                Err(error) if can_complete && is_unknown(&error) => {}
                outcome => return outcome,
            }
        }
        let mut params = call.params().clone();
        params.fields.insert("ref", serde_json::json!(reference));
        self.forward(&call, params).await
    }
}

fn is_retry(call: &Call) -> bool {
    call.params().fields.get("requestState").is_some()
}

fn is_unknown(error: &ErrorObject) -> bool {
    error.code == ErrorCode::INVALID_PARAMS || error.is_resource_not_found()
}
