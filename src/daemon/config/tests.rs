use super::*;

const SOUND: &str = "[[camera]]\nname = \"front\"\ninput = \"sim\"\n";

fn error(text: &str) -> String {
    Config::parse(text).and_then(|config| config.check(|_| Ok(())).map_err(|error| error.to_string())).unwrap_err()
}

#[test]
fn a_file_from_windows_reads_the_same() {
    let text = format!("{SOUND}crop = 0.8\nfps = 25\nsize = \"640 × 480\"\n");
    let read = |text: &str| format!("{:?}", Config::parse(text).unwrap());
    assert_eq!(read(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), read(&text));
    assert_eq!(Config::parse(&text).unwrap().cameras[0].settings().unwrap().crop, 0.8);
}

#[test]
fn two_threads_stabilize_unless_the_file_says_otherwise() {
    let threads = |key| Config::parse(&format!("{SOUND}{key}")).unwrap().cameras[0].settings().unwrap().threads;
    assert_eq!([threads(""), threads("threads = 5")], [2, 5]);
}

#[test]
fn a_mistake_is_named_with_its_line_and_what_is_allowed() {
    let cases = [
        ("corp = 0.8", "line 4: unknown key `corp`, expected one of `name`, `input`, `size`"),
        ("crop = 2", "line 4: `crop`: crop is 2, but must be from 0.7 to 0.98"),
        ("crop = \"0.8\"", "line 4: `crop`: invalid type: text, expected a number"),
        ("crop = nan", "line 4: `crop`: crop is NaN, but must be from 0.7 to 0.98"),
        ("backend = \"gpu\"", "line 4: `backend`: it must be one of auto, tensorrt, cuda, cpu"),
        ("size = \"9x9\"", "line 4: `size`: the frame size is 9x9, but each side must be from 16 to 8192"),
        ("fps = 0", "line 4: `fps`: fps is 0, but must be from 1 to 240"),
        ("name = \"again\"", "line 4: duplicate key"),
        ("[[camera]]\nname = \"a/b\"", "line 5: `name`: it must be 1 to 32 of"),
        ("[[camera]]\nname = \"rear\"", "line 4: missing key `input`"),
    ];
    for (lines, expected) in cases {
        let error = error(&format!("{SOUND}{lines}\n"));
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn no_error_repeats_a_password() {
    let url = "\"rtsp://pilot:tail-wind@127.0.0.1/\", expected \"";
    for key in ["output", "crop", "size", "backend", "password", "lookahead"] {
        for value in [format!("'{url}'"), url.into(), url[1..].into()] {
            let error = error(&format!("{SOUND}{key} = {value}\n"));
            assert!(error.starts_with("line 4: ") && !error.contains("wind"), "{error}");
        }
    }
}
