use compere_server::tool;

#[tool]
async fn confirms(ask: compere_server::Ask) {}

#[tool]
async fn fills_in(form: compere_server::Form<()>) {}

fn main() {}
