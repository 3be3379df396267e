//! The trace that this thread is recording. Operators reach it through a thread-local that is set
//! only while a model runs, which is what lets values be plain `Copy` handles.

use std::cell::RefCell;
use std::panic::Location;
use std::sync::Arc;

use sumout_ir::{Dims, Origin};

use super::{Attempt, Context, Entry, Tracer};
use crate::growth::GrowthLimit;
use crate::handles::Handle;
use crate::live::LiveTrace;
use crate::namesakes::check_namesakes;
use crate::recorded::{Line, Record};
use crate::{ErrorKind, Outline, Result, Trace, Value, new_error};

thread_local! {
    static CURRENT: RefCell<Option<Tracer>> = const { RefCell::new(None) };
    /// While set, operations are the library's own work for a site, and are attributed to it.
    static PINNED: RefCell<Option<Origin>> = const { RefCell::new(None) };
}

/// Runs `body` and returns what it recorded, or its first mistake. The sizes in `outline`
/// affect cost, never results.
pub fn trace(outline: Outline, body: impl FnOnce(&Trace)) -> Result<Record> {
    /// Puts the outer trace back, even if `body` panics.
    struct Restore {
        tracer: Option<Tracer>,
        pinned: Option<Origin>,
    }

    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(self.tracer.take());
            PINNED.set(self.pinned.take());
        }
    }

    let live = LiveTrace::begin();
    let mut tracer = Tracer { id: live.id(), outline, ..Tracer::default() };
    let root = tracer.add_scope(Context::default());
    let _restore = Restore { tracer: CURRENT.replace(Some(tracer)), pinned: PINNED.take() };
    body(&Trace(root));
    let mut tracer = CURRENT.take().expect("nested traces restore this one");
    if let Some(mistake) = tracer.mistake.or(live.mistake_elsewhere()) {
        return Err(mistake);
    }
    tracer.priors.check_all_are_used()?;
    check_namesakes(&mut tracer.record, &tracer.namesakes)?;
    // These stay for as long as a fit does, and a long model has many.
    let mut record = tracer.record;
    record.model.shrink_to_fit();
    record.guide.shrink_to_fit();
    record.parameters.shrink_to_fit();
    Ok(record)
}

/// Tells the current trace that its graph is meant for a GPU.
pub fn aim_at_gpu() {
    attempt(|tracer| {
        tracer.record.graph.is_for_gpu = true;
        Ok(())
    });
}

/// Has `limit` look at the current trace now and then, and end it with an error. The record keeps
/// it for the rewrites that follow.
pub fn limit_growth(limit: GrowthLimit) {
    attempt(|tracer| {
        tracer.record.limit = limit;
        Ok(())
    });
}

/// Runs `action` on the current trace. After a mistake nothing more is recorded, and handles that
/// belong to no trace come back.
#[track_caller]
pub(crate) fn attempt<T>(action: impl FnOnce(&mut Tracer) -> Attempt<T>) -> Option<T> {
    let mut action = Some(action);
    let mut result: Option<T> = None;
    let is_recorded: bool = run_action(&mut |tracer| {
        let action = action.take().expect("an action runs once");
        result = Some(action(tracer)?);
        Ok(())
    });
    result.filter(|_| is_recorded)
}

/// An action of any type. There are hundreds, and what is generic in them is compiled for each.
type Action<'a> = &'a mut dyn FnMut(&mut Tracer) -> Attempt<()>;

/// Whether `action` ran on the current trace, and made no mistake.
#[track_caller]
fn run_action(action: Action) -> bool {
    let location = Some(Location::caller());
    let origin = PINNED.with_borrow(Clone::clone);
    let origin = origin.unwrap_or(Origin { location, ..Origin::default() });
    CURRENT.with_borrow_mut(|tracer| {
        let Some(tracer) = tracer else {
            report_to_owner(action, origin);
            return false;
        };
        if tracer.mistake.is_some() {
            return false;
        }
        tracer.record.graph.origin = origin.clone();
        if let Err(error) = tracer.admit_operation().and_then(|()| action(tracer)) {
            tracer.mistake = Some(error.attributed_to(&origin).into());
            return false;
        }
        true
    })
}

/// On a thread that is tracing nothing, `action` would be lost. It runs on an empty trace, to learn
/// whose handles it uses, and that trace is made to fail.
fn report_to_owner(action: Action, origin: Origin) {
    let mut empty = Tracer::default();
    empty.record.graph.origin = origin.clone();
    // What this thread has made has the default handle, which must not hide those that follow it.
    let stand_in = empty.record.graph.constant(0.0);
    empty.add_value(Entry::new(stand_in, Dims::default()));
    drop(action(&mut empty));
    if let Some(owner) = empty.foreign.get() {
        let message = "this is on another thread than the model, where nothing is recorded; write \
                       the whole model on the thread that calls it";
        let error = new_error(ErrorKind::InvalidValue, message).attributed_to(&origin);
        LiveTrace::report(owner, error.into());
    }
}

/// Like [`attempt`], for an action that makes a value.
#[track_caller]
pub(crate) fn make(action: impl FnOnce(&mut Tracer) -> Attempt<Entry>) -> Value {
    let value = attempt(|tracer| {
        let entry = action(tracer)?;
        tracer.admit_value(entry)
    });
    value.unwrap_or(Value(Handle::default()))
}

/// Attributes all that `body` does, mistakes included, to `name` at `line`. In nested calls the
/// innermost name and the outermost line win, since that line is the user's.
pub(crate) fn on_behalf_of<T>(name: Option<&str>, line: Line, body: impl FnOnce() -> T) -> T {
    let outer: Option<Origin> = pin(name, line);
    let result = body();
    PINNED.set(outer);
    result
}

/// Starts an [`on_behalf_of`], and returns what was pinned before.
fn pin(name: Option<&str>, line: Line) -> Option<Origin> {
    let outer = PINNED.with_borrow(Clone::clone);
    let Origin { site, location, .. } = outer.clone().unwrap_or_default();
    PINNED.set(Some(Origin {
        site: name.map(Arc::from).or(site),
        location: location.or(Some(line)),
        adjoint: false,
    }));
    outer
}

/// Whether this is inside [`on_behalf_of`], and so the library's own work.
pub(crate) fn is_on_behalf() -> bool {
    PINNED.with_borrow(Option::is_some)
}
