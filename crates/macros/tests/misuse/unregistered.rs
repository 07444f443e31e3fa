#![deny(dead_code)]

use compere_server::{tool, toolset};

#[tool]
async fn forgotten() {}

struct Shop;

#[toolset]
impl Shop {
    #[tool]
    async fn order(&self) {}
}

fn main() {
    drop((forgotten_fn(), Shop.order()));
}
