//! The questions that a resolver can ask.

use std::fmt;
use std::marker::PhantomData;
use std::pin::{Pin, pin};
use std::sync::{Arc, MutexGuard};
use std::task::{Context, Poll};

use compere_schema::{Formats, JsonSchema, UnknownKeys, Validator};
use compere_transport::__private::lock;
use compere_transport::BoxFuture;
use compere_types::{
    ClientCapabilities, CreateMessageParams, CreateMessageResult, ElicitAction, ElicitParams,
    ElicitResult, FormSchema, InputKind, InputRequest, JsonObject, ListRootsResult, RawJson, Root,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Round;
use super::round_state::RoundState;
use crate::core::handler::{Failure, sealed};
use crate::core::{Call, HandlerError, Needs, Param, Resolving};

/// Asks the client's user, model or workspace. Only a resolver can take one.
///
/// A resolver runs again from its start on every round, and may be dropped at any question. So it
/// must change nothing: that is the body's work. Each question has a key, which names it across
/// rounds; one that is used again, as in a loop, asks again. Questions that are awaited together, as with `tokio::join!`, go out in one round.
///
/// ```
/// use compere_server::{Ask, Resolved, Server, ToolError, tool};
///
/// async fn confirm(ask: Ask) -> Result<u32, ToolError> {
///     let price = ask.memo("price", async { Ok::<_, ToolError>(40) }).await?;
///     ask.confirm("pay", format!("Pay {price}?")).await?;
///     Ok(price)
/// }
///
/// /// Buys a ticket.
/// #[tool(resolver = confirm)]
/// async fn buy(Resolved(price): Resolved<u32>) -> String {
///     format!("Paid {price}.")
/// }
///
/// Server::builder("tickets", "1.0").tool(buy).build()?;
/// # Ok::<(), compere_server::BuildError>(())
/// ```
#[derive(Clone)]
pub struct Ask(pub(super) Arc<Round>);

/// A form that fills in a `T`. Only a resolver can take one.
///
/// It is a parameter so that `build()` can check `T`. Its fields may be strings, numbers, `bool`s,
/// enums of unit variants, lists of such enums, and `Option`s of those. Never ask for a password or
/// a key in a form: use [`Ask::visit`].
pub struct Form<T>(Ask, PhantomData<fn() -> T>);

/// A question's answer, to be awaited. If the user declines, it is an error that ends the call.
#[must_use = "a question is not asked until it is awaited"]
pub struct Question<T>(BoxFuture<'static, Result<T, HandlerError>>);

/// What an answer comes to: a value, a refusal, or the reason that it is not valid.
type Reading<T> = Result<Result<T, ElicitAction>, String>;

impl Ask {
    /// What the client can be asked. Asking for more fails the call with -32021.
    pub fn client(&self) -> ClientCapabilities {
        self.state().client.clone()
    }

    /// Asks the user for a yes. A no counts as declining.
    pub fn confirm(&self, key: impl Into<String>, message: impl Into<String>) -> Question<()> {
        // A field, because some hosts accept a form with none without showing it.
        let field = json!({ "type": "boolean", "title": "Confirm" });
        let form = FormSchema::empty().required_field("confirm", field);
        self.question(key, ElicitParams::form(message, form).into(), |answer| {
            let values = match accepted(answer)? {
                Ok(values) => values,
                Err(action) => return Ok(Err(action)),
            };
            match values.get("confirm").and_then(Value::as_bool) {
                Some(true) => Ok(Ok(())),
                Some(false) => Ok(Err(ElicitAction::Decline)),
                None => Err("confirm: expected true or false".into()),
            }
        })
    }

    /// Asks the user to fill in a form that is known only at run time. For one that a struct
    /// describes, take a [`Form`].
    pub fn fill(
        &self,
        key: impl Into<String>,
        message: impl Into<String>,
        form: FormSchema,
    ) -> Question<JsonObject> {
        match serde_json::to_value(&form).and_then(serde_json::from_value) {
            Ok(schema) => self.form(key, message, form, schema),
            Err(error) => Question::failed(error.into()),
        }
    }

    /// Asks the user to open `url`, for what must not pass through the client, such as a login.
    ///
    /// A yes means only that the user agreed to go. Check afterwards that the visit did its work,
    /// and that the visitor was the same user.
    pub fn visit(
        &self,
        key: impl Into<String>,
        message: impl Into<String>,
        url: impl Into<String>,
    ) -> Question<()> {
        self.question(key, ElicitParams::visit(message, url).into(), |answer| {
            Ok(accepted(answer)?.map(drop))
        })
    }

    /// Asks the client's model to write a message, perhaps with tools.
    pub fn sample(
        &self,
        key: impl Into<String>,
        request: CreateMessageParams,
    ) -> Question<CreateMessageResult> {
        self.question(key, request.into(), |answer| parse(answer).map(Ok))
    }

    /// Asks for the directories that the client lets servers work in.
    pub fn roots(&self, key: impl Into<String>) -> Question<Vec<Root>> {
        let question = InputKind::Roots(Some(compere_types::Empty::new())).into();
        self.question(key, question, |answer| {
            parse::<ListRootsResult>(answer).map(|list| Ok(list.roots))
        })
    }

    /// Runs `compute` on the first round, and gives the same value on every later one. The value
    /// travels sealed: the client can neither read nor change it.
    pub async fn memo<T, E>(
        &self,
        key: impl Into<String>,
        compute: impl Future<Output = Result<T, E>>,
    ) -> Result<T, HandlerError>
    where
        T: Serialize + DeserializeOwned,
        E: Into<HandlerError>,
    {
        let key = key.into();
        if let Some(value) = self.state().memo(&key)? {
            return Ok(serde_json::from_value(value)?);
        }
        let mut compute = pin!(compute);
        let mut busy = Some(Busy::new(self));
        let computed = std::future::poll_fn(|context| {
            let waits = self.state().waits;
            let polled = compute.as_mut().poll(context);
            // A memo that waits for an answer cannot finish in this round.
            if self.state().waits != waits {
                busy = None;
            }
            polled
        });
        let value = serde_json::to_value(computed.await.map_err(Into::into)?)?;
        Ok(serde_json::from_value(self.state().remember(key, value))?)
    }

    fn form<T: DeserializeOwned + Send + 'static>(
        &self,
        key: impl Into<String>,
        message: impl Into<String>,
        form: FormSchema,
        schema: JsonObject,
    ) -> Question<T> {
        let validator = match Validator::new(schema, Formats::Check) {
            Ok(validator) => validator,
            Err(error) => return Question::failed(error.into()),
        };
        self.question(key, ElicitParams::form(message, form.clone()).into(), move |answer| {
            let mut values = match accepted(answer)? {
                Ok(values) => values,
                Err(action) => return Ok(Err(action)),
            };
            // A field that the form did not show is not the user's to set.
            values.retain(|key, _| form.properties.0.iter().any(|(name, _)| name == key));
            form.fill_defaults(&mut values);
            let mut values = Value::from(values);
            compere_schema::convert(validator.schema(), &mut values);
            let values = RawJson::from(values);
            let decoded = validator.check(&values).and_then(|()| compere_schema::decode(&values));
            decoded.map(Ok).map_err(|violation| violation.to_string())
        })
    }

    fn question<T: Send + 'static>(
        &self,
        key: impl Into<String>,
        question: InputRequest,
        read: impl Fn(&Value) -> Reading<T> + Send + 'static,
    ) -> Question<T> {
        let ask = self.clone();
        let key = key.into();
        Question(Box::pin(async move {
            let relay = ask.0.relay.as_ref();
            // The roots are the same however often they are asked for. A yes must count only once.
            let is_shared = relay.is_some() || matches!(question.kind, InputKind::Roots(_));
            let key = if is_shared { key } else { ask.state().key_of_next_use(key) };
            let mut shown = question.clone();
            let mut tries = 0;
            loop {
                let answer = match relay {
                    Some(relay) => Some(relay.answer(&key, &shown, tries).await?),
                    None => ask.state().answer(&key, &question)?,
                };
                match answer.map(|answer| (read(&answer), answer)) {
                    Some((Ok(reading), answer)) => {
                        ask.state().pin(&key, answer);
                        let has_begun = relay.is_some();
                        return reading.map_err(|action| {
                            HandlerError(Failure::Declined { key, action, has_begun })
                        });
                    }
                    Some((Err(reason), _)) => {
                        tracing::debug!(key, "An answer is not valid, and is asked for again");
                        shown = question.clone();
                        tries += 1;
                        if let InputKind::Elicit(params) = &mut shown.kind {
                            params.message +=
                                &format!("\n\nThe last answer was not valid: {reason}");
                        }
                    }
                    None => {}
                }
                if relay.is_none() {
                    ask.state().ask(key, shown)?;
                    return std::future::pending().await;
                }
            }
        }))
    }

    fn state(&self) -> MutexGuard<'_, RoundState> {
        lock(&self.0.state)
    }
}

