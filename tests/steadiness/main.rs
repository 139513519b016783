//! The stabilizer against the simulator's truth: no tracker stands between its warps and the verdict.

mod controls;
mod distractions;
mod flight;
mod outages;
mod pictures;
mod pilot;
mod settings;
