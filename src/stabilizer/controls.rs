//! The settings that may change while the video runs. Each glides to its new value, so the picture never jumps.

use super::{Mode, Settings};

/// A change passes through two lags of this length, so it starts gently and is nine tenths done in half a second.
const GLIDE_S: f64 = 0.125;
const RECENTRE_S: f64 = 1.0;

/// What the settings are at one frame.
#[derive(Clone, Copy, Debug)]
pub struct Aims {
    pub smoothing: f64,
    /// The crop that the margin is made for, and how much its middle is magnified after that. TST knows no wider
    /// margin than the smallest crop's.
    pub crop: f64,
    pub magnification: f64,
    /// As the user set it, which is all that applies in bypass.
    pub zoom: f64,
    /// From 0 to 1: how far the view is locked, and how far it is stabilized at all.
    pub lock: f64,
    pub effect: f64,
    /// The share of the correction that recentring leaves at this frame.
    pub kept: f64,
}

pub struct Controls {
    /// Smoothing, crop, zoom, lock and effect: as they were set, behind one lag, and behind both.
    stages: [[f64; 5]; 3],
    recentring_s: f64,
}

impl Controls {
    pub fn new(settings: &Settings) -> Self {
        Self { stages: [values(settings); 3], recentring_s: 0.0 }
    }

    pub fn set(&mut self, settings: &Settings) {
        self.stages[0] = values(settings);
    }

    /// One that is under way goes on, since starting again would stop the picture short.
    pub fn recentre(&mut self) {
        if self.recentring_s == 0.0 {
            self.recentring_s = RECENTRE_S;
        }
    }

    pub fn aims(&self) -> Aims {
        let [smoothing, crop, zoom, lock, effect] = self.stages[2];
        let shown = crop / zoom;
        let crop = shown.max(*Settings::CROP.start());
        Aims { smoothing, crop, magnification: crop / shown, zoom, lock, effect, kept: 1.0 }
    }

    /// Moves on by one frame.
    pub fn glide(&mut self, interval_s: f64) -> Aims {
        let rate = 1.0 - (-interval_s / GLIDE_S).exp();
        for stage in 1..3 {
            let targets = self.stages[stage - 1];
            for (value, target) in self.stages[stage].iter_mut().zip(targets) {
                *value = if (target - *value).abs() < 1e-6 { target } else { *value + rate * (target - *value) };
            }
        }
        // What is left of the correction follows half a cosine, from 1 to 0.
        let left = |seconds: f64| (std::f64::consts::FRAC_PI_2 * seconds / RECENTRE_S).sin().powi(2);
        let before = self.recentring_s;
        self.recentring_s = (before - interval_s).max(0.0);
        Aims { kept: if before > 0.0 { left(self.recentring_s) / left(before) } else { 1.0 }, ..self.aims() }
    }
}

fn values(settings: &Settings) -> [f64; 5] {
    let is = |mode| f64::from(u8::from(settings.mode == mode));
    [settings.smoothing, settings.crop, settings.zoom, is(Mode::Lock), 1.0 - is(Mode::Bypass)]
}
