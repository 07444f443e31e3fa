use compere_server::tool;

struct Plain;

#[tool]
async fn returns_a_bare_struct() -> Plain {
    Plain
}

fn main() {}
