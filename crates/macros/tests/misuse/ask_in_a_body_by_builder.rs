use compere_server::{Ask, Tool};

async fn confirms(_: Ask) {}

fn main() {
    let _ = Tool::new("confirms", confirms);
}
