//! What only lake's own process can show of consumer groups: restarts, and the lake's progress.

mod lake_progress;
mod restarts;
