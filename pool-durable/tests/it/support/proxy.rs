//! A TCP relay on loopback before the test's PostgreSQL, which can fail in several ways.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use pool_durable::Database;

use super::Place;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Mode {
    #[default]
    Relay,
    /// Closes every connection.
    Down,
    /// Keeps connections open, and passes nothing on.
    Mute,
    /// After a statement with this text, lets the commit through and drops its answer. Once.
    LoseCommitOf(&'static str),
}

pub(crate) struct Proxy {
    address: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    mode: Mutex<Mode>,
    clients: Mutex<Vec<TcpStream>>,
}

impl Proxy {
    pub(crate) fn start(place: &Place) -> Self {
        let port = place
            .address
            .parse::<postgres::Config>()
            .unwrap()
            .get_ports()[0];
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = place.address_at(listener.local_addr().unwrap().port());
        let state = Arc::new(State::default());
        let shared = state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if shared.mode() != Mode::Down {
                    shared.relay(client, TcpStream::connect(("127.0.0.1", port)).unwrap());
                }
            }
        });
        Self { address, state }
    }

    pub(crate) fn database(&self) -> Database {
        Database::postgres(&self.address)
    }

    pub(crate) fn mode(&self) -> Mode {
        self.state.mode()
    }

    pub(crate) fn set(&self, mode: Mode) {
        *self.state.mode.lock().unwrap() = mode;
        if mode == Mode::Down {
            for client in self.state.clients.lock().unwrap().drain(..) {
                let _ = client.shutdown(Shutdown::Both);
            }
        }
    }
}

impl State {
    fn mode(&self) -> Mode {
        *self.mode.lock().unwrap()
    }

    fn relay(self: &Arc<Self>, client: TcpStream, server: TcpStream) {
        let clone = |stream: &TcpStream| stream.try_clone().unwrap();
        self.clients.lock().unwrap().push(clone(&client));
        let doomed = Arc::new(AtomicBool::new(false));
        let (state, doom, mut seen) = (self.clone(), doomed.clone(), false);
        self.pump(clone(&client), clone(&server), move |sent| {
            if let Mode::LoseCommitOf(statement) = state.mode() {
                seen |= sent.contains(statement);
                if seen && sent.contains("COMMIT\0") {
                    doom.store(true, SeqCst);
                    *state.mode.lock().unwrap() = Mode::Relay;
                }
            }
            true
        });
        self.pump(server, client, move |_| !doomed.load(SeqCst));
    }

    /// Copies for as long as `passes` agrees.
    fn pump(
        self: &Arc<Self>,
        mut from: TcpStream,
        mut to: TcpStream,
        mut passes: impl FnMut(&str) -> bool + Send + 'static,
    ) {
        let state = self.clone();
        to.set_nodelay(true).unwrap();
        thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                let bytes = &buffer[..length];
                let open = match state.mode() {
                    Mode::Mute => true,
                    Mode::Down => false,
                    _ => passes(&String::from_utf8_lossy(bytes)) && to.write_all(bytes).is_ok(),
                };
                if !open {
                    break;
                }
            }
            let _ = to.shutdown(Shutdown::Both);
        });
    }
}
