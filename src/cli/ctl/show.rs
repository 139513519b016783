//! A camera's status, for people.

use std::io::{self, Write};

use serde_json::Value;

use crate::cli::terminal::printable;

/// Without JSON's quotes, and with nothing that could steer the terminal.
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => printable(text),
        Value::Number(number) => number.as_f64().unwrap_or_default().to_string(),
        _ => "none".into(),
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_default()
}

fn latency(of: &Value) -> Option<String> {
    let times = of.get("latency_ms").filter(|times| times.is_object())?;
    Some(format!("{:.1} ms, p99 {:.1} ms", number(&times["p50"]), number(&times["p99"])))
}

pub fn settings(camera: &Value) -> String {
    let settings = &camera["settings"];
    let mut parts = ["mode", "smoothing", "crop", "zoom"].map(|key| format!("{key} {}", text(&settings[key]))).to_vec();
    parts.extend(settings.get("bitrate").map(|kbits| format!("{} kbit/s", text(kbits))));
    parts.extend(settings["recording"].as_bool().map(|on| if on { "recording" } else { "not recording" }.into()));
    let sides = |mask: &Value| ["x", "y", "width", "height"].map(|key| text(&mask[key])).join(",");
    parts.extend(list(&settings["masks"]).iter().map(|mask| format!("mask {}", sides(mask))));
    parts.join(", ")
}

pub fn status(camera: &Value, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{}: {}", text(&camera["name"]), if camera["healthy"] == true { "healthy" } else { "NOT HEALTHY" })?;
    let mut row = |name: &str, words: String| writeln!(out, "  {name:<11}{words}");
    list(&camera["faults"]).iter().try_for_each(|fault| row("fault", text(fault)))?;
    if let input @ Value::Object(_) = &camera["input"] {
        let (width, height, fps) = (text(&input["width"]), text(&input["height"]), text(&input["fps"]));
        let state =
            if input["label"].is_string() && camera["signal"] == "live" { &input["label"] } else { &camera["signal"] };
        row("input", format!("{width}x{height} at {fps} fps, {}", text(state).to_lowercase()))?;
    }
    row("settings", settings(camera))?;
    if let motion @ Value::Object(_) = &camera["motion"] {
        let [before, after, margin, confidence] =
            ["shake_before", "shake_after", "margin_used", "confidence"].map(|key| number(&motion[key]));
        let shares = format!("margin used {:.0}%, confidence {:.0}%", 100.0 * margin, 100.0 * confidence);
        row("shake", format!("{before:.2} before, {after:.2} after, {shares}"))?;
        row("stabilizer", format!("{}, {}", text(&camera["backend"]), latency(camera).unwrap_or_default()))?;
    }
    let counts =
        |of: &Value, keys: &[&str]| keys.iter().map(|key| format!("{} {key}", text(&of[key]))).collect::<Vec<_>>();
    row(
        "frames",
        counts(&camera["frames"], &["captured", "stabilized", "skipped", "damaged", "unstabilized"]).join(", "),
    )?;
    list(&camera["outputs"]).iter().try_for_each(|output| {
        let mut parts = vec![text(&output["target"]), if output["active"] == true { "active" } else { "idle" }.into()];
        parts.extend(output["clients"].as_u64().map(|clients| format!("{clients} watching")));
        parts.extend(counts(output, &["written", "dropped"]).into_iter().chain(latency(output)));
        row(&text(&output["name"]), parts.join(", "))
    })
}

pub fn keep(camera: &Value, out: &mut impl Write) -> io::Result<()> {
    let lines = camera["keep"]["toml"].as_str().unwrap_or_default().lines();
    lines.map(printable).try_for_each(|line| writeln!(out, "{line}"))?;
    writeln!(out, "\n# As flags: {}", text(&camera["keep"]["flags"]))
}
