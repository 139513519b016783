//! `evenkeel doctor`, the completions and the manual. tests/loopback.rs has the doctor among real drivers.

mod common;

use std::process::Command;

use common::{evenkeel, succeed};

#[test]
fn the_doctor_covers_everything_and_gives_each_problem_its_command() {
    let empty = tempfile::tempdir().unwrap();
    let examine = |command: &mut Command| {
        let output = command.arg("doctor").env("XDG_CACHE_HOME", empty.path()).output().unwrap();
        let report = String::from_utf8(output.stdout).unwrap();
        for topic in ["Power mode", "Groups", "Cameras", "Loopback", "Encoders", "CUDA", "TensorRT", "engine cache"] {
            assert!(report.contains(topic), "{report}");
        }
        assert_eq!(output.status.success(), !report.contains("PROBLEM"), "{report}");
        let lines: Vec<_> = report.lines().chain([""]).map(str::trim).collect();
        assert!(lines.windows(2).all(|pair| !pair[0].starts_with("PROBLEM") || pair[1].starts_with("$ ")), "{report}");
        report
    };
    let sound = examine(&mut evenkeel());
    let mut bare = evenkeel();
    bare.env("GST_PLUGIN_SYSTEM_PATH_1_0", empty.path()).env("GST_REGISTRY_1_0", empty.path().join("registry"));
    let bare = examine(&mut bare);
    if cfg!(feature = "gstreamer") {
        assert_eq!(sound.matches("encoded a test frame").count(), 2, "{sound}");
        assert!(
            bare.contains("$ sudo apt install gstreamer1.0-plugins-ugly") && bare.contains("gstreamer1.0-rtsp"),
            "{bare}"
        );
    }
}

#[test]
fn bash_completes_flags_and_their_values() {
    let script = String::from_utf8(succeed(evenkeel().args(["completions", "bash"])).stdout).unwrap();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("script"), script).unwrap();
    for (typed, offered) in [
        ("evenkeel doc", "doctor"),
        ("evenkeel run --loo", "--loopback --lookahead"),
        ("evenkeel run --codec h", "h264 h265"),
    ] {
        let ask = "COMP_WORDS=($0); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); . ./script; \
                   _evenkeel evenkeel ${COMP_WORDS[-1]} ${COMP_WORDS[-2]}; echo ${COMPREPLY[*]}";
        let output = succeed(Command::new("bash").args(["-c", ask, typed]).current_dir(&folder));
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), offered);
    }
    for shell in ["zsh", "fish"] {
        assert!(
            String::from_utf8(succeed(evenkeel().args(["completions", shell])).stdout).unwrap().contains("loopback")
        );
    }
}

#[test]
fn the_manual_is_one_page_with_every_subcommand() {
    let page = String::from_utf8(succeed(evenkeel().arg("manual")).stdout).unwrap();
    assert_eq!(page.matches(".TH ").count(), 1);
    for words in [".SH \"EVENKEEL RUN\"", ".SH \"EVENKEEL DOCTOR\"", "\\-\\-loopback", "evenkeel run \\-\\-input sim"] {
        assert!(page.contains(words), "{words}");
    }
}
