use compere_server::Server;

async fn forecast() -> String {
    "Rain.".into()
}

fn main() {
    let _ = Server::builder("weather", "1.0").tool(forecast);
}
