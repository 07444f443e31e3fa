use compere_server::tool;

#[tool]
async fn borrows(city: &str) {}

#[tool]
async fn is_generic<T>(value: T) {}

#[tool]
async fn mixes(arguments: compere_server::Args<()>, city: String) {}

#[tool]
async fn unpacks(#[arg] (a, b): (u8, u8)) {}

#[tool]
struct NotAFunction;

struct Shop;

impl Shop {
    #[tool]
    async fn is_a_method(&self) {}
}

#[compere_server::toolset]
impl Shop {
    #[tool]
    async fn changes_itself(&mut self) {}
}

fn main() {}
