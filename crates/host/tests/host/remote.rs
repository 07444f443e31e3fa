use std::time::Duration;

use compere::client::{HttpTransport, Paused, Round};
use compere::http::{Listener, service};
use compere::server::{Fleet, Next, Reply, ServerBuilder, from_fn};
use compere::tasks::{AsTask, Tasks, TasksClient};
use compere::transport::{pair, serve};
use compere::types::jsonrpc::Params;
use compere::types::{
    CallToolResult, Change, ElicitResult, InputResponses, Principal, ProtocolVersion, RawJson,
    Reference, SubscriptionFilter, Versions,
};
use compere::{
    Args, Ask, Call, Client, Log, Progress, Prompt, Resolved, Resource, Server, Tool, ToolError,
    tool,
};
use compere_host::{Remote, RemoteBuilder};
use compere_seal::KeyRing;
use compere_testing::{Script, connect, every_revision, for_revisions};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::named;

const ERAS: [ProtocolVersion; 2] = [ProtocolVersion::LATEST_LEGACY, ProtocolVersion::LATEST];

async fn confirm(Args(arguments): Args<Value>, ask: Ask) -> Result<(), ToolError> {
    ask.confirm("first", format!("{}?", arguments["item"].as_str().unwrap_or_default())).await?;
    ask.confirm("second", "Really?").await
}

/// Buys an item.
#[tool(resolver = confirm)]
async fn buy(item: String, _confirmed: Resolved<()>, progress: Progress, log: Log) -> String {
    progress.report(1, 2);
    log.info("paid");
    format!("Bought {item}.")
}

/// Tells what it was sent.
#[tool]
async fn inspect(call: Call) -> CallToolResult {
    let mut result = CallToolResult::new([]).meta("x/out", 1);
    let seen = json!({
        "capabilities": call.client_capabilities(),
        "field": call.params().fields.get("x-field"),
        "meta": call.params().meta.get("x/in"),
        "authorization": call.headers().get("authorization").map(|it| it.to_str().unwrap()),
    });
    result.extra.insert("x-seen".into(), seen);
    result
}

fn shop(version: ProtocolVersion) -> ServerBuilder {
    Server::builder("shop", "2.0")
        .protocol_versions(version)
        .tool(buy)
        .tool(inspect)
        .prompt(Prompt::new("greet", || async { "Hello." }))
        .resource(Resource::new("shop://hours", "hours", || async { "9 to 5" }))
}

/// Callers are who their `_meta` says.
async fn gateway(remote: RemoteBuilder, upstream: ServerBuilder) -> Server {
    let identify = from_fn(|mut call: Call, next: Next| {
        if let Some(user) = call.params().meta.get_str("user").map(|it| Principal::new(&*it)) {
            call.extensions_mut().insert(user);
        }
        next.run(call)
    });
    let remote = remote.connect(upstream.build().unwrap()).await.unwrap();
    remote.mount("shop", Server::builder("gateway", "1.0").layer(identify)).build().unwrap()
}

async fn by_hand(gateway: Server) -> Client {
    let client =
        Client::builder("host", "1.0").capabilities(|it| it.with(&["elicitation", "form"]));
    client.connect(gateway).await.unwrap()
}

async fn start(client: &Client, item: &str) -> Paused<CallToolResult> {
    match client.call_tool("shop_buy", json!({ "item": item })).round().await.unwrap() {
        Round::Paused(paused) => paused,
        Round::Done(result) => panic!("no question came: {result:?}"),
    }
}

fn yes(paused: &Paused<CallToolResult>) -> InputResponses {
    let answer = json!({ "action": "accept", "content": { "confirm": true } });
    paused.questions().keys().map(|key| (key.clone(), answer.clone())).collect()
}

