//! Connection settings. The URL stops here: only the host and port go on into messages.

use std::time::Duration;

use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};

use super::{client::Client, connection::Postgres, heartbeat::Heartbeat};
use crate::{
    Error,
    database::IfMissing,
    error::Result,
    handler::describe,
    store::{Backend, Owner, Presence, Signals, Store},
};

/// What the user gave.
#[derive(Clone)]
pub(crate) struct Options {
    url: String,
    pub(crate) notify: bool,
    #[cfg(feature = "tls")]
    pub(crate) roots: Option<Vec<u8>>,
}

/// The same, parsed and checked.
#[derive(Clone)]
pub(crate) struct Server {
    pub(super) config: Config,
    pub(super) label: String,
    pub(super) timeout: Duration,
    pub(super) notify: bool,
    #[cfg(feature = "tls")]
    pub(super) tls: Option<tokio_postgres_rustls::MakeRustlsConnect>,
}

impl Options {
    pub(crate) fn new(url: String) -> Self {
        Self {
            url,
            notify: true,
            #[cfg(feature = "tls")]
            roots: None,
        }
    }
}

impl Server {
    pub(crate) fn new(options: &Options, timeout: Duration) -> Result<Self> {
        let mut config: Config = parse(options.url.trim())?;
        if config.get_application_name().is_none() {
            config.application_name("pool-durable");
        }
        #[cfg(not(feature = "tls"))]
        if config.get_ssl_mode() == SslMode::Require {
            let message: &str = "sslmode=require needs pool-durable's `tls` feature";
            return Err(Error::invalid(message));
        }
        #[cfg(feature = "tls")]
        if options.roots.is_some() {
            config.ssl_mode(SslMode::Require);
        }
        Ok(Self {
            #[cfg(feature = "tls")]
            tls: (config.get_ssl_mode() == SslMode::Require)
                .then(|| super::tls::connector(options.roots.as_deref()))
                .transpose()?,
            label: label(&config),
            config,
            timeout,
            notify: options.notify,
        })
    }
}

impl Backend for Server {
    fn connect(&self, _: IfMissing) -> Result<Box<dyn Store>> {
        Ok(Box::new(Postgres::new(Client::connect(
            self,
            Box::new(|| ()),
        )?)))
    }

    fn has_concurrent_writers(&self) -> bool {
        true
    }

    fn announcement(&self) -> Option<&'static str> {
        // The commit of a hint need not wait for the disk.
        self.notify
            .then_some("SET LOCAL synchronous_commit = off; NOTIFY durable_tasks")
    }

    fn attend(&self, owner: &Owner, signals: Signals) -> Result<Box<dyn Presence>> {
        Ok(Box::new(Heartbeat::start(self, owner, signals)?))
    }
}

fn parse(url: &str) -> Result<Config> {
    // The parser ends the password at the first `@`, and would take the rest of it for a host.
    let is_url: bool = url.starts_with("postgres://") || url.starts_with("postgresql://");
    let misread = |(before, after): (&str, &str)| {
        before.contains('=') && before.contains('?') || after.contains('@')
    };
    if is_url && url.split_once('@').is_some_and(misread) {
        let message: &str =
            "PostgreSQL: write each @ in the URL as %40, but the one before the host";
        return Err(Error::invalid(message));
    }
    // The parser knows only `require`, which here verifies all that these two would.
    let as_required = |_| {
        let url: String = url.replace("sslmode=verify-full", "sslmode=require");
        url.replace("sslmode=verify-ca", "sslmode=require").parse()
    };
    url.parse()
        .or_else(as_required)
        .map_err(|cause: tokio_postgres::Error| {
            // Only this cause is sure to quote nothing of the text.
            let detailed: String = describe(&cause);
            Error::invalid(if detailed.contains(": invalid value for option") {
                format!("PostgreSQL: {detailed}")
            } else if detailed.ends_with("unknown option `sslrootcert`") {
                "PostgreSQL: give the root certificates as a setting, not as sslrootcert".to_owned()
            } else {
                format!("PostgreSQL: {cause}: it is malformed or has an unknown option")
            })
        })
}

fn label(config: &Config) -> String {
    let port: u16 = config.get_ports().first().copied().unwrap_or(5432);
    match config.get_hosts().first() {
        Some(Host::Tcp(host)) => format!("PostgreSQL at {host}:{port}"),
        _ => "PostgreSQL".to_owned(),
    }
}
