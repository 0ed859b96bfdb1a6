//! Draws the backend's questions about rooms.

use super::Draw;
use crate::plan::{Setup, Step};

impl Draw {
    pub(super) fn presence(
        &mut self,
        length: u64,
        setup: &mut Setup,
        steps: &mut Vec<(u64, Step)>,
    ) {
        if setup.rooms {
            steps.push((self.range(0, length), Step::Roll(self.channel())));
        }
    }
}
