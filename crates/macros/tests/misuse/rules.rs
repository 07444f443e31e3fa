use compere_server::tool;

#[tool]
async fn is_custom(#[validate(length(min = 1), custom(function = "check"))] name: String) {}

#[tool]
async fn is_exclusive(#[validate(range(exclusive_min = 0))] amount: f64) {}

#[tool]
async fn is_unknown(#[garde(inner(alphanumeric))] names: Vec<String>) {}

fn main() {}
