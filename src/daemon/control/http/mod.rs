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
use super::Served;
use crate::daemon::camera::Health;
use crate::daemon::config::{Access, HttpConfig};
use crate::daemon::error::{Error, Result};
use crate::daemon::threads::Spawner;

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

/// A server that does not answer yet.
pub struct Listener {
    address: SocketAddr,
    socket: Option<TcpListener>,
    runtime: Runtime,
    gate: Gate,
}

impl Listener {
    /// An address that can't be had is an error only where there is no video to go on for. Otherwise it is retried.
    pub fn bind(config: &HttpConfig, access: &Access, has_outputs: bool) -> Result<Self> {
        let address = config.address.0;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Thread)?;
        let socket = runtime.block_on(listen(address));
        let socket = if has_outputs { socket.ok() } else { Some(socket?) };
        Ok(Self { address, socket, runtime, gate: Gate::new(config, access) })
    }

    /// There must be a camera.
    pub fn serve(self, cameras: Vec<Served>, spawner: &Spawner) -> Result<Server> {
        let (Self { address, socket, runtime, gate }, (running, stopped)) = (self, oneshot::channel());
        let health = Health::new(&cameras[0].camera, "HTTP");
        spawner.spawn("http", move |_| {
            super::give_way();
            let (tasks, site) = (LocalSet::new(), Rc::new(Site { gate, cameras, rates: RefCell::default() }));
            tasks.spawn_local(async move {
                let socket = match socket {
                    Some(socket) => socket,
                    None => insist(address, health).await,
                };
                tracing::info!("the page is at http://{}/", socket.local_addr().unwrap_or(address));
                accept(socket, site).await;
            });
            let _ = tasks.block_on(&runtime, stopped);
        })?;
        Ok(running)
    }
}

async fn listen(address: SocketAddr) -> Result<TcpListener> {
    let listen = || -> io::Result<TcpListener> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.set_send_buffer_size(SEND_BUFFER)?;
        socket.bind(address)?;
        socket.listen(MAX_CONNECTIONS as u32)
    };
    listen().map_err(|error| Error::Http { address, reason: error.to_string() })
}

async fn insist(address: SocketAddr, mut health: Health) -> TcpListener {
    loop {
        match listen(address).await {
            Ok(socket) => return socket,
            Err(error) => health.failed(error, "the video goes on; trying again every second"),
        }
        sleep(Duration::from_secs(1)).await;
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