#[tokio::test]
async fn questions_progress_and_logs_cross_every_pair_of_eras() {
    for upstream in ERAS {
        for_revisions(Versions::since(ProtocolVersion::V2025_06_18), async |version| {
            let gateway = gateway(Remote::builder(), shop(upstream)).await;
            let client = Script::new().accept().accept().decline().connect(gateway, version).await;
            let buy = || client.call_tool("shop_buy", json!({ "item": "tea" }));
            assert_eq!(buy().await.unwrap().text(), "Bought tea.");
            assert!(buy().await.unwrap().failed());
            assert_eq!(client.asked(), ["tea?", "Really?", "tea?"]);
            assert_eq!(client.progress()[0].total, Some(2.0));
            assert_eq!(client.logs().len(), 1);
        })
        .await;
    }
}

#[tokio::test]
async fn a_stand_in_serves_every_revision_from_every_revision() {
    for &upstream in ProtocolVersion::ALL {
        every_revision(async |version| {
            let remote = Remote::connect(shop(upstream).page_size(1).build().unwrap()).await;
            let client = connect(remote.unwrap().into_server().build().unwrap(), version).await;
            assert_eq!(client.server_info().unwrap().name, "shop");
            assert!(!client.server_capabilities().completions());
            assert_eq!(client.list_tools().await.unwrap().len(), 2);
            assert_eq!(client.get_prompt("greet", ()).await.unwrap().text(), "Hello.");
            assert_eq!(client.read_resource("shop://hours").await.unwrap().text(), "9 to 5");
            assert!(client.read_resource("shop://none").await.is_err());
        })
        .await;
    }
}

#[tokio::test]
async fn mounts_add_to_a_servers_own_items_and_a_dead_one_is_left_out() {
    let (near, far) = pair();
    let dying = tokio::spawn(serve(named("dying", &["x"]), far));
    let mut server = Server::builder("gateway", "1.0").tool(Tool::new("own", || async { "mine" }));
    server = Remote::connect(near).await.unwrap().mount("dying", server);
    let shop = shop(ERAS[0]).page_size(1).build().unwrap();
    server = Remote::connect(shop).await.unwrap().mount("shop", server);
    server = Remote::connect(named("b", &["t"])).await.unwrap().mount("b", server);
    let client = Client::connect(server.build().unwrap()).await.unwrap();
    let names =
        async || Vec::from_iter(client.list_tools().await.unwrap().into_iter().map(|t| t.name));

    assert_eq!(names().await, ["own", "b_t", "shop_buy", "shop_inspect", "dying_x"]);
    dying.abort();
    let _ = dying.await;
    assert_eq!(names().await, ["own", "b_t", "shop_buy", "shop_inspect"]);
    let error = client.call_tool("dying_x", ()).await.unwrap_err().to_string();
    assert!(error.starts_with("The upstream server failed."), "{error}");
    assert_eq!(client.call_tool("own", ()).await.unwrap().text(), "mine");
    assert_eq!(client.call_tool("b_t", ()).await.unwrap().text(), "b/t");
    assert_eq!(client.read_resource("shop://hours").await.unwrap().text(), "9 to 5");
}

