//! Authorization on both sides, through the public API, against a mock provider on loopback.

mod binding;
mod challenges;
mod discovery;
mod grants;
mod login;
mod network;
mod outbound;
mod pages;
mod provider;
mod provider_habits;
mod recipes;
mod recovery;
mod refresh;
mod scopes;
mod store;
mod support;
mod verifiers;
