//! What a client puts up with from a server that is slightly wrong.
//!
//! A client sends exactly what the specification says. It reads anything whose meaning is certain, as
//! long as that makes nothing less safe. Each such case is a [`Quirk`], and is reported to `tracing`
//! under the target [`TARGET`], with the fields `quirk` and `detail`.

mod messages;
mod results;

use std::fmt;

pub use self::messages::{id_as_sent, is_made_up, read_frame};
pub use self::results::{decode, tool_result};

/// The `tracing` target of the reports.
pub const TARGET: &str = "compere::quirk";

macro_rules! quirks {
    ($($variant:ident, $name:literal, $level:ident, $what:literal, $fix:literal;)*) => {
        /// One way in which a server breaks the protocol, and a client goes on all the same.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Quirk {
            $(#[doc = $what] $variant,)*
        }

        impl Quirk {
            /// The quirk whose reports have `name` in their field `quirk`.
            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// What the server has done.
            pub fn description(self) -> &'static str {
                match self {
                    $(Self::$variant => $what,)*
                }
            }

            /// What the server's author should do.
            pub fn fix(self) -> &'static str {
                match self {
                    $(Self::$variant => $fix,)*
                }
            }

            /// Reports it: at WARN if the caller loses something by it, and otherwise at DEBUG.
            pub fn report(self, detail: impl fmt::Display) {
                let detail = detail.to_string();
                let detail = &*compere_types::excerpt(&detail);
                match self {
                    $(Self::$variant => tracing::$level!(target: TARGET, quirk = $name, detail, $what),)*
                }
            }
        }
    };
}

quirks! {
    ProbeRefused, "probe_refused", debug,
        "`server/discover` got HTTP 401, 403 or 502, though `initialize` is let in.",
        "Answer an unknown method with -32601.";
    HandshakeRefused, "handshake_refused", debug,
        "`initialize` was refused, and then taken with an older revision.",
        "Answer any `initialize` with a revision that the server speaks, and ignore unknown capabilities.";
    NotificationAnswered, "notification_answered", debug,
        "A notification was answered with an error.",
        "Never answer a message that has no id. Over HTTP, give it 202.";
    LogLevelIgnored, "log_level_ignored", debug,
        "`logging/setLevel` was not answered in time.",
        "Answer it, or do not declare the `logging` capability.";
    PostOpensOldStream, "post_opens_old_stream", debug,
        "A POST opened the event stream of the old HTTP+SSE transport.",
        "Open that stream only for a GET, and answer a POST to its URL with 405.";
    AnswerMisplaced, "answer_misplaced", debug,
        "An answer came on the GET stream, or in an event that was never ended.",
        "Answer a request in the response to its own POST, and end each event with an empty line.";
    DraftRevision, "draft_revision", debug,
        "`initialize` was answered with 2024-10-07, which was never released.",
        "Answer with a released revision, such as 2024-11-05.";
    EmptyCursor, "empty_cursor", debug,
        "A list's `nextCursor` is empty, and is then refused.",
        "Leave `nextCursor` out of the last page.";
    LostSessionNot404, "lost_session_not_404", debug,
        "A session that the server does not know got HTTP 400 or 401.",
        "Answer 404, which tells clients to initialize again.";
    IdChanged, "id_changed", debug,
        "A request's id came back in another form.",
        "Repeat the id exactly: 2 and \"2\" are different ids.";
    ErrorNamesNoCall, "error_names_no_call", warn,
        "An error has no id, so the call that it is about goes on waiting.",
        "Give an error the id of its request.";
    NotJsonRpc, "not_json_rpc", debug,
        "A message is not valid JSON-RPC, and was repaired.",
        "Write it with a JSON library that refuses NaN, with `jsonrpc`, and with a number as an error's code.";
    NotUnicode, "not_unicode", warn,
        "A message has text that is not Unicode, which was replaced with U+FFFD.",
        "Write UTF-8, and cut strings only between whole characters.";
    WrongType, "wrong_type", debug,
        "A value has the wrong type, and was converted.",
        "Send the type that the specification's schema gives.";
    PartLeftOut, "part_left_out", warn,
        "A part of a result cannot be read, and was left out.",
        "Send the type that the specification's schema gives, or omit that part.";
    ItemLeftOut, "item_left_out", warn,
        "An item cannot be used, and was left out of its list.",
        "Give it the fields that the specification's schema requires.";
    RefNotEscaped, "ref_not_escaped", debug,
        "A `$ref` in an output schema is not a valid URI.",
        "Percent-encode it, as in `#/$defs/Order%20Line`.";
    OutputUnchecked, "output_unchecked", warn,
        "An output schema cannot be compiled, so the output was not validated.",
        "Make it a valid JSON Schema that refers to nothing outside itself.";
    ChallengeMalformed, "challenge_malformed", debug,
        "A challenge to log in is not as RFC 6750 has it.",
        "Send 401, and in `WWW-Authenticate` use commas, double quotes and a whole URL.";
    ResourceMetadataOdd, "resource_metadata_odd", debug,
        "The protected resource metadata is missing or malformed, and the provider was found all the same.",
        "Serve RFC 9728's document, with `resource` and `authorization_servers`, where the challenge says.";
    ProviderAnswerOdd, "provider_answer_odd", debug,
        "An answer of the identity provider is not in OAuth's form.",
        "Have the provider send JSON with the types that the RFCs give.";
}
