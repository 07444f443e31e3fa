//! The resource server: a layer that challenges callers, and the verifiers behind it.

mod api_keys;
mod builder;
mod claims;
mod introspection;
mod jwt;
mod keys;
mod layer;
mod protection;
mod static_tokens;
mod verifier;

pub use api_keys::ApiKeys;
pub use builder::ProtectionBuilder;
pub use introspection::Introspection;
pub use jwt::Jwt;
pub use layer::Protected;
pub use protection::Protection;
pub use static_tokens::StaticTokens;
pub use verifier::{Audiences, Rejection, Verifier};
