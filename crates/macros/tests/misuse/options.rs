use compere_server::{prompt, resource, tool};

#[prompt(read_only)]
async fn has_an_option_of_tools() {}

#[tool(read_only = true)]
async fn gives_a_flag_a_value() {}

#[tool(title)]
async fn gives_no_value() {}

#[resource]
async fn has_no_uri() {}

fn main() {}
