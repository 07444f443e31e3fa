//! Each caller owns its connection to the upstream.

use std::time::Duration;

use compere::client::HttpTransport;
use compere::http::{Listener, service};
use compere::server::{Next, from_fn};
use compere::types::{Change, Principal, ProtocolVersion, Root, SubscriptionFilter};
use compere::{Ask, Call, Client, Log, Resolved, Server, Tool, ToolError};
use compere_host::{Remote, RemoteBuilder};
use compere_testing::{Script, connect};
use futures_util::future::join_all;
use tokio::sync::mpsc::{self, UnboundedReceiver};

const LEGACY: ProtocolVersion = ProtocolVersion::LATEST_LEGACY;
const MODERN: ProtocolVersion = ProtocolVersion::LATEST;

/// A stand-in for a server that says which connection each call came on.
struct Bridge {
    server: Server,
    remote: Remote,
    /// Each connection that has ended, by the name that the tool `whose` gave it.
    ended: UnboundedReceiver<String>,
}

impl Bridge {
    fn new(remote: RemoteBuilder, upstream: ProtocolVersion) -> Self {
        let (ends, ended) = mpsc::unbounded_channel();
        let whose = |call: Call| async move { format!("{:?}", call.session().unwrap()) };
        let ask_for_roots = |ask: Ask| async move { ask.roots("roots").await };
        let roots = |Resolved(roots): Resolved<Vec<Root>>| async move { roots[0].uri.clone() };
        let confirm = |ask: Ask, call: Call| async move {
            tokio::task::yield_now().await;
            ask.confirm("sure", call.params().meta.get_str("note").unwrap()).await?;
            Ok::<_, ToolError>(())
        };
        let log = |log: Log, call: Call| async move {
            tokio::time::sleep(Duration::from_secs(1)).await;
            log.info(call.params().meta.get_str("note").unwrap().into_owned());
            tokio::time::sleep(Duration::from_secs(1)).await;
        };
        let upstream = Server::builder("upstream", "1.0")
            .protocol_versions(upstream)
            .tool(Tool::new("whose", whose))
            .tool(Tool::new("hang", std::future::pending::<String>))
            .tool(Tool::new("roots", roots).resolver(ask_for_roots))
            .tool(Tool::new("ask", |_: Resolved<()>| async { "Done." }).resolver(confirm))
            .tool(Tool::new("log", log))
            .on_session_end(move |session| {
                let _ = ends.send(format!("{session:?}"));
                async {}
            });
        let identify = from_fn(|mut call: Call, next: Next| {
            if let Some(user) = call.headers().get("x-user") {
                let user = Principal::new(user.to_str().unwrap());
                call.extensions_mut().insert(user);
            }
            next.run(call)
        });
        let remote = remote.without_connecting(upstream.build().unwrap());
        let server = remote.clone().into_server().layer(identify).build().unwrap();
        Self { server, remote, ended }
    }

    async fn host(&self, version: ProtocolVersion) -> Client {
        let client = Client::builder("host", "1.0").protocol_versions(version);
        client.connect(self.server.clone()).await.unwrap()
    }

    async fn url(&self) -> HttpTransport {
        let listener = Listener::bind("127.0.0.1:0").await.unwrap();
        let transport = HttpTransport::new(listener.url());
        tokio::spawn(listener.serve(service(self.server.clone())));
        transport
    }
}

async fn whose(client: &Client) -> String {
    client.call_tool("whose", ()).await.unwrap().text()
}

#[tokio::test(start_paused = true)]
async fn a_hosts_calls_share_one_connection_that_only_its_leaving_ends() {
    for (upstream, version) in
        [(LEGACY, LEGACY), (LEGACY, MODERN), (MODERN, LEGACY), (MODERN, MODERN)]
    {
        let mut bridge = Bridge::new(Remote::builder(), upstream);
        let (ada, bob) = (bridge.host(version).await, bridge.host(version).await);
        let own = whose(&ada).await;
        assert_ne!(own, whose(&bob).await);

        let slow = tokio::spawn(ada.call_tool("hang", ()).into_future());
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(join_all([whose(&ada), whose(&ada)]).await, [own.clone(), own.clone()]);
        slow.abort();
        assert!(ada.get_prompt("absent", ()).await.is_err());
        assert_eq!(whose(&ada).await, own);

        assert!(bridge.ended.is_empty());
        ada.close().await;
        assert_eq!(bridge.ended.recv().await, Some(own));
    }
}

#[tokio::test]
async fn over_http_a_caller_is_a_session_or_a_principal_and_the_rest_share() {
    let url = Bridge::new(Remote::builder(), LEGACY).url().await;
    let as_user = |name| url.clone().header("x-user", name);
    let of = async |target, version| whose(&*connect(target, version).await).await;
    let ada = of(as_user("ada"), MODERN).await;
    let anonymous = of(url.clone(), MODERN).await;
    assert_eq!(of(as_user("ada"), MODERN).await, ada);
    assert_eq!(of(url.clone(), MODERN).await, anonymous);

    let mut all = vec![ada, anonymous, of(as_user("bob"), MODERN).await];
    all.extend([of(url.clone(), LEGACY).await, of(url.clone(), LEGACY).await]);
    assert_eq!(std::collections::BTreeSet::from_iter(&all).len(), 5, "{all:?}");
}