fn parse<T: DeserializeOwned>(answer: &Value) -> Result<T, String> {
    T::deserialize(answer).map_err(|error| compere_types::describe_json_error(&error))
}

fn accepted(answer: &Value) -> Reading<JsonObject> {
    let result: ElicitResult = parse(answer)?;
    Ok(match result.action {
        ElicitAction::Accept => Ok(result.content.unwrap_or_default()),
        action => Err(action),
    })
}

/// Holds the round open while a memo is computed.
struct Busy<'a>(&'a Ask);

impl<'a> Busy<'a> {
    fn new(ask: &'a Ask) -> Self {
        ask.state().busy_memos += 1;
        Self(ask)
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.busy_memos -= 1;
        state.wake_driver();
    }
}

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Form<T> {
    /// Shows the form with `message`. An answer that is not a valid `T` is asked for again.
    pub fn ask(&self, key: impl Into<String>, message: impl Into<String>) -> Question<T> {
        // The type's own schema may have rules that a form cannot show, such as a pattern.
        let schema = compere_schema::input_schema::<T>(UnknownKeys::Accept);
        match compere_schema::form_schema::<T>() {
            Ok(form) => self.0.form(key, message, form, schema),
            Err(error) => Question::failed(error.into()),
        }
    }
}

impl<T: Send + 'static> Question<T> {
    pub(super) fn new(
        answer: impl Future<Output = Result<T, HandlerError>> + Send + 'static,
    ) -> Self {
        Self(Box::pin(answer))
    }

    pub(super) fn failed(error: HandlerError) -> Self {
        Self::new(std::future::ready(Err(error)))
    }

    /// Gives `None` if the user declines or dismisses the question, and lets the call go on.
    pub fn optional(self) -> Question<Option<T>> {
        Question(Box::pin(async move {
            match self.await {
                Err(error) if error.declined().is_some() => Ok(None),
                answer => answer.map(Some),
            }
        }))
    }
}

