//! An RTSP server for any number of streams: its sockets, its limits and its password check.

mod factory;

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use gstreamer as gst;
use gstreamer_rtsp_server::gst_rtsp::{RTSPAuthMethod, RTSPStatusCode};
use gstreamer_rtsp_server::prelude::*;
use gstreamer_rtsp_server::{self as rtsp, RTSPFilterResult, RTSPServer, gio, glib};
use parking_lot::Mutex;

use super::audience::Audience;
use super::socket;
use crate::daemon::config::{Access, Credentials};
use crate::daemon::error::{Error, Result};

const ROLE: &str = "viewer";
const MAX_VIEWERS: usize = 32;
/// Keeps descriptors in hand for the camera, whatever connects.
const MAX_CONNECTIONS: usize = 256;
/// Where the server's own RTP and RTCP ports come from.
const UDP_PORTS: (u16, u16) = (20_000, 20_999);
/// No request needs a body, and the server would set aside whatever length one announces.
const MAX_BODY_BYTES: u32 = 16 * 1024;

/// Those of all streams on one address.
type Audiences = Arc<Mutex<Vec<Arc<Audience>>>>;

/// Serves until it is dropped.
pub struct Server {
    /// With the port that was really bound.
    pub address: SocketAddr,
    mounts: rtsp::RTSPMountPoints,
    udp_ports: Option<rtsp::RTSPAddressPool>,
    is_protected: bool,
    audiences: Audiences,
    main_loop: glib::MainLoop,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(asked: SocketAddr, access: &Access) -> Result<Self> {
        let failure = |reason: String| Error::Rtsp { address: asked, reason };
        access.check(asked)?;
        let (server, audiences) = (RTSPServer::new(), Audiences::default());
        if let Access::Credentials(credentials) = access {
            require(credentials, &server);
        }
        if server.has_property("content-length-limit") {
            server.set_property("content-length-limit", MAX_BODY_BYTES);
        }
        // Without a pool, the UDP sockets would listen on every interface.
        let udp_ports = (!asked.ip().is_unspecified()).then(rtsp::RTSPAddressPool::new);
        if let Some(pool) = &udp_ports {
            let ip = asked.ip().to_canonical().to_string();
            pool.add_range(&ip, &ip, UDP_PORTS.0, UDP_PORTS.1, 0).map_err(|error| failure(error.to_string()))?;
        }
        let parts = server.mount_points().zip(server.session_pool()).zip(server.thread_pool());
        let ((mounts, sessions), threads) = parts.ok_or_else(|| failure("the server is incomplete".into()))?;
        // A request waits for the encoder's first picture, and should not hold up other clients meanwhile.
        threads.set_max_threads(MAX_CONNECTIONS as i32);
        welcome(&server, audiences.clone());
        let is_protected = server.auth().is_some();

        let socket = listen(&server, asked).map_err(|error| failure(error.to_string()))?;
        let bound = socket.local_address().ok().and_downcast::<gio::InetSocketAddress>();
        let address = bound.map_or(asked, SocketAddr::from);
        let (context, priority) = (glib::MainContext::new(), glib::Priority::DEFAULT);
        let accepting = server.clone();
        let accept = move |socket: &gio::Socket, condition| {
            if accepting.client_filter(None).len() < MAX_CONNECTIONS {
                let _ = RTSPServer::io_func(socket, condition, &accepting);
            } else {
                drop(socket.accept(gio::Cancellable::NONE));
            }
            glib::ControlFlow::Continue
        };
        let none = gio::Cancellable::NONE;
        SocketExtManual::create_source(&socket, glib::IOCondition::IN, none, None, priority, accept)
            .attach(Some(&context));
        // A client that vanishes without a word is let go when its session times out.
        let expire = move || {
            sessions.cleanup();
            glib::ControlFlow::Continue
        };
        glib::timeout_source_new(Duration::from_secs(2), None, priority, expire).attach(Some(&context));

        let main_loop = glib::MainLoop::new(Some(&context), false);
        let running = main_loop.clone();
        let serve = move || {
            running.run();
            server.client_filter(Some(&mut |_, _| RTSPFilterResult::Remove));
        };
        let thread = thread::Builder::new().name("rtsp server".into()).spawn(serve).map_err(Error::Thread)?;
        Ok(Self { address, mounts, udp_ports, is_protected, audiences, main_loop, thread: Some(thread) })
    }

    pub fn serve(&self, audience: &Arc<Audience>, paths: &[String]) {
        self.audiences.lock().push(audience.clone());
        for path in paths {
            let factory = factory::new(audience.clone());
            factory.set_address_pool(self.udp_ports.as_ref());
            if self.is_protected {
                let rights = gst::Structure::builder(ROLE).field(rtsp::RTSP_PERM_MEDIA_FACTORY_ACCESS, true);
                factory.add_role_from_structure(&rights.field(rtsp::RTSP_PERM_MEDIA_FACTORY_CONSTRUCT, true).build());
            }
            self.mounts.add_factory(path, factory);
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A plain `quit` would be lost on a loop that has not begun to run.
        let main_loop = self.main_loop.clone();
        let quit = move || {
            main_loop.quit();
            glib::ControlFlow::Break
        };
        glib::idle_source_new(None, glib::Priority::HIGH, quit).attach(Some(&self.main_loop.context()));
        self.thread.take().map(JoinHandle::join);
    }
}

fn listen(server: &RTSPServer, address: SocketAddr) -> Result<gio::Socket, glib::Error> {
    server.set_address(&address.ip().to_canonical().to_string());
    server.set_service(&address.port().to_string());
    server.set_backlog(MAX_VIEWERS as i32);
    let socket = server.create_socket(gio::Cancellable::NONE)?;
    socket::tune_tcp(&socket);
    Ok(socket)
}

fn welcome(server: &RTSPServer, audiences: Audiences) {
    server.connect_client_connected(move |_, client| {
        // Pipelines are counted, not sessions, since a session lingers for a minute after its client has hung up.
        // DESCRIBE is heard before the client's own pipeline is made, and SETUP after.
        let admit = |limit: usize| {
            let audiences = audiences.clone();
            move |_: &rtsp::RTSPClient, _: &rtsp::RTSPContext| {
                let audiences = audiences.lock();
                let viewers: usize = audiences.iter().map(|audience| audience.size()).sum();
                if viewers <= limit { RTSPStatusCode::Ok } else { RTSPStatusCode::ServiceUnavailable }
            }
        };
        client.connect_pre_describe_request(admit(MAX_VIEWERS - 1));
        client.connect_pre_setup_request(admit(MAX_VIEWERS));
    });
}

/// Digest only: with Basic, clients would send the password in the clear.
fn require(credentials: &Credentials, server: &RTSPServer) {
    let auth = rtsp::RTSPAuth::new();
    auth.set_supported_methods(RTSPAuthMethod::Digest);
    let token = rtsp::RTSPToken::builder().field(rtsp::RTSP_TOKEN_MEDIA_FACTORY_ROLE, ROLE).build();
    auth.add_digest(credentials.user(), credentials.password(), &token);
    server.set_auth(Some(&auth));
}
