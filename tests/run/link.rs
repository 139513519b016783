//! Every way to the ground, through burst loss, half the bandwidth and a blackout.

use std::{io, thread};

use nix::sys::signal::Signal;

use crate::client::{Client, TCP};
use crate::numbered::{FPS, IN_THE_PIPE, start_with};
use crate::publish::{self, MediaMtx};
use crate::relay::{BLACKOUT, LOSS, NARROW, Weather};
use crate::{numbered, rtp};

#[test]
fn latency_does_not_build_up_and_the_picture_returns_with_the_link() {
    let weather = Weather { clock: numbered::Clock::default(), began: Default::default() };
    let (port, viewer) = weather.udp();
    let (mut outputs, mut ways) = (rtp::output(port), vec![("RTP", viewer)]);
    let server_port = publish::free_port();
    let server = MediaMtx::start(server_port);
    if server.is_some() {
        let (port, viewer) = weather.tcp(format!("127.0.0.1:{server_port}"), false);
        outputs += &publish::output(&format!("rtsp://drone:tail-wind@127.0.0.1:{port}/drone"));
        ways.push(("publishing", viewer));
    }
    let (daemon, source) = start_with(&outputs, weather.clock.clone());

    let (port, viewer) = weather.udp();
    let mut over_udp = Client::play(&daemon.address, &format!("RTP/AVP;unicast;client_port={port}-{port}"));
    ways.push(("RTSP over UDP", viewer));
    let (port, viewer) = weather.tcp(daemon.address.clone(), true);
    let mut over_tcp = Client::play(&format!("127.0.0.1:{port}"), TCP);
    thread::spawn(move || io::copy(&mut over_tcp.socket, &mut io::sink()));
    ways.push(("RTSP over TCP", viewer));

    let _on_a_good_link = source.viewer(&daemon, "tcp");
    ways.iter().for_each(|(_, viewer)| viewer.wait_for(source.clock.now() + 5));
    let began = *weather.began.get_or_init(|| source.clock.now());
    for second in 1..=BLACKOUT.end / FPS + 5 {
        source.clock.wait_until(began + second * FPS);
        assert!(over_udp.ask("GET_PARAMETER").contains("200"));
    }
    daemon.stop(Signal::SIGTERM);

    for (way, viewer) in &ways {
        let seen = viewer.seen();
        let lags = |from: u32, to: u32| {
            let within = seen.iter().filter(move |(_, arrival)| (began + from..began + to).contains(arrival));
            within.map(|(number, arrival)| arrival.saturating_sub(*number))
        };
        let is_live = |&&(number, arrival): &&(u32, u32)| arrival <= number + IN_THE_PIPE + 3;
        let back = [LOSS, NARROW, BLACKOUT].map(|fault| {
            let after = seen.iter().filter(is_live).find(|(_, arrival)| *arrival >= began + fault.end);
            after.map(|(_, arrival)| arrival - began - fault.end)
        });
        let narrow = lags(NARROW.end - 2 * FPS, NARROW.end).max();
        println!("{way}: live again after {back:?} frames; at half the bandwidth at most {narrow:?} frames late");
        // A publisher has to connect anew, which on a busy machine takes time that the frames' clock doesn't wait for.
        let limits = [FPS, FPS, if *way == "publishing" { 4 * FPS } else { FPS }];
        assert!(
            back.iter().zip(limits).all(|(frames, limit)| frames.is_some_and(|frames| frames <= limit)),
            "{way}: {seen:?}"
        );
        // With nothing dropped, it would be three seconds by now.
        assert!(narrow.unwrap_or(0) <= 3 * FPS / 2, "{way}: {seen:?}");
        assert_eq!(lags(BLACKOUT.start + FPS, BLACKOUT.end).count(), 0, "the relay lets nothing through");
    }
}