impl<T> Future for Question<T> {
    type Output = Result<T, HandlerError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(context)
    }
}

impl sealed::Param for Ask {}
impl<T> sealed::Param for Form<T> {}

impl Param<Resolving> for Ask {
    fn declare(_: &mut Needs) {}

    fn extract(call: &Call) -> Result<Self, HandlerError> {
        Ok(Self(super::extract::round(call)?.clone()))
    }
}

impl<T: DeserializeOwned + JsonSchema + Send + 'static> Param<Resolving> for Form<T> {
    fn declare(needs: &mut Needs) {
        let schema = compere_schema::input_schema::<T>(UnknownKeys::Accept);
        let faults = [
            compere_schema::form_schema::<T>().err(),
            Validator::new(schema, Formats::Check).err(),
        ];
        needs.faults.extend(faults.iter().flatten().map(ToString::to_string));
    }

    fn extract(call: &Call) -> Result<Self, HandlerError> {
        Ok(Self(Ask::extract(call)?, PhantomData))
    }
}

impl<T> From<Ask> for Form<T> {
    fn from(ask: Ask) -> Self {
        Self(ask, PhantomData)
    }
}

impl<T> Clone for Form<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl fmt::Debug for Ask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ask").field(&self.0.flow).finish()
    }
}

impl<T> fmt::Debug for Form<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Form<{}>", std::any::type_name::<T>())
    }
}

impl<T> fmt::Debug for Question<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Question<{}>", std::any::type_name::<T>())
    }
}
