use std::sync::Mutex;

use compere_server::{tool, toolset};

static COUNT: Mutex<u32> = Mutex::new(0);

#[tool]
async fn holds_a_guard() -> u32 {
    let count = COUNT.lock().unwrap();
    std::future::ready(()).await;
    *count
}

struct Shop(Mutex<u32>);

#[toolset]
impl Shop {
    #[tool]
    async fn holds_a_guard(&self) -> u32 {
        let stock = self.0.lock().unwrap();
        std::future::ready(()).await;
        *stock
    }
}

fn main() {}
