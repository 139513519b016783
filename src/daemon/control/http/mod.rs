//! The HTTP server: one thread, a bounded number of connections, and a deadline on each.

mod gate;
mod metrics;
mod rate;
mod reply;
mod routes;

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep, timeout_at};

use self::gate::Gate;
use self::rate::Rates;
use super::{HttpConfig, Served};
use crate::daemon::threads::Spawner;
use crate::daemon::{Access, Error, Result};

const MAX_CONNECTIONS: usize = 128;
const MAX_CONNECTIONS_OF_ONE_ADDRESS: usize = 32;
/// Of a request's head, and again of its body.
const MAX_BYTES: usize = 16 << 10;
/// How long a client may take to send a request or to read an answer, or stay idle.
const PATIENCE: Duration = Duration::from_secs(10);
/// Left to itself, the kernel would queue seconds of geometry for a slow reader.
const SEND_BUFFER: u32 = 128 << 10;
/// The rest after each new connection. It bounds the work that a flood makes, and the retries of a failing `accept`.
const ACCEPT_INTERVAL: Duration = Duration::from_millis(1);

/// Answers until it is dropped.
pub type Server = oneshot::Sender<()>;

/// A bound address that does not answer yet.
pub struct Listener {
    socket: TcpListener,
    runtime: Runtime,
    gate: Gate,
    address: SocketAddr,
}

impl Listener {
    pub fn bind(config: &HttpConfig, access: &Access) -> Result<Self> {
        let wanted = config.address.0;
        let bind = || -> io::Result<Self> {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let socket = if wanted.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.set_send_buffer_size(SEND_BUFFER)?;
            socket.bind(wanted)?;
            let socket = runtime.block_on(async { socket.listen(MAX_CONNECTIONS as u32) })?;
            Ok(Self { address: socket.local_addr()?, socket, runtime, gate: Gate::new(config, access) })
        };
        bind().map_err(|error| Error::Http { address: wanted, reason: error.to_string() })
    }

    pub(in crate::daemon) fn serve(self, cameras: Vec<Served>, spawner: &Spawner) -> Result<Server> {
        let (Self { socket, runtime, gate, address }, (running, stopped)) = (self, oneshot::channel());
        spawner.spawn("http", move |_| {
            super::give_way();
            let tasks = LocalSet::new();
            tasks.spawn_local(accept(socket, Rc::new(Site { gate, cameras, rates: RefCell::default() })));
            let _ = tasks.block_on(&runtime, stopped);
        })?;
        tracing::info!("the page is at http://{address}/");
        Ok(running)
    }
}

struct Site {
    gate: Gate,
    cameras: Vec<Served>,
    rates: RefCell<Rates>,
}

struct Connection {
    peer: IpAddr,
    local: IpAddr,
    /// When the client must have done its part. `None` while it is waiting for us.
    deadline: Cell<Option<Instant>>,
}

impl Connection {
    fn wait_for_client(&self) {
        self.deadline.set(Some(Instant::now() + PATIENCE));
    }
}

async fn accept(listener: TcpListener, site: Rc<Site>) {
    let mut open: Vec<(IpAddr, Weak<Connection>)> = Vec::new();
    loop {
        if let Ok((stream, peer)) = listener.accept().await
            && let Ok(local) = stream.local_addr()
        {
            let (peer, local) = (peer.ip().to_canonical(), local.ip().to_canonical());
            open.retain(|(_, connection)| connection.strong_count() > 0);
            let of_peer = open.iter().filter(|(address, _)| *address == peer).count();
            if open.len() < MAX_CONNECTIONS && of_peer < MAX_CONNECTIONS_OF_ONE_ADDRESS {
                let connection = Rc::new(Connection { peer, local, deadline: Cell::default() });
                open.push((peer, Rc::downgrade(&connection)));
                spawn_local(converse(stream, connection, site.clone()));
            }
        }
        sleep(ACCEPT_INTERVAL).await;
    }
}

async fn converse(stream: TcpStream, connection: Rc<Connection>, site: Rc<Site>) {
    let _ = stream.set_nodelay(true);
    let (connection, site) = (&connection, &site);
    let service = service_fn(|request| async move {
        connection.wait_for_client();
        Ok::<_, Infallible>(site.answer(request, connection).await)
    });
    connection.wait_for_client();
    let mut talk = pin!(http1::Builder::new().max_buf_size(MAX_BYTES).serve_connection(TokioIo::new(stream), service));
    loop {
        let deadline = connection.deadline.get().unwrap_or_else(|| Instant::now() + PATIENCE);
        // A client's mistakes have been answered, and don't belong in the log.
        if deadline <= Instant::now() || timeout_at(deadline, &mut talk).await.is_ok() {
            return;
        }
    }
}
