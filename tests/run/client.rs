//! An RTSP client by hand, for what a real one won't do.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use crate::common::daemon::LIMIT;

pub const TCP: &str = "RTP/AVP/TCP;unicast;interleaved=0-1";

pub struct Client {
    pub socket: TcpStream,
    url: String,
    session: String,
}

impl Client {
    pub fn connect(address: &str) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(LIMIT)).unwrap();
        Self { socket, url: format!("rtsp://{address}/stabilized"), session: String::new() }
    }

    /// Asks for the stream with a given transport, and then reads no more.
    pub fn play(address: &str, transport: &str) -> Self {
        let mut client = Self::connect(address);
        assert_eq!(client.set_up(transport), "RTSP/1.0 200 OK");
        assert_eq!(client.ask("PLAY"), "RTSP/1.0 200 OK");
        client
    }

    pub fn set_up(&mut self, transport: &str) -> String {
        self.exchange(&format!("SETUP {}/stream=0 RTSP/1.0\r\nTransport: {transport}\r\n", self.url))
    }

    /// Returns the status line.
    pub fn ask(&mut self, method: &str) -> String {
        self.exchange(&format!("{method} {} RTSP/1.0\r\n{}", self.url, self.session))
    }

    fn exchange(&mut self, request: &str) -> String {
        self.socket.write_all(format!("{request}CSeq: 1\r\n\r\n").as_bytes()).unwrap();
        let mut reader = BufReader::with_capacity(1, &self.socket);
        while reader.fill_buf().unwrap() == b"$" {
            let mut header = [0; 4];
            reader.read_exact(&mut header).unwrap();
            reader.read_exact(&mut vec![0; u16::from_be_bytes([header[2], header[3]]).into()]).unwrap();
        }
        let mut answer: Vec<_> = reader.lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        if let Some(session) = answer.iter().find(|line| line.starts_with("Session:")) {
            self.session = format!("{}\r\n", session.split(';').next().unwrap());
        }
        answer.remove(0)
    }
}
