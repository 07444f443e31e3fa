//! Faults of configuration, which `build()` finds before any call.

use compere::server::{Fleet, ServerBuilder};
use compere::{
    Args, Form, HandlerError, JsonSchema, Prompt, Resolved, Resource, Server, State, Tool, schemars,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

#[derive(Deserialize, JsonSchema)]
struct Nested {
    lists: Vec<Vec<u8>>,
}

fn plain(name: &str) -> Tool {
    Tool::new(name, || async {})
}

fn nested(uri: &str) -> Resource {
    Resource::new(uri, "r", |Args(nested): Args<Nested>| async move { nested.lists.concat() })
}

type Mistake = (fn(ServerBuilder) -> ServerBuilder, &'static str);

const MISTAKES: &[Mistake] = &[
    (|s| s.tool(plain("twin")).tool(plain("twin")), "Tool already exists: twin"),
    (|s| s.state(1_u8).state(2_u8), "State already exists: u8"),
    (|s| s.tool(Tool::new("a", |_: State<u64>| async {})), "Tool 'a': it takes `State<u64>`"),
    (
        |s| s.tool(Tool::new("b", |_: Args<Value>| async {})),
        "Tool 'b': its arguments must be a struct",
    ),
    (
        |s| s.tool(plain("c").input_schema(json!({ "type": "array" }))),
        "Tool 'c': its input schema must have",
    ),
    (
        |s| s.tool(plain("d").input_schema(json!({ "type": "object", "required": 1 }))),
        "Tool 'd': bad input schema",
    ),
    (
        |s| s.tool(plain("e").output_schema(json!({ "$ref": "urn:example:other" }))),
        "Tool 'e': bad output schema",
    ),
    (
        |s| s.tool(plain("f").input_schema(json!({ "type": "object", "x-mcp-header": "A" }))),
        "Tool 'f': bad input schema: x-mcp-header",
    ),
    (
        |s| s.tool(Tool::new("g", |_: Resolved<u8>| async {})),
        "Tool 'g': it takes `Resolved<u8>`, but has no resolver",
    ),
    (
        |s| s.tool(Tool::new("h", |_: Resolved<u8>| async {}).resolver(confirm)),
        "its resolver 'confirm' gives `()`",
    ),
    (
        |s| s.tool(plain("i").resolver(|_: Form<Nested>| async { Ok::<_, HandlerError>(()) })),
        "Tool 'i': a form cannot show `Nested::lists`",
    ),
    (|s| s.resource(nested("a://{lists")), "Resource 'a://{lists': bad URI template"),
    (|s| s.resource(nested("b://{other}")), "it takes `lists`, but its URI has no such variable"),
    (|s| s.resource(nested("c://x{?lists}")), "a URI may leave `lists` out"),
    (|s| s.resource(nested("{lists}")), "its URI must start with a scheme"),
    (
        |s| s.prompt(Prompt::new("p", || async { "" }).complete("x", || async { Ok(Vec::new()) })),
        "Prompt 'p': it completes `x`",
    ),
    (|s| s.fleet(Fleet::with_keys(["hunter2"])), "keys[0] is 7 bytes"),
];

#[test]
fn every_fault_is_listed_at_once_whatever_the_order() {
    let add = |server, (mistake, _): &Mistake| mistake(server);
    let forwards = MISTAKES.iter().fold(Server::builder("s", "1"), add).build().unwrap_err();
    let backwards = MISTAKES.iter().rfold(Server::builder("s", "1"), add).build().unwrap_err();
    assert_eq!(forwards, backwards);
    assert_eq!(forwards.faults().len(), MISTAKES.len(), "{forwards}");
    MISTAKES.iter().for_each(|(_, text)| assert_has(&forwards, text));
}

#[test]
fn state_may_be_given_after_the_tool_that_takes_it() {
    assert!(
        Server::builder("s", "1")
            .tool(Tool::new("t", |_: State<u8>| async {}))
            .state(1_u8)
            .build()
            .is_ok()
    );
}

#[test]
fn adding_while_serving_finds_the_same_faults_and_claims_nothing() {
    let server = Server::builder("s", "1").tool(plain("twin")).build().unwrap();
    assert_eq!(
        server.add_tool(plain("twin")).unwrap_err().to_string(),
        "Tool already exists: twin"
    );
    assert_has(server.add_tool(Tool::new("t", |_: State<u8>| async {})).unwrap_err(), "State<u8>");
    assert_eq!(server.add_tool(plain("t")), Ok(()));
}

#[tokio::test]
async fn a_name_that_hosts_may_refuse_is_warned_of_and_still_served() {
    let logs = Logs::start();
    for (name, is_risky) in
        [("files.read", true), ("a b é", true), (&"x".repeat(65), true), (&"x".repeat(64), false)]
    {
        let server = Server::builder("s", "1").tool(plain(name)).build().unwrap();
        assert_eq!(logs.take().contains("WARN Some hosts will refuse"), is_risky, "{name}");
        assert!(
            !client().connect(server).await.unwrap().call_tool(name, ()).await.unwrap().failed()
        );
    }
}
