//! What each path answers.

use std::rc::Rc;
use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::{Method, Request, StatusCode};
use serde_json::json;

use super::gate::Refusal;
use super::reply::{self, Reply, error};
use super::{Connection, MAX_BYTES, Site, metrics, rate};
use crate::daemon::clock::now;
use crate::daemon::control::{Change, Served, Status};

/// A refusal for rate is held back this long, or it would cost as much as an answer.
const TOO_MANY_DELAY: Duration = Duration::from_millis(100);

const SCRIPT: &str = "text/javascript; charset=utf-8";
const PAGE: [(&str, &str, &str); 8] = [
    ("", "text/html; charset=utf-8", include_str!("../page/index.html")),
    ("page.css", "text/css; charset=utf-8", include_str!("../page/page.css")),
    ("icon.svg", "image/svg+xml", include_str!("../page/icon.svg")),
    ("page.js", SCRIPT, include_str!("../page/page.js")),
    ("common.js", SCRIPT, include_str!("../page/common.js")),
    ("figures.js", SCRIPT, include_str!("../page/figures.js")),
    ("masks.js", SCRIPT, include_str!("../page/masks.js")),
    ("preview.js", SCRIPT, include_str!("../page/preview.js")),
];

impl Site {
    pub async fn answer(&self, request: Request<Incoming>, connection: &Rc<Connection>) -> Reply {
        if !self.rates.borrow_mut().admit(connection.peer, now()) {
            tokio::time::sleep(TOO_MANY_DELAY).await;
            let reason =
                format!("too many requests or wrong passwords: the limit is {} a second", rate::OF_ONE_ADDRESS);
            return reply::with(error(StatusCode::TOO_MANY_REQUESTS, reason), ("retry-after", "1"));
        }
        match self.gate.check(request.headers(), connection.local) {
            Ok(()) => self.route(request, connection).await,
            Err(Refusal::ForeignHost) => error(
                StatusCode::FORBIDDEN,
                "this is not the server's name: use its IP address, or list the name in `hosts` under [http] \
                 (as a flag: --http-host NAME)",
            ),
            Err(Refusal::ForeignOrigin) => error(StatusCode::FORBIDDEN, "pages of other sites are refused"),
            Err(refusal) => {
                if refusal == Refusal::WrongLogin {
                    self.rates.borrow_mut().wrong_password(connection.peer, now());
                }
                let reply = error(StatusCode::UNAUTHORIZED, "the user and password of the credentials file are needed");
                reply::with(reply, ("www-authenticate", "Basic realm=\"evenkeel\", charset=\"UTF-8\""))
            }
        }
    }

    async fn route(&self, request: Request<Incoming>, connection: &Rc<Connection>) -> Reply {
        let (head, body) = request.into_parts();
        let path: Vec<_> = head.uri.path().trim_matches('/').split('/').collect();
        let is_camera = matches!(path[..], ["api", "cameras", _]);
        if !(matches!(head.method, Method::GET | Method::HEAD) || is_camera && head.method == Method::POST) {
            let allowed = if is_camera { "GET, HEAD, POST" } else { "GET, HEAD" };
            let reply = error(StatusCode::METHOD_NOT_ALLOWED, format!("this path takes {allowed}"));
            return reply::with(reply, ("allow", allowed));
        }
        match path[..] {
            ["healthz"] => health(&self.statuses()),
            ["metrics"] => reply::bytes(StatusCode::OK, metrics::KIND, metrics::write(&self.cameras)),
            ["api", "cameras"] => {
                reply::json(StatusCode::OK, &json!({ "cameras": self.statuses(), "limits": Change::limits() }))
            }
            ["api", "cameras", name, ref rest @ ..] => {
                let Some(served) = self.cameras.iter().find(|served| served.camera.name == name) else {
                    let names: Vec<_> = self.cameras.iter().map(|served| served.camera.name.as_str()).collect();
                    return error(StatusCode::NOT_FOUND, format!("the camera must be one of {}", names.join(", ")));
                };
                match rest {
                    [] if head.method == Method::POST => change(served, body).await,
                    [] => reply::json(StatusCode::OK, &served.camera.status()),
                    ["geometry"] => reply::lines(served.geometry.subscribe(), connection),
                    ["preview.jpg"] => match served.preview.next().await {
                        Some(jpeg) => reply::bytes(StatusCode::OK, "image/jpeg", jpeg),
                        None => error(StatusCode::SERVICE_UNAVAILABLE, "no signal"),
                    },
                    _ => not_found(),
                }
            }
            _ => match PAGE.iter().find(|file| [file.0] == path[..]) {
                Some(&(_, kind, text)) => reply::bytes(StatusCode::OK, kind, text),
                None => not_found(),
            },
        }
    }

    fn statuses(&self) -> Vec<Status> {
        self.cameras.iter().map(|served| served.camera.status()).collect()
    }
}

fn not_found() -> Reply {
    let paths = "/, /healthz, /metrics, /api/cameras, and /api/cameras/NAME with /geometry and /preview.jpg";
    error(StatusCode::NOT_FOUND, format!("the paths are {paths}"))
}

fn health(cameras: &[Status]) -> Reply {
    let healthy = cameras.iter().all(|camera| camera.healthy);
    let faults: serde_json::Map<_, _> =
        cameras.iter().map(|camera| (camera.name.clone(), json!(camera.faults))).collect();
    let status = if healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    reply::json(status, &json!({ "healthy": healthy, "faults": faults }))
}

async fn change(served: &Served, body: Incoming) -> Reply {
    let too_large = || error(StatusCode::PAYLOAD_TOO_LARGE, format!("a change may have at most {MAX_BYTES} bytes"));
    if body.size_hint().lower() > MAX_BYTES as u64 {
        return too_large();
    }
    match Limited::new(body, MAX_BYTES).collect().await {
        Ok(body) => match Change::from_json(&body.to_bytes()).and_then(|change| served.camera.apply(&change)) {
            Ok(()) => reply::json(StatusCode::OK, &served.camera.status()),
            Err(reason) => error(StatusCode::BAD_REQUEST, reason),
        },
        Err(reason) if reason.is::<LengthLimitError>() => too_large(),
        Err(reason) => error(StatusCode::BAD_REQUEST, reason),
    }
}
