//! Headless Chromium, driven over WebDriver.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::common::daemon::eventually;
use crate::station::{curl, printed};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --hide-scrollbars";

pub struct Browser {
    driver: Child,
    url: String,
    _folder: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let folder = tempdir().unwrap();
        let log = folder.path().join("log");
        let mut driver = Command::new("chromedriver");
        driver.arg("--port=0").env("TMPDIR", folder.path()).stdout(File::create(&log).unwrap()).process_group(0);
        let driver = driver.spawn().expect("`make test-tools` installs chromedriver");
        let mut browser = Self { driver, url: String::new(), _folder: folder };
        let port = |log: String| Some(log.split_once("successfully on port ")?.1.split_once('.')?.0.to_owned());
        browser.url = format!("http://127.0.0.1:{}", eventually(|| port(fs::read_to_string(&log).unwrap())));

        let mut flags: Vec<_> = FLAGS.split_whitespace().collect();
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        flags.extend(geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "ALL" } });
        let session = browser.call("/session", json!({ "capabilities": { "alwaysMatch": options } }));
        browser.url += &format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    pub fn call(&self, path: &str, body: Value) -> Value {
        let mut request = curl(&format!("{}{path}", self.url));
        request.args(["--header", "Content-Type: application/json", "--data-raw", &body.to_string()]);
        let answer = printed(&mut request).parse::<Value>().unwrap()["value"].take();
        assert!(answer.get("error").is_none(), "{path} {body}: {}", answer["message"]);
        answer
    }

    pub fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.call("/goog/cdp/execute", json!({ "cmd": command, "params": parameters }))
    }

    /// Anything narrower than a tablet is a phone.
    pub fn resize(&self, width: u32, height: u32) {
        let screen = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600 });
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
    }

    /// The value of a JavaScript expression, in which `$` finds an element.
    #[track_caller]
    pub fn value(&self, expression: &str) -> Value {
        let script = format!("const $ = (selector) => document.querySelector(selector); return {expression}");
        self.call("/execute/sync", json!({ "script": script, "args": [] }))
    }

    #[track_caller]
    pub fn wait_until(&self, condition: &str) {
        println!("waiting until {condition}");
        eventually(|| (self.value(&format!("Boolean({condition})")) == true).then_some(()));
    }

    fn element(&self, selector: &str) -> String {
        let found = self.call("/element", json!({ "using": "css selector", "value": selector }));
        format!("/element/{}", found.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    pub fn click(&self, selector: &str) {
        self.call(&format!("{}/click", self.element(selector)), json!({}));
    }

    pub fn press(&self, selector: &str, keys: &str) {
        self.call(&format!("{}/value", self.element(selector)), json!({ "text": keys }));
    }

    /// Drags a `mouse` or a `touch` between two points of an element, given in shares of its size.
    pub fn drag(&self, pointer: &str, selector: &str, [from, to]: [[f64; 2]; 2]) {
        let bounds = self.value(&format!("$('{selector}').getBoundingClientRect().toJSON()"));
        let at = |start: &str, size: &str, share: f64| {
            (bounds[start].as_f64().unwrap() + share * bounds[size].as_f64().unwrap()).round() as i64
        };
        let go =
            |[x, y]: [f64; 2]| json!({ "type": "pointerMove", "x": at("x", "width", x), "y": at("y", "height", y) });
        let steps = [
            go(from),
            json!({ "type": "pointerDown", "button": 0 }),
            go(to),
            json!({ "type": "pointerUp", "button": 0 }),
        ];
        let source =
            json!({ "type": "pointer", "id": pointer, "parameters": { "pointerType": pointer }, "actions": steps });
        self.call("/actions", json!({ "actions": [source] }));
    }

    /// Errors in scripts, and whatever the page's policy has blocked. Failed requests are left out.
    pub fn complaints(&self) -> Vec<Value> {
        let mut entries = self.call("/se/log", json!({ "type": "browser" })).as_array().unwrap().clone();
        entries.retain(|entry| entry["level"] == "SEVERE" && entry["source"] != "network");
        entries
    }

    pub fn screenshot(&self, path: &Path) {
        let picture = self.devtools("Page.captureScreenshot", json!({ "format": "jpeg", "quality": 88 }));
        fs::write(path, BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap()).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = curl(&self.url).args(["--request", "DELETE"]).output();
        let _ = killpg(Pid::from_raw(self.driver.id() as i32), Signal::SIGKILL);
        let _ = self.driver.wait();
    }
}
