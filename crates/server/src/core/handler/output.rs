//! What tools, resources and prompts may return.

use compere_schema::JsonSchema;
use compere_types::{
    CallToolResult, Content, GetPromptResult, InputRequired, JsonObject, PromptMessage, RawJson,
    ReadResourceResult, ResourceContents,
};
use serde::Serialize;

use crate::core::{HandlerError, Prompt, Reply, Resource, Tool};

/// What a handler of that `Kind` may return.
///
/// | Kind | Types |
/// |---|---|
/// | [`Tool`] | text, [`Json<T>`], a number, `bool`, `()`, `Content`, `Vec<Content>`, `CallToolResult` |
/// | [`Resource`] | text, `Vec<u8>`, [`Json<T>`], `ResourceContents` or a `Vec` of them, `ReadResourceResult`, and an `Option` of any |
/// | [`Prompt`] | text, `PromptMessage` or a `Vec` of them, `GetPromptResult` |
///
/// Each may also be inside a `Result` or a [`Step`].
#[diagnostic::on_unimplemented(
    message = "a `{Kind}` cannot return `{Self}`",
    label = "this return type",
    note = "return a `String`, or wrap a list or a struct in `Json(..)`; a struct needs `#[derive(Serialize, JsonSchema)]`",
    note = "the error of a `Result` must be `HandlerError`, or any `std::error::Error`"
)]
pub trait Output<Kind>: Send + 'static {
    /// The schema of the structured output, for a tool that has one.
    fn schema() -> Option<JsonObject> {
        None
    }

    /// Makes the reply.
    fn into_reply(self) -> Result<Reply, HandlerError>;
}

/// A value that goes out as JSON. From a tool it is structured output, whose schema comes from `T`,
/// with a copy as text.
#[derive(Debug, Clone)]
pub struct Json<T>(pub T);

/// The result of a handler that asks its questions by hand, as a gateway must.
///
/// Most handlers should use a resolver. This one runs again on every round, and reads what has come
/// back from [`Answers`](crate::Answers). Its state is sealed on the way.
#[derive(Debug, Clone)]
pub enum Step<T> {
    /// The call is complete.
    Done(T),
    /// The client must answer, and call again.
    Ask(InputRequired),
}

impl<Kind, T: Output<Kind>> Output<Kind> for Step<T> {
    fn schema() -> Option<JsonObject> {
        T::schema()
    }

    fn into_reply(self) -> Result<Reply, HandlerError> {
        match self {
            Self::Done(output) => output.into_reply(),
            Self::Ask(questions) => Ok(Reply::InputRequired(questions)),
        }
    }
}

impl<Kind, T: Output<Kind>, E: Into<HandlerError> + Send + 'static> Output<Kind> for Result<T, E> {
    fn schema() -> Option<JsonObject> {
        T::schema()
    }

    fn into_reply(self) -> Result<Reply, HandlerError> {
        self.map_err(Into::into)?.into_reply()
    }
}

impl<T: Serialize + JsonSchema + Send + 'static> Output<Tool> for Json<T> {
    fn schema() -> Option<JsonObject> {
        Some(compere_schema::output_schema::<T>())
    }

    fn into_reply(self) -> Result<Reply, HandlerError> {
        let json = RawJson::encode(&self.0)?;
        Ok(Reply::Tool(
            CallToolResult::new([Content::text(json.as_str())]).structured_content(json),
        ))
    }
}

impl<T: Serialize + Send + 'static> Output<Resource> for Json<T> {
    fn into_reply(self) -> Result<Reply, HandlerError> {
        let text = serde_json::to_string(&self.0)?;
        unnamed().mime_type("application/json").text(text).into_reply()
    }
}

/// `None` is a resource that does not exist.
impl<T: Output<Resource>> Output<Resource> for Option<T> {
    fn into_reply(self) -> Result<Reply, HandlerError> {
        self.ok_or_else(|| HandlerError::not_found("Resource not found"))?.into_reply()
    }
}

/// Contents whose URI is filled in later, from the request.
fn unnamed() -> ResourceContents {
    ResourceContents::new("")
}

macro_rules! outputs {
    ($kind:ident: $($($ty:ty),+ => |$value:pat_param| $result:expr;)*) => {$($(
        impl Output<$kind> for $ty {
            fn into_reply(self) -> Result<Reply, HandlerError> {
                let $value = self;
                Ok(Reply::$kind($result))
            }
        }
    )+)*};
}

outputs! { Tool:
    CallToolResult => |result| result;
    Vec<Content> => |blocks| CallToolResult::new(blocks);
    Content => |block| CallToolResult::new([block]);
    String, &'static str => |text| CallToolResult::new([Content::text(text)]);
    () => |()| CallToolResult::new([]);
}

outputs! { Resource:
    ReadResourceResult => |result| result;
    Vec<ResourceContents> => |parts| ReadResourceResult::new(parts);
    ResourceContents => |part| ReadResourceResult::new([part]);
    String, &'static str => |text| ReadResourceResult::new([unnamed().text(text)]);
    Vec<u8>, &'static [u8] => |bytes| ReadResourceResult::new([unnamed().binary(bytes)]);
}

outputs! { Prompt:
    GetPromptResult => |result| result;
    Vec<PromptMessage> => |messages| GetPromptResult::new(messages);
    PromptMessage => |message| GetPromptResult::new([message]);
    String, &'static str => |text| GetPromptResult::new([PromptMessage::user(text)]);
}

macro_rules! scalars {
    ($($ty:ty)*) => {$(
        impl Output<Tool> for $ty {
            fn schema() -> Option<JsonObject> {
                <Json<Self> as Output<Tool>>::schema()
            }

            fn into_reply(self) -> Result<Reply, HandlerError> {
                Output::<Tool>::into_reply(Json(self))
            }
        }
    )*};
}

scalars!(bool i8 i16 i32 i64 isize u8 u16 u32 u64 usize f32 f64);
