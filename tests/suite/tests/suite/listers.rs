//! Listers that give a page at a time.

use compere::types::{ErrorCode, ResourceInfo};
use compere::{Client, Cursor, HandlerError, Page, Resource, Server};

use crate::support::*;

/// A template with `count` rows, a hundred to a page. It counts each row that it reads.
fn table(name: &'static str, count: u32, reads: &Runs) -> Resource {
    let reads = reads.clone();
    Resource::new(format!("{name}://{{id}}"), name, || async { "A row." }).list(
        move |cursor: Cursor| {
            let reads = reads.clone();
            async move {
                let start = cursor.parse()?.unwrap_or(0);
                let end = count.min(start + 100);
                let row = |id| ResourceInfo::new(format!("{name}://{id}"), reads.add().to_string());
                let page: Page<_> = (start..end).map(row).collect();
                Ok::<_, HandlerError>(page.with_next_cursor((end < count).then_some(end)))
            }
        },
    )
}

#[tokio::test]
async fn listing_ten_thousand_rows_reads_each_once() {
    let reads = Runs::default();
    let server = Server::builder("db", "1").page_size(100).resource(table("row", 10_000, &reads));
    let client = Client::connect(server.build().unwrap()).await.unwrap();
    assert_eq!((client.list_resources().await.unwrap().len(), reads.count()), (10_000, 10_000));
}

#[tokio::test]
async fn fixed_resources_and_several_listers_come_in_order_at_any_page_size() {
    let short = Resource::new("short://{id}", "short", || async { "" })
        .list(|| async { Ok::<_, HandlerError>(vec![ResourceInfo::new("short://0", "0")]) });
    let reads = Runs::default();
    let server =
        Server::builder("db", "1").page_size(7).resource(table("a", 150, &reads)).resource(short);
    let server = server.resource(table("b", 101, &reads)).resource(Resource::new(
        "app://x",
        "x",
        || async { "" },
    ));
    let client = Client::connect(server.build().unwrap()).await.unwrap();

    let rows = |name, count| (0..count).map(move |id| format!("{name}://{id}"));
    let expected = ["app://x".to_owned()]
        .into_iter()
        .chain(rows("a", 150))
        .chain(rows("short", 1))
        .chain(rows("b", 101));
    assert!(client.list_resources().await.unwrap().into_iter().map(|it| it.uri).eq(expected));
    for cursor in ["t0.0:no-number", "t0", "1099511627776"] {
        let refusal = protocol_error(client.list_resources_page(Some(cursor)).await);
        assert_eq!(refusal.code, ErrorCode::INVALID_PARAMS, "{cursor}");
    }
}

#[test]
fn a_lister_that_takes_a_cursor_but_cannot_give_one_stops_the_build() {
    let rows = Resource::new("row://{id}", "row", || async { "" })
        .list(|_: Cursor| async { Ok::<_, HandlerError>(Vec::new()) });
    assert_has(
        Server::builder("db", "1").resource(rows).build().unwrap_err(),
        "take a `Cursor` and give a `Page`",
    );
}
