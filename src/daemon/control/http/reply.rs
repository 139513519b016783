//! Answers, and the headers that all of them carry.

use std::convert::Infallible;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use http_body_util::{Either, Full};
use hyper::body::{Body, Bytes, Frame};
use hyper::header::HeaderValue;
use hyper::{Response, StatusCode};
use serde::Serialize;
use tokio::sync::mpsc;

use super::Connection;

/// The page can load nothing from elsewhere, run no text as a script, and be framed by nobody.
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'";

pub type Reply = Response<Either<Full<Bytes>, Lines>>;

fn new(status: StatusCode, kind: &'static str, body: Either<Full<Bytes>, Lines>) -> Reply {
    let mut reply = Response::new(body);
    *reply.status_mut() = status;
    let headers = [
        ("content-type", kind),
        ("cache-control", "no-store"),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
        ("content-security-policy", POLICY),
    ];
    headers.into_iter().fold(reply, with)
}

pub fn with(mut reply: Reply, (name, value): (&'static str, &'static str)) -> Reply {
    reply.headers_mut().insert(name, HeaderValue::from_static(value));
    reply
}

pub fn bytes(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Reply {
    new(status, kind, Either::Left(Full::new(body.into())))
}

pub fn json(status: StatusCode, value: &impl Serialize) -> Reply {
    let text = serde_json::to_string(value).expect("every key is text");
    bytes(status, "application/json", text + "\n")
}

pub fn error(status: StatusCode, reason: impl ToString) -> Reply {
    json(status, &serde_json::json!({ "error": reason.to_string() }))
}

pub fn lines(lines: mpsc::Receiver<Bytes>, connection: &Rc<Connection>) -> Reply {
    new(StatusCode::OK, "application/x-ndjson", Either::Right(Lines { lines, connection: connection.clone() }))
}

/// A body that goes on for as long as the client keeps reading.
pub struct Lines {
    lines: mpsc::Receiver<Bytes>,
    connection: Rc<Connection>,
}

impl Body for Lines {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let line = self.lines.poll_recv(context);
        match line {
            Poll::Ready(_) => self.connection.wait_for_client(),
            Poll::Pending => self.connection.deadline.set(None),
        }
        line.map(|line| line.map(|line| Ok(Frame::data(line))))
    }
}