#[tokio::test]
async fn roots_reach_only_a_connection_of_the_callers_own() {
    for upstream in [LEGACY, MODERN] {
        let url = Bridge::new(Remote::builder(), upstream).url().await;
        let roots = async |target, version, root: &str| {
            let client = Script::new().roots([root]).connect(target, version).await;
            client.call_tool("roots", ()).await.ok().filter(|it| !it.failed()).map(|it| it.text())
        };
        let seen = tokio::join!(
            roots(url.clone(), LEGACY, "file:///session"),
            roots(url.clone().header("x-user", "ada"), MODERN, "file:///ada"),
            roots(url.clone(), MODERN, "file:///anonymous"),
        );
        assert_eq!(seen, (Some("file:///session".into()), Some("file:///ada".into()), None));
    }
}

#[tokio::test(start_paused = true)]
async fn at_the_cap_the_longest_idle_makes_room_and_a_busy_one_never_does() {
    let mut bridge = Bridge::new(Remote::builder().max_connections(2), LEGACY);
    let (ada, bob) = (bridge.host(LEGACY).await, bridge.host(LEGACY).await);
    let bobs = whose(&bob).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    whose(&ada).await;
    let eve = bridge.host(LEGACY).await;
    assert_eq!(bridge.ended.recv().await, Some(bobs));

    let _busy = [&ada, &eve].map(|it| tokio::spawn(it.call_tool("hang", ()).into_future()));
    tokio::time::sleep(Duration::from_secs(1)).await;
    let error = bob.call_tool("whose", ()).await.unwrap_err().to_string();
    assert!(error.starts_with("The upstream server is busy: all 2"), "{error}");
    assert!(bridge.ended.is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_idle_connection_ends_and_the_next_call_opens_another() {
    let mut bridge = Bridge::new(Remote::builder().idle_timeout(Duration::from_secs(60)), LEGACY);
    let host = bridge.host(LEGACY).await;
    let first = whose(&host).await;
    tokio::time::sleep(Duration::from_secs(59)).await;
    assert!(bridge.ended.is_empty());
    assert_eq!(bridge.ended.recv().await.as_ref(), Some(&first));
    assert_ne!(whose(&host).await, first);
}

#[tokio::test(start_paused = true)]
async fn a_silent_call_fails_at_the_timeout_and_a_connection_that_answers_pings_stays() {
    let bridge = Bridge::new(Remote::builder().timeout(Duration::from_secs(5)), LEGACY);
    let host = bridge.host(LEGACY).await;
    let own = whose(&host).await;
    let error = host.call_tool("hang", ()).await.unwrap_err().to_string();
    assert!(error.starts_with("The upstream server was silent for 5s"), "{error}");
    tokio::time::sleep(Duration::from_secs(10)).await;
    assert_eq!(whose(&host).await, own);
}

#[tokio::test(start_paused = true)]
async fn on_a_shared_connection_each_question_goes_to_the_call_that_caused_it() {
    let bridge = Bridge::new(Remote::builder().shared(), LEGACY);
    let ask = async |number: usize| {
        let version = [LEGACY, MODERN][number % 2];
        let client = Script::new().accept().connect(bridge.server.clone(), version).await;
        let note = number.to_string();
        assert_eq!(client.call_tool("ask", ()).meta("note", &*note).await.unwrap().text(), "Done.");
        assert_eq!(client.asked(), [note]);
        whose(&client).await
    };
    let connections = join_all((0..10).map(ask)).await;
    assert!(connections.iter().all(|connection| *connection == connections[0]));
}

#[tokio::test(start_paused = true)]
async fn on_a_shared_connection_a_log_that_may_be_anothers_is_dropped() {
    for upstream in [LEGACY, MODERN] {
        let bridge = Bridge::new(Remote::builder().shared(), upstream);
        let logs = async |note: &str| {
            let client = connect(bridge.server.clone(), MODERN).await;
            client.call_tool("log", ()).meta("note", note).await.unwrap();
            Vec::from_iter(client.logs().into_iter().map(|log| log.data))
        };
        assert_eq!(logs("alone").await, ["alone"]);
        let (adas, bobs) = tokio::join!(logs("ada"), logs("bob"));
        assert!(adas.iter().all(|it| it == "ada") && bobs.iter().all(|it| it == "bob"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_ends_the_connection_and_announces_the_lists() {
    for (upstream, version) in
        [(LEGACY, LEGACY), (LEGACY, MODERN), (MODERN, LEGACY), (MODERN, MODERN)]
    {
        let mut bridge = Bridge::new(Remote::builder().declare_list_changes(), upstream);
        let host = bridge.host(version).await;
        let first = whose(&host).await;
        let mut changes = host.listen(SubscriptionFilter::lists()).await.unwrap();
        bridge.remote.restart().await;
        assert_eq!(changes.next().await.unwrap().unwrap(), Change::Tools);
        assert_eq!(bridge.ended.recv().await.as_ref(), Some(&first));
        assert_ne!(whose(&host).await, first);
    }
}
