//! Checks each message that the server sends against its revision's schema, before the client repairs
//! any of it.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use compere_transport::__private::lock;
use compere_transport::{BoxFuture, Error, Exchange, Hints, Incoming, Pauses, Replies};
use compere_types::jsonrpc::{Message, Request};
use compere_types::methods::{Discover, Initialize, Method};
use compere_types::{ProtocolVersion, RawJson, TreeLimit, excerpt};
use futures_util::StreamExt;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use super::shapes;

/// A server must not be able to fill the memory with them.
const MOST_FAULTS: usize = 1000;

/// What the schemas have refused so far, on any connection.
#[derive(Default)]
pub(super) struct Refusals {
    /// Each in the order of its finding, with the revisions that it was seen in.
    faults: Mutex<Vec<(String, BTreeSet<ProtocolVersion>)>>,
    validators: Mutex<HashMap<(String, ProtocolVersion), Validator>>,
}

impl Refusals {
    pub(super) fn all(&self) -> Vec<String> {
        let describe = |(fault, versions): &(String, BTreeSet<ProtocolVersion>)| {
            let versions = Vec::from_iter(versions.iter().rev().map(|version| version.as_str()));
            format!("{fault}.\nRefused by the schema of {}.", versions.join(", "))
        };
        lock(&self.faults).iter().map(describe).collect()
    }

    fn check(&self, method: &str, version: ProtocolVersion, value: &Value) {
        let shape = match value["resultType"].as_str() {
            Some(kind) if version.is_modern() && kind != "complete" => kind,
            _ => method,
        };
        let mut validators = lock(&self.validators);
        let key = (shape.to_owned(), version);
        if !validators.contains_key(&key) {
            let Some(schema) = shapes::schema(shape, version) else { return };
            let options = jsonschema::options().should_validate_formats(true);
            let validator = options.with_format("byte", is_base64).build(&schema);
            validators.insert(key.clone(), validator.expect("each shape is a valid schema"));
        }
        let mut faults = lock(&self.faults);
        for error in validators[&key].iter_errors(value).take(MOST_FAULTS) {
            let fault = format!("{method}{}", describe(&error, value));
            if let Some((_, versions)) = faults.iter_mut().find(|(known, _)| *known == fault) {
                versions.insert(version);
            } else if faults.len() < MOST_FAULTS {
                faults.push((fault, BTreeSet::from([version])));
            }
        }
    }
}

fn is_base64(text: &str) -> bool {
    let digits = Vec::from_iter(text.bytes().filter(|it| !it.is_ascii_whitespace() && *it != b'='));
    BASE64_STANDARD_NO_PAD.decode(digits).is_ok()
}

/// Such as `, at /tools/0/description of "search": null is not of type "string"`.
fn describe(error: &ValidationError<'_>, whole: &Value) -> String {
    let what = error.masked_with(excerpt(&error.instance().to_string()).into_owned()).to_string();
    let place = error.instance_path().to_string();
    if place.is_empty() {
        return format!(": {what}");
    }
    let item = Vec::from_iter(place.split('/').take(3)).join("/");
    match whole.pointer(&item).and_then(|item| item["name"].as_str()) {
        Some(name) => format!(", at {} of {:?}: {what}", excerpt(&place), excerpt(name)),
        None => format!(", at {}: {what}", excerpt(&place)),
    }
}

/// A connection whose messages are checked as they arrive.
pub(super) struct Checked {
    exchange: Arc<dyn Exchange>,
    checker: Arc<Checker>,
}

struct Checker {
    refusals: Arc<Refusals>,
    /// What `initialize` has settled on.
    legacy_version: OnceLock<ProtocolVersion>,
}

impl Checked {
    pub(super) fn new(exchange: Arc<dyn Exchange>, refusals: Arc<Refusals>) -> Self {
        Self { exchange, checker: Arc::new(Checker { refusals, legacy_version: OnceLock::new() }) }
    }
}

impl Checker {
    /// `asked` is the method of the call that `message` came with.
    fn check(&self, message: &Message, asked: &str) {
        let (method, json): (_, RawJson) = match message {
            Message::Request(request) => (request.method(), request.params.to_json()),
            Message::Notification(notice) => (notice.method(), notice.params.to_json()),
            Message::Response(response) => match &response.outcome {
                Ok(result) => (asked, result.clone()),
                Err(_) => return,
            },
        };
        // The client reports what cannot be read at all.
        let Ok(value) = json.decode_within::<Value>(TreeLimit::RESULT) else { return };
        if method == Initialize::NAME {
            let named = value["protocolVersion"].as_str().and_then(ProtocolVersion::named);
            self.legacy_version.get_or_init(|| named.unwrap_or(ProtocolVersion::LATEST_LEGACY));
        }
        // Some legacy servers answer any method that they do not know with an empty result.
        let is_still_probing = asked == Initialize::NAME
            || asked == Discover::NAME && value.get("supportedVersions").is_none();
        match self.legacy_version.get() {
            Some(&version) => self.refusals.check(method, version, &value),
            None if is_still_probing => {}
            None => self.refusals.check(method, ProtocolVersion::LATEST, &value),
        }
    }
}

impl Exchange for Checked {
    fn call(&self, request: Request, hints: Hints) -> Replies {
        let checker = self.checker.clone();
        let method = request.method().to_owned();
        let replies = self.exchange.call(request, hints).inspect(move |reply| {
            if let Ok(message) = reply {
                checker.check(message, &method);
            }
        });
        replies.boxed()
    }

    fn incoming(&self) -> BoxFuture<'_, Incoming> {
        Box::pin(async {
            let checker = self.checker.clone();
            self.exchange
                .incoming()
                .await
                .inspect(move |message| checker.check(message, ""))
                .boxed()
        })
    }

    fn send(&self, message: Message) -> BoxFuture<'_, Result<(), Error>> {
        self.exchange.send(message)
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.exchange.close()
    }

    fn is_closed(&self) -> bool {
        self.exchange.is_closed()
    }

    fn sends_headers(&self) -> bool {
        self.exchange.sends_headers()
    }

    fn pauses(&self) -> Arc<Pauses> {
        self.exchange.pauses()
    }
}
