//! The pass manager: what a pass is, and the ways to combine passes.
//!
//! A step has changed the function exactly if the context's revision has moved. So passes report
//! nothing, and one that has found nothing to do is skipped until something changes.

use unkern_ir::{Function, Op};

use crate::Context;

#[derive(Clone, Copy)]
pub(crate) struct Pass {
    pub name: &'static str,
    /// It is skipped unless the function has one of these ops. An empty list asks for nothing.
    needs: &'static [Op],
    body: Body,
}

#[derive(Clone, Copy)]
enum Body {
    /// Works through an `Editor`, which drops the cached analyses once it has changed something.
    Edit(fn(&mut Function, &mut Context)),
    /// Changes the function directly, and says whether it did. Then no analysis is preserved.
    Rewrite(fn(&mut Function) -> bool),
}

#[derive(Clone, Copy)]
pub(crate) enum Step {
    Pass(Pass),
    /// Each in turn.
    All(&'static [Step]),
    /// Each in turn, until one changes the function.
    First(&'static [Step]),
    /// Each in turn, until one changes nothing.
    Chain(&'static [Step]),
    /// Again while it changes the function, up to so many times. Stopping early is always safe.
    Repeat(usize, &'static Step),
    If(fn(&Function, &Context) -> bool, &'static Step),
    /// Keeps a note in the context for a later [`If`](Self::If).
    Note(fn(&Function, &mut Context)),
}

pub(crate) const fn pass(
    name: &'static str,
    needs: &'static [Op],
    body: fn(&mut Function, &mut Context),
) -> Step {
    Step::Pass(Pass { name, needs, body: Body::Edit(body) })
}

pub(crate) const fn rewrite(name: &'static str, body: fn(&mut Function) -> bool) -> Step {
    Step::Pass(Pass { name, needs: &[], body: Body::Rewrite(body) })
}

impl Pass {
    fn run(&self, function: &mut Function, context: &mut Context) {
        let applies = self.needs.is_empty() || self.needs.iter().any(|&op| function.may_have(op));
        if !applies || context.idle.contains(&self.name) {
            return;
        }
        let before = context.revision;
        match self.body {
            Body::Edit(body) => body(function, context),
            Body::Rewrite(body) if body(function) => context.invalidate(),
            Body::Rewrite(_) => {}
        }
        if context.revision == before {
            context.idle.push(self.name);
        }
    }
}

impl Step {
    /// Says whether it changed the function.
    pub fn run(&self, function: &mut Function, context: &mut Context) -> bool {
        let before = context.revision;
        let mut run = |step: &Step| step.run(function, context);
        match *self {
            Self::Pass(ref pass) => pass.run(function, context),
            Self::All(steps) => steps.iter().for_each(|step| _ = run(step)),
            Self::First(steps) => _ = steps.iter().any(run),
            Self::Chain(steps) => _ = steps.iter().all(run),
            Self::Repeat(rounds, step) => _ = (0..rounds).all(|_| run(step)),
            Self::If(holds, step) => _ = holds(function, context) && step.run(function, context),
            Self::Note(note) => note(function, context),
        }
        context.revision != before
    }

    /// Adds the passes within it that are not listed yet.
    pub fn list(&self, passes: &mut Vec<Pass>) {
        match *self {
            Self::Pass(pass) if passes.iter().all(|it| it.name != pass.name) => passes.push(pass),
            Self::All(steps) | Self::First(steps) | Self::Chain(steps) => {
                steps.iter().for_each(|step| step.list(passes))
            }
            Self::Repeat(_, step) | Self::If(_, step) => step.list(passes),
            Self::Pass(_) | Self::Note(_) => {}
        }
    }
}
