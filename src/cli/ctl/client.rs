//! Talks to the daemon. It connects straight to the address given: no proxy sees the password, and no redirect.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use evenkeel::daemon::config::Credentials;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use hyper::http::uri::Authority;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;

const PATIENCE: Duration = Duration::from_secs(15);
/// Of an answer, or a line of geometry.
const MAX_BYTES: usize = 4 << 20;

pub struct Client {
    runtime: Runtime,
    /// `HOST:PORT`.
    address: String,
    login: Option<String>,
}

impl Client {
    /// `address` may also be a port alone, or the page's URL.
    pub fn new(address: &str, credentials: Option<&Credentials>) -> anyhow::Result<Self> {
        let address = address.trim_start_matches("http://").trim_end_matches('/');
        let address = address.parse().map_or_else(|_| address.to_owned(), |port: u16| format!("127.0.0.1:{port}"));
        // The value is not repeated, in case it holds a password.
        if address.contains('@') || !address.parse::<Authority>().is_ok_and(|parts| parts.port().is_some()) {
            bail!("--http must be a host and a port, such as 127.0.0.1:8080; a login goes in --credentials-file");
        }
        let encode = |known: &Credentials| BASE64_STANDARD.encode(format!("{}:{}", known.user(), known.password()));
        let login = credentials.map(|known| format!("Basic {}", encode(known)));
        Ok(Self { runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?, address, login })
    }

    /// Posts a change, or without one gets.
    pub fn call(&self, path: &str, change: Option<&Value>) -> anyhow::Result<Value> {
        self.in_time(async { self.read(self.send(path, change).await?).await })
    }

    /// Copies lines until the daemon stops, and never half of one.
    pub fn follow(&self, path: &str, out: &mut impl Write) -> anyhow::Result<()> {
        let (mut body, mut unfinished) = (self.in_time(self.send(path, None))?, Vec::new());
        while unfinished.len() < MAX_BYTES
            && let Some(Ok(part)) = self.runtime.block_on(body.frame())
        {
            unfinished.extend_from_slice(&part.into_data().unwrap_or_default());
            if let Some(end) = unfinished.iter().rposition(|&byte| byte == b'\n') {
                out.write_all(unfinished.drain(..=end).as_slice())?;
            }
        }
        bail!("the daemon at {} has closed the connection", self.address)
    }

    fn in_time<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        let result = self.runtime.block_on(async { tokio::time::timeout(PATIENCE, work).await });
        result.map_err(|_| anyhow!("no answer from {} within {PATIENCE:?}", self.address))?
    }

    async fn send(&self, path: &str, change: Option<&Value>) -> anyhow::Result<Incoming> {
        let address = &self.address;
        let stream = TcpStream::connect(address).await.map_err(|error| {
            anyhow!("no daemon at {address}: {error}; it needs `run --http ADDRESS:PORT`, or an [http] table")
        })?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let mut request = match change {
            Some(_) => Request::post(path).header(CONTENT_TYPE, "application/json"),
            None => Request::get(path),
        };
        if let Some(login) = &self.login {
            request = request.header(AUTHORIZATION, login);
        }
        let request = request.header(HOST, address).body(change.map(Value::to_string).unwrap_or_default())?;
        let answer = sender.send_request(request).await.with_context(|| format!("no HTTP answer from {address}"))?;
        match answer.status() {
            StatusCode::OK => Ok(answer.into_body()),
            StatusCode::UNAUTHORIZED if self.login.is_some() => bail!("the daemon refuses these credentials"),
            StatusCode::UNAUTHORIZED => bail!("the daemon wants a login: give --credentials-file or --config"),
            status => match self.read(answer.into_body()).await?["error"].as_str() {
                Some(reason) => bail!("{reason}"),
                None => bail!("{address} answers {status}"),
            },
        }
    }

    async fn read(&self, body: Incoming) -> anyhow::Result<Value> {
        let bytes = Limited::new(body, MAX_BYTES).collect().await.map_err(|error| anyhow!(error))?.to_bytes();
        serde_json::from_slice(&bytes).map_err(|_| anyhow!("what answers at {} is not evenkeel", self.address))
    }
}
