//! The RTSP server: its sockets, its limits and its password check.

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use gstreamer as gst;
use gstreamer_rtsp_server::gst_rtsp::{RTSPAuthMethod, RTSPStatusCode};
use gstreamer_rtsp_server::prelude::*;
use gstreamer_rtsp_server::{self as rtsp, RTSPFilterResult, RTSPMediaFactory, RTSPServer, gio, glib};

use super::audience::Audience;
use super::factory;
use crate::daemon::{Access, Credentials, Error, Result};

pub const PATH: &str = "/stabilized";
const MAX_VIEWERS: usize = 32;
/// Keeps descriptors in hand for the camera, whatever connects.
const MAX_CONNECTIONS: usize = 256;
/// Where the server's own RTP and RTCP ports come from.
const UDP_PORTS: (u16, u16) = (20_000, 20_999);
/// The kernel would hold megabytes for a slow client, which is seconds of latency. With little in the kernel, the
/// backlog forms in the client's queue, where it is dropped.
const UNSENT_BYTES: i32 = 16 * 1024;

/// Serves until it is dropped.
pub struct Server {
    /// With the port that was really bound.
    pub address: SocketAddr,
    main_loop: glib::MainLoop,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(address: SocketAddr, access: &Access, audience: &Arc<Audience>) -> Result<Self> {
        let failure = |reason: String| Error::Rtsp { address, reason };
        let (server, factory) = (RTSPServer::new(), factory::new(audience.clone()).map_err(|cause| failure(cause.0))?);
        if let Access::Credentials(credentials) = access {
            require(credentials, &server, &factory);
        }
        if !address.ip().is_unspecified() {
            // Without a pool, the UDP sockets would listen on every interface.
            let (pool, ip) = (rtsp::RTSPAddressPool::new(), address.ip().to_canonical().to_string());
            pool.add_range(&ip, &ip, UDP_PORTS.0, UDP_PORTS.1, 0).map_err(|error| failure(error.to_string()))?;
            factory.set_address_pool(Some(&pool));
        }
        let parts = server.mount_points().zip(server.session_pool()).zip(server.thread_pool());
        let ((mounts, sessions), threads) = parts.ok_or_else(|| failure("the server is incomplete".into()))?;
        mounts.add_factory(PATH, factory);
        // A request waits for the encoder's first picture, and should not hold up other clients meanwhile.
        threads.set_max_threads(MAX_VIEWERS as i32);
        welcome(&server, audience.clone());

        let socket = listen(&server, address).map_err(|error| failure(error.to_string()))?;
        let bound = socket.local_address().ok().and_downcast::<gio::InetSocketAddress>();
        let address = bound.map_or(address, SocketAddr::from);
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
        Ok(Self { address, main_loop, thread: Some(thread) })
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

/// Connections inherit the listening socket's options.
fn listen(server: &RTSPServer, address: SocketAddr) -> Result<gio::Socket, glib::Error> {
    server.set_address(&address.ip().to_canonical().to_string());
    server.set_service(&address.port().to_string());
    server.set_backlog(MAX_VIEWERS as i32);
    let socket = server.create_socket(gio::Cancellable::NONE)?;
    for (option, value) in [(libc::TCP_NODELAY, 1), (libc::TCP_NOTSENT_LOWAT, UNSENT_BYTES)] {
        if let Err(error) = socket.set_option(libc::IPPROTO_TCP, option, value) {
            tracing::debug!("TCP option {option} is not available: {error}");
        }
    }
    Ok(socket)
}

fn welcome(server: &RTSPServer, audience: Arc<Audience>) {
    server.connect_client_connected(move |_, client| {
        // Pipelines are counted, not sessions, since a session lingers for a minute after its client has hung up.
        // DESCRIBE is heard before the client's own pipeline is made, and SETUP after.
        let admit = |limit: usize| {
            let audience = audience.clone();
            move |_: &rtsp::RTSPClient, _: &rtsp::RTSPContext| {
                if audience.size() <= limit { RTSPStatusCode::Ok } else { RTSPStatusCode::ServiceUnavailable }
            }
        };
        client.connect_pre_describe_request(admit(MAX_VIEWERS - 1));
        client.connect_pre_setup_request(admit(MAX_VIEWERS));
        let audience = audience.clone();
        client.connect_play_request(move |_, _| audience.ask_for_keyframe());
    });
}

/// Digest only: with Basic, clients would send the password in the clear.
fn require(credentials: &Credentials, server: &RTSPServer, factory: &RTSPMediaFactory) {
    const ROLE: &str = "viewer";
    let auth = rtsp::RTSPAuth::new();
    auth.set_supported_methods(RTSPAuthMethod::Digest);
    let token = rtsp::RTSPToken::builder().field(rtsp::RTSP_TOKEN_MEDIA_FACTORY_ROLE, ROLE).build();
    auth.add_digest(credentials.user(), credentials.password(), &token);
    server.set_auth(Some(&auth));
    let rights = gst::Structure::builder(ROLE).field(rtsp::RTSP_PERM_MEDIA_FACTORY_ACCESS, true);
    factory.add_role_from_structure(&rights.field(rtsp::RTSP_PERM_MEDIA_FACTORY_CONSTRUCT, true).build());
}
