//! A tool and a resource template. It speaks stdio, or with `--http ADDR` serves `/mcp`.

use compere::{HandlerError, Server, resource, tool};

fn sky(city: &str) -> Result<&'static str, HandlerError> {
    match city {
        "London" => Ok("Rain."),
        "Cairo" => Ok("Sun."),
        _ => Err(HandlerError::not_found(format!("No forecast for '{city}'."))),
    }
}

/// Today's forecast for one city.
#[tool(read_only)]
async fn forecast(
    /// A city's English name.
    city: String,
) -> Result<&'static str, HandlerError> {
    sky(&city)
}

/// A city's forecast, as a line of text.
#[resource("weather://{city}")]
async fn report(city: String) -> Result<String, HandlerError> {
    Ok(format!("{city}: {}", sky(&city)?))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = Server::builder("weather", "1.0").tool(forecast).resource(report).build()?;
    match std::env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [] => compere::stdio::serve(server).await?,
        [flag, address] if flag == "--http" => compere::http::serve(server, address).await?,
        _ => return Err("usage: weather [--http ADDR]".into()),
    }
    Ok(())
}
