//! A camera's V4L2 controls, under the names that `v4l2-ctl --list-ctrls-menus` prints.

use std::io;

use crate::daemon::config::{Control, Controls};
use crate::daemon::v4l2::{MAX_ENTRIES, Node, sys, text};

const INTEGER: u32 = sys::v4l2_ctrl_type_V4L2_CTRL_TYPE_INTEGER;
const INTEGER64: u32 = sys::v4l2_ctrl_type_V4L2_CTRL_TYPE_INTEGER64;
const BOOLEAN: u32 = sys::v4l2_ctrl_type_V4L2_CTRL_TYPE_BOOLEAN;
const MENU: u32 = sys::v4l2_ctrl_type_V4L2_CTRL_TYPE_MENU;
const INTEGER_MENU: u32 = sys::v4l2_ctrl_type_V4L2_CTRL_TYPE_INTEGER_MENU;

/// A control that can be set.
pub struct Knob {
    name: String,
    about: sys::v4l2_query_ext_ctrl,
}

pub fn list(node: &Node) -> Vec<Knob> {
    let after = |id: u32| node.query_control(|ask| ask.id = id | sys::V4L2_CTRL_FLAG_NEXT_CTRL).ok();
    let all = std::iter::successors(after(0), |last| after(last.id)).take(MAX_ENTRIES as usize);
    let settable = |about: &sys::v4l2_query_ext_ctrl| {
        [INTEGER, INTEGER64, BOOLEAN, MENU, INTEGER_MENU].contains(&about.type_)
            && about.flags & (sys::V4L2_CTRL_FLAG_READ_ONLY | sys::V4L2_CTRL_FLAG_DISABLED) == 0
    };
    all.filter(settable).map(|about| Knob { name: plain(&text(bytemuck::cast_slice(&about.name))), about }).collect()
}

/// `Exposure Time, Absolute` becomes `exposure_time_absolute`.
fn plain(name: &str) -> String {
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_ascii_lowercase()
}

pub fn find<'a>(knobs: &'a [Knob], name: &str) -> Option<&'a Knob> {
    knobs.iter().find(|knob| knob.name == plain(name))
}

/// Checks every name and value. Switches and menus come first, since an automatic mode locks its manual value.
pub fn resolve<'a>(node: &Node, knobs: &'a [Knob], controls: &Controls) -> io::Result<Vec<(&'a Knob, i64)>> {
    let resolve = |(name, value): (&String, &Control)| {
        let names = || knobs.iter().map(|knob| knob.name.as_str()).collect::<Vec<_>>().join(", ");
        let knob = find(knobs, name).ok_or_else(|| format!("it has no control {name:?}, only [{}]", names()))?;
        Ok((knob, knob.number(node, value)?))
    };
    let mut settings = controls.iter().map(resolve).collect::<Result<Vec<_>, String>>().map_err(io::Error::other)?;
    settings.sort_by_key(|(knob, _)| ([INTEGER, INTEGER64].contains(&knob.about.type_), knob.about.id));
    Ok(settings)
}

impl Knob {
    fn number(&self, node: &Node, value: &Control) -> Result<i64, String> {
        let (range, menu) = (self.about.minimum..=self.about.maximum, self.menu(node));
        let number = match value {
            Control::Number(number) => Some(*number),
            Control::Switch(on) => (self.about.type_ == BOOLEAN).then_some((*on).into()),
            Control::Text(word) => menu.iter().find(|(_, item)| *item == plain(word)).map(|&(index, _)| index),
        };
        let is_listed = |number: &i64| menu.is_empty() || menu.iter().any(|(index, _)| index == number);
        number.filter(|number| range.contains(number) && is_listed(number)).ok_or_else(|| {
            let items: Vec<_> = menu.iter().map(|(index, item)| format!("{index} ({item})")).collect();
            match items.is_empty() {
                true => format!("`{}` is {value}, but must be from {} to {}", self.name, range.start(), range.end()),
                false => format!("`{}` is {value}, but must be one of {}", self.name, items.join(", ")),
            }
        })
    }

    /// A menu may have gaps.
    fn menu(&self, node: &Node) -> Vec<(i64, String)> {
        let item = |index: i64| {
            let item =
                node.query_menu(|ask| (ask.id, ask.index) = (self.about.id, index as u32)).ok()?.__bindgen_anon_1;
            // SAFETY: any bytes are valid as either member of the union.
            let (name, value) = unsafe { (item.name, item.value) };
            Some((index, if self.about.type_ == MENU { plain(&text(&name)) } else { value.to_string() }))
        };
        let count = if [MENU, INTEGER_MENU].contains(&self.about.type_) { MAX_ENTRIES as usize } else { 0 };
        (self.about.minimum..=self.about.maximum).take(count).filter_map(item).collect()
    }

    pub fn set(&self, node: &Node, value: i64) -> io::Result<()> {
        // SAFETY: zeros are valid for this C structure.
        let mut control: sys::v4l2_ext_control = unsafe { std::mem::zeroed() };
        control.id = self.about.id;
        match self.about.type_ {
            INTEGER64 => control.__bindgen_anon_1.value64 = value,
            _ => control.__bindgen_anon_1.value = value as i32,
        }
        let outcome = node.set_controls(|ask| (ask.count, ask.controls) = (1, &raw mut control));
        outcome.map(drop).map_err(|error| match error.raw_os_error() {
            Some(libc::EACCES | libc::EINVAL | libc::ERANGE) => io::Error::other(format!(
                "it refuses `{} = {value}`: {error}; does an automatic mode have to be turned off too?",
                self.name
            )),
            _ => error,
        })
    }
}
