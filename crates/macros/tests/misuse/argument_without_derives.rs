use compere_server::tool;

struct Plain;

#[tool]
async fn takes_a_bare_struct(_value: Plain) {}

fn main() {}
