//! MAVLink's camera protocol: each camera is a component of the vehicle, which ground stations find by its heartbeat.
//!
//! One thread serves them all. It only reads the cameras' state and gives the commands that `evenkeel ctl` gives, so
//! nothing on the link can hold up the video.

mod component;
mod link;
mod messages;
mod reporter;
mod streams;

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use mavlink::dialects::common::{MavAutopilot, MavMessage};
use mavlink::error::MessageReadError;
use mavlink::{MavHeader, MavlinkReader};

use self::component::{Command, Component};
use self::link::Link;
use self::streams::Advertiser;
use super::camera::{Camera, Health};
use super::clock::{Stop, now};
use super::config::{Access, Endpoint, MavlinkConfig};
use super::error::{Result, guarded};
use super::threads::Spawner;

/// How often a zoom moves on, and a stop is looked for.
const TICK: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(1);
/// The protocol's ids for cameras end here.
const LAST_COMPONENT: u8 = 105;

pub(super) fn start(config: &MavlinkConfig, access: &Access, cameras: &[Arc<Camera>], threads: &Spawner) -> Result<()> {
    let (endpoint, advertiser) = (config.endpoint()?, Advertiser::new(config, access));
    let ids = config.component_id.map_or(100, |id| id.0 as u8)..=LAST_COMPONENT;
    let components: Vec<_> =
        ids.zip(cameras).map(|(id, camera)| Component::new(id, camera, &advertiser)).collect::<Result<_>>()?;
    for camera in &cameras[components.len()..] {
        tracing::warn!("{}: MAVLink has no camera id left for it, so ground stations won't find it", camera.name);
    }
    tracing::info!("speaking MAVLink with {endpoint}");
    let health = Health::new(&cameras[0], "MAVLink");
    let node = Node { system: config.system_id.map(|id| id.0), components };
    threads.spawn("mavlink", move |stop| node.run(&endpoint, health, stop))
}

struct Node {
    /// The vehicle's id. Unless configured, it is that of the first autopilot that is heard.
    system: Option<u32>,
    components: Vec<Component>,
}

impl Node {
    fn run(mut self, endpoint: &Endpoint, mut health: Health, stop: &Stop) {
        while !stop.is_raised() {
            let result = guarded(|| Ok(Link::open(endpoint).and_then(|link| self.talk(link, &mut health, stop))));
            if let Err(error) = result.unwrap_or_else(|panic| Err(io::Error::other(panic))) {
                health.failed(format_args!("MAVLink with {endpoint}: {error}"), "trying again every second");
                stop.sleep_until(now() + RETRY);
            }
        }
    }

    fn talk(&mut self, link: Link, health: &mut Health, stop: &Stop) -> io::Result<()> {
        let mut reader = MavlinkReader::new(link);
        while !stop.is_raised() {
            if now() >= reader.get_ref().deadline {
                self.components.iter_mut().for_each(|component| component.tick(now()));
                reader.get_mut().deadline = now() + TICK;
            }
            for component in &mut self.components {
                for (sequence, message) in component.outbox.take() {
                    // A router hears of us only when we speak, so until the autopilot has, we take the usual id.
                    let header =
                        MavHeader { system_id: self.system.unwrap_or(1), component_id: component.id, sequence };
                    reader.get_mut().send(header, &message)?;
                }
            }
            match reader.read_any_message() {
                Ok((sender, message)) => self.hear(sender, message, reader.get_ref()),
                Err(MessageReadError::Io(error)) if error.kind() != ErrorKind::TimedOut => return Err(error),
                // Other dialects have values that this one lacks.
                Err(_) => {}
            }
            health.works();
        }
        Ok(())
    }

    fn hear(&mut self, sender: MavHeader, message: MavMessage, link: &Link) {
        // Messages have two ways to carry the same command.
        macro_rules! command {
            ($data:ident) => {
                ($data.target_system, $data.target_component, $data.command, [$data.param1, $data.param2])
            };
        }
        let (system, target, id, parameters) = match message {
            MavMessage::COMMAND_LONG(data) => command!(data),
            MavMessage::COMMAND_INT(data) => command!(data),
            MavMessage::HEARTBEAT(data) if data.autopilot != MavAutopilot::MAV_AUTOPILOT_INVALID => {
                if self.system.is_none() && sender.component_id == 1 {
                    tracing::info!("MAVLink: the vehicle is system {}", self.system.insert(sender.system_id));
                }
                return;
            }
            _ => return,
        };
        if [0, self.system.unwrap_or(1)].contains(&system.into()) {
            let command =
                Command { id, parameters, sender, is_broadcast: target == 0, own_address: link.own_address() };
            let meant = self.components.iter_mut().filter(|component| [0, component.id].contains(&target));
            meant.for_each(|component| component.obey(&command, now()));
        }
    }
}
