//! The builder's settings and limits.

use std::sync::Arc;
use std::time::Duration;

use compere_seal::Clock;
use compere_types::jsonrpc::Limits;
use compere_types::{CacheHint, Icon, Principal, Versions};

use crate::core::ErrorType;
use crate::{Call, ExplainError, Fleet, ServerBuilder};

/// Declares setters that each store one of the core's settings.
macro_rules! setters {
    ($($(#[$attr:meta])* $name:ident($($value:ident: $ty:ty)?) => |$settings:ident| $store:expr;)*) => {
        impl ServerBuilder {$(
            $(#[$attr])*
            #[must_use]
            pub fn $name(mut self $(, $value: $ty)?) -> Self {
                let $settings = &mut self.blueprint.settings;
                $store;
                self
            }
        )*}
    };
}

setters! {
    /// Sets the server's name for people.
    title(title: impl Into<String>) => |s| s.info.title = Some(title.into());
    /// Says what the server does.
    description(text: impl Into<String>) => |s| s.info.description = Some(text.into());
    /// Sets the server's home page.
    website_url(url: impl Into<String>) => |s| s.info.website_url = Some(url.into());
    /// Adds an icon.
    icon(icon: Icon) => |s| s.info.icons.get_or_insert_default().push(icon);
    /// Tells a model how to use this server.
    instructions(text: impl Into<String>) => |s| s.instructions = Some(text.into());
    /// Serves only these revisions. The default is all of them.
    protocol_versions(versions: impl Into<Versions>) => |s| s.versions = versions.into();
    /// Splits lists into pages of this many items. By default a list is one page, as many hosts
    /// read only the first, unless it would come near the size limit of a message.
    page_size(items: usize) => |s| s.page_size = items.max(1);
    /// Lets clients cache the lists and `server/discover`. By default they may not.
    list_cache(hint: CacheHint) => |s| s.list_cache = hint;
    /// Declares tools, resources and prompts even while there are none, for a server that adds
    /// them later. By default a server declares the kinds that it has.
    dynamic() => |s| s.is_dynamic = true;
    /// Takes tool arguments only as sent. By default `"5"` passes for `5`, and `null` for nothing,
    /// where the schema would refuse them.
    strict_arguments() => |s| s.arguments.is_strict = true;
    /// Drops these keys from any tool's arguments, for hosts that add keys such as `toolCallId`.
    ignore_keys(keys: impl IntoIterator<Item = impl Into<String>>)
        => |s| s.arguments.ignored.extend(keys.into_iter().map(Into::into));
    /// Lets any tool be called with keys that it does not have. A misspelt `dry_run` then goes
    /// unnoticed, which is why the default is to refuse them.
    accept_unknown_keys() => |s| s.arguments.accepts_unknown = true;
    /// Answers a call of an unknown tool with error -32602. By default it gets a failed result,
    /// which the model can read.
    unknown_tool_as_protocol_error() => |s| s.unknown_tool_is_protocol_error = true;

    /// Sets the bytes that the server may hold for its peers, all together: bodies being read, calls,
    /// unread answers, sessions, streams and tasks. The default is 256 MiB, or eight times
    /// `max_message_size` if that is more.
    memory_budget(bytes: usize) => |s| s.memory_budget = Some(bytes);
    /// Sets the limits on messages and on calls in flight.
    limits(limits: Limits) => |s| s.limits = limits;
    /// Sets how many streams of changes one principal, or all the anonymous callers, may have open.
    /// The default is 10,000.
    max_listen_streams(count: usize) => |s| s.max_listen_streams = count;
    /// Sets how many resources one stream or session may subscribe to. The default is 1,024.
    max_subscriptions(count: usize) => |s| s.max_subscriptions = count;
    /// Sets the bytes in a URI that a client names. The default is 8,192.
    max_uri_length(bytes: usize) => |s| s.max_uri_length = bytes;

    /// Names the service that sealed state is for. The default is the server's name; set this if
    /// that may change, or if services of one name share keys.
    audience(audience: impl Into<String>) => |s| s.audience = Some(audience.into());
    /// Says whom sealed state is bound to. The default is the id of the call's `Principal`.
    identify(identify: impl Fn(&Call) -> Option<String> + Send + Sync + 'static)
        => |s| s.identify = Some(Box::new(identify));
    /// Says which [`Tenant`](crate::Tenant) a principal belongs to, as by a claim of its token. By
    /// default each principal is a tenant of its own, named by its id.
    tenant_of(tenant_of: impl Fn(&Principal) -> Option<String> + Send + Sync + 'static)
        => |s| s.tenant_of = Some(Box::new(tenant_of));
    /// Sets the clock by which sealed state expires, for tests.
    clock(clock: impl Clock) => |s| s.clock = Arc::new(clock);
    /// Sets how long the user has to answer one round of questions. The default is ten minutes.
    round_timeout(timeout: Duration) => |s| s.round_timeout = timeout.min(Duration::from_secs(u32::MAX.into()));
    /// Sets how many rounds of questions one call may have. The default is 10.
    max_rounds(count: u32) => |s| s.max_rounds = count;
    /// Sets the bytes in one sealed state, and in a result that is kept for a round that is sent
    /// again. The default is 256 KiB.
    max_state_size(bytes: usize) => |s| s.max_state_size = bytes;
    /// Lets replicas share keys without a store of spent flows. A confirmation that is sent again, to
    /// another replica or after a restart, then runs its tool again.
    dangerously_allow_repeated_actions() => |s| s.allows_repeated_actions = true;
}

impl ServerBuilder {
    /// Has errors of the type `E` [explain themselves](ExplainError). It is needed only if no `#[tool]`,
    /// `#[resource]` or `#[prompt]` has `E` in its return type.
    #[must_use]
    pub fn error_type<E: ExplainError>(self) -> Self {
        self.blueprint.settings.error_types.add(ErrorType::of::<E>());
        self
    }

    /// Sets how long an idle legacy session is kept. The default is 24 hours.
    #[must_use]
    pub fn session_idle_timeout(mut self, timeout: Duration) -> Self {
        self.sessions.idle_timeout = timeout;
        self
    }

    /// Sets how many different changes may wait for one stream before it is closed as too slow. The
    /// default is 1,024.
    #[must_use]
    pub fn max_waiting_changes(mut self, count: usize) -> Self {
        self.changes.max_waiting_changes = count;
        self
    }

    /// Makes this server one of several replicas. By default it stands alone.
    #[must_use]
    pub fn fleet(mut self, fleet: Fleet) -> Self {
        self.fleet = fleet;
        self
    }
}
