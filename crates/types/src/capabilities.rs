//! What each side says that it can do.
//!
//! Capabilities are an open set, and peers fill them in odd ways, so they stay JSON objects that
//! are asked questions. No value in one can fail a handshake.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::JsonObject;

macro_rules! capabilities {
    ($(#[$attr:meta])* $name:ident) => {
        $(#[$attr])*
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub JsonObject);

        impl $name {
            /// The value at `path`, if that capability is declared.
            pub fn get(&self, path: &[&str]) -> Option<&Value> {
                get(&self.0, path)
            }

            /// Whether the capability at `path` is declared.
            pub fn has(&self, path: &[&str]) -> bool {
                self.get(path).is_some()
            }

            /// Declares the capability at `path`, with no settings.
            #[must_use]
            pub fn with(mut self, path: &[&str]) -> Self {
                descend(&mut self.0, path);
                self
            }

            /// Sets `key` in the capability at `path`, and so declares that.
            #[must_use]
            pub fn with_setting(mut self, path: &[&str], key: &str, value: impl Into<Value>) -> Self {
                descend(&mut self.0, path).insert(key.to_owned(), value.into());
                self
            }

            /// The settings of the extension `id`, if it is declared.
            pub fn extension(&self, id: &str) -> Option<&Value> {
                self.get(&["extensions", id])
            }
        }
    };
}

capabilities! {
    /// What a client can do.
    ///
    /// ```
    /// let client = compere_types::ClientCapabilities::default().with(&["elicitation", "url"]);
    /// assert!(client.url_elicitation() && !client.form_elicitation());
    /// ```
    ClientCapabilities
}

capabilities! {
    /// What a server offers.
    ServerCapabilities
}

impl ClientCapabilities {
    /// Whether the client can show a form. `"elicitation": {}` means that it can.
    pub fn form_elicitation(&self) -> bool {
        self.has(&["elicitation", "form"]) || self.has(&["elicitation"]) && !self.url_elicitation()
    }

    /// Whether the client can send the user to a URL.
    pub fn url_elicitation(&self) -> bool {
        self.has(&["elicitation", "url"])
    }

    /// Whether the client can sample its model.
    pub fn sampling(&self) -> bool {
        self.has(&["sampling"])
    }

    /// Whether the client can sample its model with tools.
    pub fn sampling_tools(&self) -> bool {
        self.has(&["sampling", "tools"])
    }

    /// Whether the client can list its roots.
    pub fn roots(&self) -> bool {
        self.has(&["roots"])
    }
}

impl ServerCapabilities {
    /// Whether the server has tools.
    pub fn tools(&self) -> bool {
        self.has(&["tools"])
    }

    /// Whether the server has resources.
    pub fn resources(&self) -> bool {
        self.has(&["resources"])
    }

    /// Whether the server has prompts.
    pub fn prompts(&self) -> bool {
        self.has(&["prompts"])
    }

    /// Whether the server completes arguments.
    pub fn completions(&self) -> bool {
        self.has(&["completions"])
    }

    /// Whether the server sends log messages.
    pub fn logging(&self) -> bool {
        self.has(&["logging"])
    }
}

fn get<'a>(object: &'a JsonObject, path: &[&str]) -> Option<&'a Value> {
    let (first, rest) = path.split_first()?;
    let value = rest.iter().try_fold(object.get(*first)?, |value, key| value.get(key))?;
    (!matches!(value, Value::Null | Value::Bool(false))).then_some(value)
}

fn descend<'a>(object: &'a mut JsonObject, path: &[&str]) -> &'a mut JsonObject {
    path.iter().fold(object, |object, key| {
        let value = object.entry(*key).or_insert(Value::Null);
        if !value.is_object() {
            *value = JsonObject::new().into();
        }
        value.as_object_mut().expect("it was just made an object")
    })
}
