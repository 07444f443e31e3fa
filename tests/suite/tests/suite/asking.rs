//! Resolvers, as an author and a user see them in every era.

use std::sync::{Arc, Mutex};

use compere::client::{ClientBuilder, Error};
use compere::server::{Answers, ServerBuilder, Step};
use compere::types::{
    CreateMessageParams, CreateMessageResult, ElicitParams, ElicitResult, ErrorObject, FormSchema,
    InputRequired, JsonObject, Role, Root, SamplingBlock, SamplingMessage, ToolInfo,
    ToolUseContent,
};
use compere::{
    Ask, Form, HandlerError, JsonSchema, Prompt, Resolved, Resource, Server, State, Tool, schemars,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

type Outcome<T = String> = Result<T, HandlerError>;

/// A tool that answers with what its resolver gave.
fn teller() -> Tool {
    Tool::new("tell", |Resolved(text): Resolved<String>| async { text })
}

fn server(tool: Tool) -> ServerBuilder {
    Server::builder("asking", "1").state(Runs::default()).tool(tool)
}

/// A client whose user gives `answers` in turn, and the questions that it was shown.
fn answering<const N: usize>(
    answers: [ElicitResult; N],
) -> (ClientBuilder, Arc<Mutex<Vec<ElicitParams>>>) {
    let shown = Arc::new(Mutex::new(Vec::new()));
    let seen = shown.clone();
    let client = client().on_elicitation(move |question| {
        let mut seen = seen.lock().unwrap();
        seen.push(question);
        std::future::ready(
            answers.get(seen.len() - 1).cloned().ok_or(ErrorObject::internal("Asked too often")),
        )
    });
    (client, shown)
}

#[tokio::test]
async fn only_a_yes_lets_the_body_run() {
    matrix(async |cell| {
        let runs = Runs::default();
        let no = ElicitResult::accept(json!({ "confirm": false }));
        let (user, shown) = answering([ElicitResult::decline(), no, ElicitResult::cancel(), yes()]);
        let client = cell.connect(user, &shop(&runs).build().unwrap()).await;
        for verb in ["declined", "declined", "dismissed"] {
            let refused = client.call_tool("buy", ()).await.unwrap().into_result().unwrap_err();
            assert_has(refused, &format!("The user {verb} the question 'pay'."));
        }
        assert_eq!(client.call_tool("buy", ()).await.unwrap().text(), "Purchase 1.");
        assert_eq!(
            Vec::from_iter(shown.lock().unwrap().iter().map(|asked| &asked.message)),
            ["Pay?"; 4]
        );
    })
    .await;
}

#[tokio::test]
async fn a_resolver_can_handle_a_decline_and_ask_something_else() {
    async fn haggle(ask: Ask) -> Outcome {
        if ask.confirm("full", "Pay 10?").optional().await?.is_some() {
            return Ok("full".into());
        }
        confirm(ask).await.map(|()| "reduced".into())
    }

    matrix(async |cell| {
        let (user, _) = answering([ElicitResult::decline(), yes()]);
        let client = cell.connect(user, &server(teller().resolver(haggle)).build().unwrap()).await;
        assert_eq!(client.call_tool("tell", ()).await.unwrap().text(), "reduced");
    })
    .await;
}

#[tokio::test]
async fn prompts_and_resources_ask_too_and_what_was_asked_is_never_cached() {
    matrix(async |cell| {
        let cache = compere::types::CacheHint::public(std::time::Duration::from_secs(9));
        let server = Server::builder("s", "1")
            .prompt(Prompt::new("p", || async { "prompt" }).resolver(confirm))
            .resource(
                Resource::new("app://r", "r", || async { "resource" })
                    .resolver(confirm)
                    .cache(cache),
            );
        let (user, _) = answering([yes(), yes(), ElicitResult::decline()]);
        let client = cell.connect(user, &server.build().unwrap()).await;
        assert_eq!(client.get_prompt("p", ()).await.unwrap().text(), "prompt");
        let read = client.read_resource("app://r").await.unwrap();
        assert_eq!((read.text().as_str(), read.ttl_ms.unwrap_or(0)), ("resource", 0));
        assert_has(protocol_error(client.read_resource("app://r").await), "The user declined");
    })
    .await;
}

#[derive(Debug, Deserialize, JsonSchema)]
enum Side {
    /// Hot.
    Soup,
    /// Cold.
    Salad,
}

#[derive(Deserialize, JsonSchema)]
struct Table {
    #[schemars(range(min = 1, max = 8))]
    #[serde(default = "two")]
    guests: u8,
    first: Side,
    sides: Vec<Side>,
}

fn two() -> u8 {
    2
}

#[tokio::test]
async fn a_form_is_typed_and_an_invalid_answer_is_asked_again() {
    async fn table(form: Form<Table>) -> Outcome {
        let Table { guests, first, sides } = form.ask("table", "Which table?").await?;
        Ok(format!("{guests} {first:?} {sides:?}"))
    }

    matrix(async |cell| {
        // A form of an old revision has a tick box for each option.
        let (key, ticked) = match cell.version >= LEGACY {
            true => ("sides", json!(["Salad"])),
            false => ("sides:Salad", json!(true)),
        };
        let valid = json!({ "first": "Soup", key: ticked, "unshown": 1 });
        let invalid = json!({ "first": "Soup", key: ticked, "guests": 9 });
        let (user, shown) = answering([invalid, valid].map(ElicitResult::accept));
        let client = cell.connect(user, &server(teller().resolver(table)).build().unwrap()).await;
        assert_eq!(client.call_tool("tell", ()).await.unwrap().text(), "2 Soup [Salad]");

        let shown = shown.lock().unwrap();
        assert_has(&shown[1].message, "guests: expected at most 8, got 9");
        let fields = &shown[0].requested_schema.as_ref().unwrap().properties.0;
        assert_eq!(
            [&fields[0].0, &fields[1].0, &fields.last().unwrap().0],
            ["guests", "first", key]
        );
        assert_eq!(fields[1].1.get("oneOf").is_some(), cell.version >= LEGACY);
    })
    .await;
}

async fn ask_all(ask: Ask) -> Outcome {
    let hello = CreateMessageParams::new([SamplingMessage::user("Hello")], 10);
    let with_tools = hello.clone().tools([ToolInfo::new("look", JsonObject::new())]);
    let ((), said, used, roots) = tokio::try_join!(
        ask.visit("login", "Log in.", "https://example.com/login"),
        ask.sample("say", hello),
        ask.sample("use", with_tools),
        ask.roots("roots"),
    )?;
    let tool = &used.content.tool_uses().next().ok_or("no tool was used")?.name;
    Ok(format!("{} {tool} {}", said.content.text(), roots[0].uri))
}

#[tokio::test]
async fn visits_sampling_and_roots_that_are_joined_take_one_round() {
    matrix(async |cell| {
        let (user, shown) = answering([ElicitResult::accept(Value::Null)]);
        let host = user.on_roots(|| async { Ok(vec![Root::new("file:///project")]) });
        let host = host.sampling_tools().on_sampling(|asked| async move {
            let used = SamplingBlock::from(ToolUseContent::new("1", "look", JsonObject::new()));
            let content =
                if asked.uses_tools() { used.into() } else { asked.messages[0].content.clone() };
            Ok(CreateMessageResult::new(Role::Assistant, content, "model"))
        });
        let client = cell
            .connect(host, &server(teller().resolver(ask_all)).max_rounds(1).build().unwrap())
            .await;
        assert_eq!(
            client.call_tool("tell", ()).await.unwrap().text(),
            "Hello look file:///project"
        );
        let visit = shown.lock().unwrap().remove(0);
        assert_eq!(visit.url.as_deref(), Some("https://example.com/login"));
        assert_eq!(visit.elicitation_id.is_some(), !cell.version.is_modern());
    })
    .await;
}

#[tokio::test]
async fn asking_for_what_the_client_lacks_names_that_capability() {
    matrix(async |cell| {
        let server = shop(&Runs::default()).tool(teller().resolver(ask_all)).build().unwrap();
        let bare = cell.connect(client(), &server).await;
        let expected = json!({
            "code": -32021,
            "message": "Client did not declare the form elicitation capability required by resolver 'confirm'",
            "data": { "requiredCapabilities": { "elicitation": { "form": {} } } },
        });
        assert_eq!(json!(protocol_error(bare.call_tool("buy", ()).await)), expected);

        // Each client has what the one before it was found to lack.
        let mut declared = compere::types::ClientCapabilities::default();
        for path in [&["elicitation", "url"][..], &["sampling"], &["sampling", "tools"], &["roots"]] {
            let client = cell.connect(client().capabilities(|_| declared.clone()), &server).await;
            let error = protocol_error(client.call_tool("tell", ()).await);
            let required = compere::types::ClientCapabilities::default().with(path);
            assert_eq!(error.detail("requiredCapabilities"), Some(&json!(required)));
            declared = declared.with(path);
        }
    })
    .await;
}

#[tokio::test]
async fn a_handler_that_is_missing_fails_or_panics_settles_the_call() {
    matrix(async |cell| {
        let runs = Runs::default();
        let server = shop(&runs).build().unwrap();
        for (host, text) in [
            (
                client().capabilities(|none| none.with(&["elicitation"])),
                "Elicitation not supported",
            ),
            (answering([]).0, "Asked too often"),
            (client().on_elicitation(|_| async { panic!("boom") }), "handler panicked"),
        ] {
            assert_has(
                cell.connect(host, &server).await.call_tool("buy", ()).await.unwrap_err(),
                text,
            );
        }
        assert_eq!(runs.count(), 0);
    })
    .await;
}

#[tokio::test]
async fn a_memo_is_computed_once_over_several_rounds() {
    async fn quote(ask: Ask, State(runs): State<Runs>) -> Outcome {
        let slow = async {
            tokio::task::yield_now().await;
            Ok::<_, HandlerError>(runs.add())
        };
        let (price, ()) = tokio::try_join!(ask.memo("price", slow), ask.confirm("sure", "Sure?"))?;
        ask.confirm("pay", format!("Pay {price}?")).await?;
        Ok(format!("{price} of {}", runs.count()))
    }

    matrix(async |cell| {
        let (user, _) = answering([yes(), yes()]);
        let client = cell.connect(user, &server(teller().resolver(quote)).build().unwrap()).await;
        assert_eq!(client.call_tool("tell", ()).await.unwrap().text(), "1 of 1");
    })
    .await;
}

#[tokio::test]
async fn a_question_that_keeps_changing_fails_after_two_showings() {
    async fn restless(ask: Ask, State(runs): State<Runs>) -> Outcome {
        ask.confirm("pay", format!("Pay order {}?", runs.add())).await.map(|()| String::new())
    }

    matrix(async |cell| {
        let (user, _) = answering([yes(), yes()]);
        let client =
            cell.connect(user, &server(teller().resolver(restless)).build().unwrap()).await;
        assert_has(protocol_error(client.call_tool("tell", ()).await), "inside `ask.memo(..)`");
    })
    .await;
}

#[tokio::test]
async fn a_handler_can_ask_by_hand_and_gets_its_state_back() {
    async fn gateway(answers: Answers) -> Step<String> {
        match answers.get::<ElicitResult>("upstream").zip(answers.state) {
            Some((answer, state)) => Step::Done(format!("{:?} {state}", answer.action)),
            None => {
                let question = ElicitParams::form("Go on?", FormSchema::empty());
                Step::Ask(InputRequired::new().ask("upstream", question).request_state("kept"))
            }
        }
    }

    matrix(async |cell| {
        let server = server(Tool::new("gateway", gateway).resolver(confirm))
            .tool(Tool::new("bare", gateway));
        let server = server.build().unwrap();
        let (user, _) = answering([yes(), ElicitResult::decline(), yes()]);
        let asked = cell.connect(user, &server).await;
        assert_eq!(asked.call_tool("gateway", ()).await.unwrap().text(), "Decline kept");
        assert_eq!(asked.call_tool("bare", ()).await.unwrap().text(), "Accept kept");
        assert_eq!(
            protocol_error(cell.connect(client(), &server).await.call_tool("bare", ()).await)
                .code
                .0,
            -32021
        );
    })
    .await;
}

/// A dialog that stayed open would also stop the clock of every other call.
#[tokio::test]
async fn dropping_a_call_withdraws_its_open_question() {
    matrix(async |cell| {
        let dialog = Gate::default();
        let shown = dialog.clone();
        let user = client().on_elicitation(move |_| {
            let shown = shown.clone();
            async move {
                shown.pass().await;
                Ok(yes())
            }
        });
        let client = cell.connect(user, &shop(&Runs::default()).build().unwrap()).await;
        dialog.hold(client.call_tool("buy", ())).await.abort();
        dialog.abandoned.take().await;
    })
    .await;
}

#[tokio::test]
async fn a_url_that_is_not_of_the_web_never_reaches_the_handler() {
    let script = |ask: Ask| async move {
        ask.visit("v", "Go.", "javascript:void(0)").await.map(|()| String::new())
    };
    let (user, shown) = answering([yes()]);
    let client = user.connect(server(teller().resolver(script)).build().unwrap()).await.unwrap();
    assert!(matches!(client.call_tool("tell", ()).await, Err(Error::Unanswered(_))));
    assert!(shown.lock().unwrap().is_empty());
}

#[tokio::test]
async fn an_optional_list_may_be_left_empty_on_every_revision() {
    #[derive(Deserialize, JsonSchema)]
    struct Extras {
        #[schemars(length(min = 1))]
        sides: Option<Vec<Side>>,
    }

    async fn extras(form: Form<Extras>) -> Outcome {
        Ok(format!("{:?}", form.ask("extras", "Any extras?").await?.sides))
    }

    matrix(async |cell| {
        let (user, _) = answering([ElicitResult::accept(json!({}))]);
        let client = cell.connect(user, &server(teller().resolver(extras)).build().unwrap()).await;
        assert_eq!(client.call_tool("tell", ()).await.unwrap().text(), "None");
    })
    .await;
}
