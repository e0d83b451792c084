//! A small HTTP server on loopback, whose pools follow a TOML file.
//!
//! ```text
//! cargo run --release --example service -- pool-monitor/examples/service.toml [PORT | --check]
//! wrk -c32 -d60s http://127.0.0.1:8080/
//! ```
//!
//! `/metrics` is for Prometheus, `/advice` suggests sizes, and `/dump` shows the workers. Any other
//! path does 10 ms of work, or answers 503 if the pool rejects it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;
use std::{env, io, thread};

use anyhow::Context;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use pool_core::PoolHandle;
use pool_monitor::{LivePools, Load, Monitor, Watched};
use pool_policies::dump::Dump;

const BUCKETS: [f64; 8] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 1.0];
const MAX_HEAD: u64 = 16 << 10;

struct Service {
    api: PoolHandle,
    watched: Watched,
    prometheus: PrometheusHandle,
}

fn main() -> anyhow::Result<()> {
    let path: String = env::args()
        .nth(1)
        .context("usage: service FILE [PORT | --check]")?;
    let port: String = env::args().nth(2).unwrap_or("8080".into());
    tracing_subscriber::fmt().with_target(false).init();
    let prometheus: PrometheusHandle = PrometheusBuilder::new()
        .set_buckets(&BUCKETS)?
        .install_recorder()?;
    let monitor: Monitor = Monitor::new()?;
    let pools: LivePools = LivePools::builder(path, &monitor).start()?;
    if port == "--check" {
        print!("{pools}");
        return Ok(());
    }

    let connections: PoolHandle = pools.get("connections").context("no [pools.connections]")?;
    let service: Arc<Service> = Arc::new(Service {
        api: pools.get("api").context("no [pools.api]")?,
        watched: monitor.pool("api").context("no [pools.api]")?,
        prometheus: prometheus.clone(),
    });
    // The recorder holds every sample until it is scraped or tidied.
    thread::spawn(move || {
        loop {
            thread::sleep(Duration::from_secs(5));
            prometheus.run_upkeep();
        }
    });
    let port: u16 = port
        .parse()
        .with_context(|| format!("{port:?} is not a port"))?;
    let listener: TcpListener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    tracing::info!("listening on http://{}", listener.local_addr()?);
    for stream in listener.incoming().flatten() {
        let service: Arc<Service> = Arc::clone(&service);
        // Dropping a rejected task closes its connection.
        let _ = connections.execute(move || _ = service.serve(&stream));
    }
    Ok(())
}

impl Service {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_read_timeout(Some(Duration::from_secs(30)))?;
        let mut reader: BufReader<&TcpStream> = BufReader::new(stream);
        while let Some(path) = next_path(&mut reader)? {
            let (status, body): (&str, String) = match self.answer(&path) {
                Ok(body) => ("200 OK", body),
                Err(error) => ("503 Service Unavailable", format!("{error}\n")),
            };
            let length: usize = body.len();
            let head: &str = "Content-Type: text/plain; charset=utf-8\r\nContent-Length";
            stream.write_all(
                format!("HTTP/1.1 {status}\r\n{head}: {length}\r\n\r\n{body}").as_bytes(),
            )?;
        }
        Ok(())
    }

    fn answer(&self, path: &str) -> anyhow::Result<String> {
        Ok(match path {
            "/metrics" => self.prometheus.render(),
            "/dump" => format!("{}\n", Dump::of(&self.api)),
            "/advice" => {
                let load: Load = self
                    .watched
                    .load()
                    .context("no request has been measured")?;
                let cpus: usize = thread::available_parallelism()?.get();
                format!("{}\n", load.advice(cpus, Duration::from_millis(100)))
            }
            _ => tracing::info_span!("request", ?path)
                .in_scope(|| self.api.submit(query))?
                .join()?,
        })
    }
}

fn query() -> String {
    thread::sleep(Duration::from_millis(10));
    "done\n".into()
}

/// Reads the head of a request, and returns its path.
fn next_path(reader: &mut impl BufRead) -> io::Result<Option<String>> {
    let mut lines = reader.take(MAX_HEAD).lines();
    let first: String = lines.next().transpose()?.unwrap_or_default();
    for line in lines {
        if line?.is_empty() {
            return Ok(first.split(' ').nth(1).map(String::from));
        }
    }
    Ok(None)
}
