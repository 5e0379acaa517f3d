//! Starts a flaky API on loopback, then reads from it and writes to it, printing each retry.
//!
//! `cargo run -p undaunted-http --example flaky_api`

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use undaunted_http::Client;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::builder()
        .base_url(start_api()?)
        .reqwest(|builder| builder.no_proxy())
        .on_retry(|retry| println!("  {}; next in {:.1?}", retry.failure(), retry.delay()))
        .build()?;

    println!("A GET is retried until it gets through:");
    let menu: Vec<String> = client.get("/menu").send_json().await?;
    println!("  the menu is {menu:?}");

    println!("A POST whose answer is lost is not repeated:");
    if let Err(error) = client.post("/orders").json("tea").send().await {
        println!("  {error}");
    }

    println!("With an idempotency key it is, and the server applies it once:");
    let order = client.post("/orders").json("coffee").idempotency_key("order-17");
    println!("  the order has number {}", order.send_json::<u32>().await?);

    let orders: Vec<String> = client.get("/orders").send_json().await?;
    println!("The server holds {orders:?}");
    Ok(())
}

fn start_api() -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    std::thread::spawn(move || {
        let mut api = Api::default();
        listener.incoming().try_for_each(|stream| api.serve(&stream?))
    });
    Ok(url)
}

#[derive(Default)]
struct Api {
    menu_requests: u32,
    orders: Vec<String>,
    numbers_by_key: HashMap<String, usize>,
}

impl Api {
    fn serve(&mut self, mut stream: &TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let header = |name| head.iter().find_map(|line| line.strip_prefix(name));
        let length = header("content-length: ").and_then(|text| text.parse().ok()).unwrap_or(0);
        let body = io::read_to_string(reader.take(length))?;

        let (status, answer) = if header("GET /menu").is_some() {
            self.menu_requests += 1;
            match self.menu_requests {
                1 => ("503 Service Unavailable", "warming up".into()),
                2 => ("429 Too Many Requests\r\nretry-after: 1", "slow down".into()),
                _ => ("200 OK", r#"["tea", "coffee"]"#.into()),
            }
        } else if header("GET /orders").is_some() {
            ("200 OK", format!("[{}]", self.orders.join(",")))
        } else if let Some(number) =
            header("idempotency-key: ").and_then(|key| self.numbers_by_key.get(key))
        {
            ("201 Created", number.to_string())
        } else {
            // Takes the order, and hangs up without a word.
            self.orders.push(body);
            self.numbers_by_key
                .extend(header("idempotency-key: ").map(|key| (key.into(), self.orders.len())));
            return Ok(());
        };
        let length = answer.len();
        write!(
            stream,
            "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{answer}"
        )
    }
}
