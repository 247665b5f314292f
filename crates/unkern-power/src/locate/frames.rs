//! The frames at each depth, for `activation-record`.

use unkern_interp::program::Site;

use super::memory::{Latest, renew};
use super::{Earlier, Locator};
use crate::Kind;

pub struct Depth {
    /// The step that made the latest frame here.
    made: u64,
    /// The returns from frames that a window began in, each with its function.
    returns: Latest<(usize, Site)>,
}

pub type Frames = Vec<Depth>;

impl Locator<'_> {
    /// The frames of constructors are never seen to be made. They count as made in the first step.
    fn reach(&mut self, depth: usize) {
        let unseen = || Depth { made: 1, returns: Latest::new() };
        self.frames.resize_with(self.frames.len().max(depth + 1), unseen);
    }

    pub(super) fn note_return(&mut self, depth: usize, function: usize) {
        self.reach(depth);
        if self.was_live(self.frames[depth].made) {
            renew(&mut self.frames[depth].returns, (function, self.site), self.step);
            self.remember(Earlier::Return { depth, function });
        }
    }

    pub(super) fn note_call(&mut self, depth: usize) {
        self.reach(depth);
        let (earliest, here) = (self.earliest(), &mut self.frames[depth]);
        here.made = self.step;
        here.returns.retain(|entry| entry.1 >= earliest);
        for ((function, site), _) in here.returns.clone() {
            let object = self.located.object(&self.board.program.module().functions[function].name);
            self.pair(Kind::ActivationRecord, object, &[("return", site)], "call", |_, earlier| {
                matches!(earlier, Earlier::Return { depth: own, function: left } if (own, left) == (depth, function))
            });
        }
    }
}
