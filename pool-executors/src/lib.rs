//! A fast thread pool with presets, scheduling and keyed lanes.