#[tokio::test]
async fn a_completion_reaches_the_upstream_under_its_own_name() {
    let echo = from_fn(|call: Call, next: Next| async move {
        let Some(reference) = call.params().fields.get("ref") else { return next.run(call).await };
        let result = json!({ "completion": { "values": [reference.as_str()] } });
        Ok(Reply::Completion(serde_json::from_value(result).unwrap()))
    });
    let client =
        by_hand(gateway(Remote::builder(), shop(ERAS[0]).dynamic().layer(echo)).await).await;
    for (of, sent) in
        [(Reference::prompt("shop_greet"), r#""greet""#), (Reference::template("a:{b}"), "a:{b}")]
    {
        assert!(client.complete(of, "a", "").await.unwrap().completion.values[0].contains(sent));
    }
}

#[tokio::test]
async fn unknown_fields_survive_and_capabilities_follow_the_caller() {
    for upstream in ERAS {
        let gateway = gateway(Remote::builder(), shop(upstream)).await;
        let plain = Client::connect(gateway.clone()).await.unwrap();
        for (client, declared) in
            [(by_hand(gateway).await, json!({ "elicitation": { "form": {} } })), (plain, json!({}))]
        {
            let params = json!({ "name": "shop_inspect", "x-field": 7, "_meta": { "x/in": 8 } });
            let params = Params::encode(&params).unwrap();
            let result = client.request_raw("tools/call", params).await.unwrap();
            let result: Value = result.decode().unwrap();
            let seen =
                json!({ "capabilities": declared, "field": 7, "meta": 8, "authorization": null });
            assert_eq!((&result["x-seen"], &result["_meta"]["x/out"]), (&seen, &json!(1)));
        }
    }
}

#[tokio::test]
async fn a_callers_token_stays_at_the_gateway() {
    let listen = async |server| {
        let listener = Listener::bind("127.0.0.1:0").await.unwrap();
        let transport = HttpTransport::new(listener.url());
        tokio::spawn(listener.serve(service(server)));
        transport
    };
    let upstream = listen(shop(ERAS[1]).build().unwrap()).await;
    for (upstream, sent) in
        [(upstream.clone(), json!(null)), (upstream.bearer("own"), json!("Bearer own"))]
    {
        let gateway = Remote::connect(upstream).await.unwrap().into_server().build().unwrap();
        let client = Client::connect(listen(gateway).await.bearer("callers")).await.unwrap();
        let result = client.call_tool("inspect", ()).await.unwrap();
        assert_eq!(result.extra["x-seen"]["authorization"], sent);
    }
}

#[tokio::test]
async fn callers_at_the_same_time_each_get_their_own_question() {
    let gateway = gateway(Remote::builder(), shop(ERAS[0])).await;
    let buy = async |item: String| {
        let script = Script::new().accept().accept();
        let client = script.connect(gateway.clone(), ProtocolVersion::LATEST).await;
        let result = client.call_tool("shop_buy", json!({ "item": item })).await.unwrap();
        assert_eq!(result.text(), format!("Bought {item}."));
        assert_eq!(client.asked(), [format!("{item}?"), "Really?".into()]);
    };
    futures_util::future::join_all((0..20).map(|item| buy(item.to_string()))).await;
}

#[tokio::test]
async fn state_is_refused_to_another_caller() {
    for upstream in ERAS {
        let client = by_hand(gateway(Remote::builder(), shop(upstream)).await).await;
        let paused = start(&client, "tea").await;
        let resume = || client.resume(&paused, yes(&paused));
        let error = resume().meta("user", "other").round().await.unwrap_err().to_string();
        assert!(error.starts_with("Invalid or expired requestState"), "{error}");
        assert!(matches!(resume().round().await.unwrap(), Round::Paused(_)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_parked_call_holds_up_no_other_is_resumed_once_and_is_given_up_at_its_deadline() {
    let client = by_hand(gateway(Remote::builder().max_connections(1), shop(ERAS[0])).await).await;
    let first = start(&client, "tea").await;
    let Round::Paused(again) = client.resume(&first, InputResponses::new()).round().await.unwrap()
    else {
        panic!("a question without an answer is asked again");
    };
    assert_eq!(again.questions(), first.questions());
    assert!(client.resume(&first, yes(&first)).round().await.is_err());

    assert_eq!(client.list_tools().await.unwrap().len(), 2);
    assert!(!client.call_tool("shop_inspect", ()).await.unwrap().failed());

    tokio::time::advance(Duration::from_secs(600)).await;
    let next = start(&client, "milk").await;
    assert!(json!(next.questions()).to_string().contains("milk?"));
    assert!(client.resume(&again, yes(&again)).round().await.is_err());
}

#[tokio::test]
async fn a_cancellation_reaches_the_upstream() {
    struct Ended(mpsc::UnboundedSender<&'static str>);
    impl Drop for Ended {
        fn drop(&mut self) {
            let _ = self.0.send("ended");
        }
    }
    for (upstream, version) in ERAS.into_iter().flat_map(|up| ERAS.map(|down| (up, down))) {
        let (events, mut seen) = mpsc::unbounded_channel();
        let wait = Tool::new("wait", move || {
            let guard = Ended(events.clone());
            async move {
                guard.0.send("started").unwrap();
                let _guard = guard;
                std::future::pending::<String>().await
            }
        });
        let gateway = gateway(Remote::builder(), shop(upstream).tool(wait)).await;
        let client = Client::builder("host", "1.0").protocol_versions(version);
        let client = client.on_elicitation(|_| async { Ok(ElicitResult::cancel()) });
        let client = client.connect(gateway).await.unwrap();
        let call = tokio::spawn(client.call_tool("shop_wait", ()).into_future());
        assert_eq!(seen.recv().await, Some("started"));
        call.abort();
        assert_eq!(seen.recv().await, Some("ended"));
    }
}

#[tokio::test]
async fn changes_cross_every_pair_of_eras_within_a_limit() {
    for (upstream, version) in ERAS.into_iter().flat_map(|up| ERAS.map(|down| (up, down))) {
        let shop = shop(upstream).build().unwrap();
        let remote = Remote::builder().max_subscriptions(1).connect(shop.clone()).await.unwrap();
        let client = connect(remote.into_server().build().unwrap(), version).await;
        let filter = SubscriptionFilter::lists().resource("shop://hours");
        let mut changes = client.listen(filter).await.unwrap();
        shop.resource_updated("shop://hours");
        assert_eq!(changes.next().await.unwrap().unwrap(), Change::Resource("shop://hours".into()));
        shop.remove_tool("buy");
        assert_eq!(changes.next().await.unwrap().unwrap(), Change::Tools);

        let error = client.listen(SubscriptionFilter::new().resource("shop://more")).await;
        assert!(
            error.unwrap_err().to_string().starts_with("Too many subscriptions to the upstream")
        );
    }
}

#[tokio::test]
async fn dropping_the_gateway_closes_the_upstream() {
    let (near, far) = pair();
    let upstream = tokio::spawn(serve(named("a", &["t"]), far));
    let gateway = Remote::connect(near).await.unwrap().into_server().build().unwrap();
    let client = Client::connect(gateway).await.unwrap();
    assert_eq!(client.call_tool("t", ()).await.unwrap().text(), "a/t");
    drop(client);
    assert!(tokio::time::timeout(Duration::from_secs(30), upstream).await.is_ok());
}

#[tokio::test]
async fn state_opens_on_any_replica_with_the_fleets_keys_however_a_number_is_spelled() {
    let keys = || Fleet::with_keys([[7; 32]]);
    let upstream = shop(ERAS[1]).accept_unknown_keys().build().unwrap();
    let replica = async || {
        let remote = Remote::connect(upstream.clone()).await.unwrap();
        by_hand(remote.into_server().fleet(keys()).build().unwrap()).await
    };
    let round = async |client: Client, params: String| {
        let params = Params::encode(&RawJson::trusted(params)).unwrap();
        client.request_raw("tools/call", params).once().await.unwrap().decode::<Value>().unwrap()
    };
    let call = |count| format!(r#""name":"buy","arguments":{{"item":"tea","count":{count}}}"#);
    let first = round(replica().await, format!("{{{}}}", call("30.0"))).await;
    let answer = json!({ "first": { "action": "accept", "content": { "confirm": true } } });
    let (state, same) = (&first["requestState"], call("30"));
    let params = format!(r#"{{{same},"requestState":{state},"inputResponses":{answer}}}"#);
    assert!(round(replica().await, params).await.to_string().contains("Really?"));
}

#[tokio::test]
async fn a_task_passes_between_modern_peers_and_only_its_owner_finds_it() {
    let upstream = || {
        let backup = Tool::new("backup", || async { "Copied." });
        shop(ERAS[1]).extension(Tasks::new()).tool(backup.task_only())
    };
    // On one connection, the upstream itself could not tell the two callers apart.
    let gateway = gateway(Remote::builder().shared(), upstream()).await;
    let client = Client::builder("host", "1.0").extension(TasksClient::new());
    let client = client.connect(gateway).await.unwrap();
    assert_eq!(client.call_tool("shop_backup", ()).await.unwrap().text(), "Copied.");

    let send = async |method, params: Value| {
        let request = client.request_raw(method, Params::encode(&params).unwrap());
        request.once().await.map(|result| result.decode::<Value>().unwrap())
    };
    let start = json!({ "name": "shop_backup", "_meta": { "user": "ada" } });
    let id = send("tools/call", start).await.unwrap()["taskId"].take();
    let get = |user| send("tasks/get", json!({ "taskId": id, "_meta": { "user": user } }));
    assert_eq!(get("ada").await.unwrap()["taskId"], id);
    assert!(get("bob").await.unwrap_err().to_string().starts_with("Task not found"));
}

#[tokio::test]
async fn a_header_that_differs_from_a_mounted_tools_argument_is_refused() {
    let schema = json!({
        "type": "object",
        "properties": { "region": { "type": "string", "x-mcp-header": "Region" } },
    });
    let stock = Tool::new("stock", |_: Args<Value>| async { "Plenty." }).input_schema(schema);
    let gateway = gateway(Remote::builder(), shop(ERAS[1]).tool(stock)).await;
    let listener = Listener::bind("127.0.0.1:0").await.unwrap();
    let url = HttpTransport::new(listener.url());
    tokio::spawn(listener.serve(service(gateway)));

    let honest = Client::connect(url.clone()).await.unwrap();
    let result = honest.call_tool("shop_stock", json!({ "region": "eu" })).await;
    assert_eq!(result.unwrap().text(), "Plenty.");
    let lying = Client::connect(url.header("mcp-param-region", "us")).await.unwrap();
    let error = lying.call_tool("shop_stock", ()).await.unwrap_err().to_string();
    assert!(error.contains("-32020"), "{error}");
}

#[tokio::test]
async fn state_of_version_1_still_opens() {
    const SAMPLE: &str = "v1.UBKLhH5UXkt9Lm6643N6pEY6t8yOLRRsbHb1y8DCilh3Y6ProBtlI5LfhNOyfqaEiYA8UJWJr4T-06iqc6Z5udc61kE3KiMFexkyLf0WitBe7NjoLgKmCG4xvLMpDiFQkURhy70DOeJwDnoQBvHQLSwB_P1LMbPAfbhqUjhL_oJAkG7VmbA7-WtydTgg7nC-J64qPSyIJeDfWoHZfEFP-B0XX9iTallaUi0690Oy0g";
    let upstream = shop(ERAS[1]).layer(from_fn(|call: Call, next: Next| async move {
        match call.params().fields.get_str("requestState") {
            Some(state) => Ok(Reply::Tool(CallToolResult::error(state))),
            None => next.run(call).await,
        }
    }));
    let keys = KeyRing::new([[7; 32]]).unwrap();
    let client = by_hand(gateway(Remote::builder().codec(keys), upstream).await).await;
    let resume = async |user: &str| {
        let params = json!({
            "name": "shop_buy", "arguments": { "item": "tea", "count": 2 },
            "requestState": SAMPLE, "_meta": { "user": user },
        });
        client.request_raw("tools/call", Params::encode(&params).unwrap()).once().await
    };
    assert!(resume("ada").await.unwrap().as_str().contains("the upstream's state"));
    assert!(resume("bob").await.is_err());
}

#[tokio::test(start_paused = true)]
async fn on_a_shared_connection_an_open_question_holds_up_no_call_that_cannot_be_asked() {
    let gateway = gateway(Remote::builder().shared(), shop(ERAS[0])).await;
    let (asked, plain) = (by_hand(gateway.clone()).await, Client::connect(gateway).await.unwrap());
    let first = start(&asked, "tea").await;
    let started = tokio::time::Instant::now();
    assert!(!plain.call_tool("shop_inspect", ()).await.unwrap().failed());
    assert_eq!(started.elapsed(), Duration::ZERO);

    let second = asked.resume(&first, yes(&first)).round().await.unwrap();
    assert!(
        matches!(second, Round::Paused(next) if json!(next.questions()).to_string().contains("Really?"))
    );
}
