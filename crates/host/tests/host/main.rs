//! The cache, groups, config files and composition, through the public API.

mod cache;
mod callers;
mod config;
mod gateway;
mod group;
mod model_tools;
mod mounts;
mod remote;
mod verbatim;

use compere::{Server, Tool};

/// A server whose tools each answer with the server's name and their own.
fn named(server: &str, tools: &[&str]) -> Server {
    let builder = tools.iter().fold(Server::builder(server, "1.0"), |builder, tool| {
        let text = format!("{server}/{tool}");
        builder.tool(Tool::new(*tool, move || std::future::ready(text.clone())))
    });
    builder.build().unwrap()
}
