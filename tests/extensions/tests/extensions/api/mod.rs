//! The extension API of both roles.

mod clashes;
mod client;
mod layers;
mod methods;

use std::sync::{Arc, Mutex};

use compere::client::{ClientBuilder, ClientExtension};
use compere::server::{Extension, ServerBuilder};
use compere::types::methods::{Method, Notice};
use compere::types::{ProtocolVersion, Versions};
use compere::{Client, Server};
use serde::{Deserialize, Serialize};

use crate::support::host;

const PAGE: &str = include_str!("../../../../../docs/extensions/writing.md");
const ID: &str = "com.example/echo";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Word {
    word: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Said {
    said: String,
}

enum Echo {}

impl Method for Echo {
    const NAME: &'static str = "com.example/echo.say";
    const VERSIONS: Versions = Versions::only(ProtocolVersion::V2026_07_28);
    const NAME_PARAM: Option<&'static str> = Some("word");
    type Params = Word;
    type Result = Said;
}

enum Heard {}

impl Notice for Heard {
    const NAME: &'static str = "com.example/echo.heard";
    const VERSIONS: Versions = Versions::ALL;
    type Params = Word;
}

fn word(word: &str) -> Word {
    Word { word: word.into() }
}

fn echo() -> Extension {
    Extension::new(ID).method::<Echo, _>(|Word { word }, _| async { Ok(Said { said: word }) })
}

fn base() -> ServerBuilder {
    Server::builder("base", "1.0")
}

fn declaring() -> ClientBuilder {
    host().extension(ClientExtension::new(ID))
}

async fn connect(client: ClientBuilder, server: ServerBuilder) -> Client {
    client.connect(server.build().unwrap()).await.unwrap()
}

/// What happened, in order.
#[derive(Clone, Default)]
struct Trace(Arc<Mutex<Vec<String>>>);

impl Trace {
    fn note(&self, event: impl Into<String>) {
        self.0.lock().unwrap().push(event.into());
    }

    fn take(&self) -> String {
        std::mem::take(&mut *self.0.lock().unwrap()).join(" ")
    }
}

fn twice<T: Clone>(value: T) -> (T, T) {
    (value.clone(), value)
}
