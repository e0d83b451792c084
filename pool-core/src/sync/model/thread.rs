//! Threads that park as std's do, time-outs included.
//!
//! Loom's own `unpark` synchronises with a thread that never parks, and wakes one that waits for a
//! lock. So the token is an atomic of ours, and loom only wakes a thread that is known to be parked.

use std::io;
use std::panic::Location;
use std::sync::{Arc, Mutex};
use std::thread::Builder;
use std::time::Instant;

use super::atomic::AtomicBool;
use super::atomic::Ordering::{Acquire, Relaxed, Release};
use super::world;

/// In words.
const STACK: usize = 1 << 14;

/// One of a model's threads.
#[derive(Clone, Debug)]
pub struct Thread(Arc<Shared>);

/// The right to wait for a thread's end.
#[derive(Debug)]
pub struct JoinHandle<T> {
    thread: Thread,
    result: Arc<Mutex<Option<T>>>,
}

#[derive(Debug)]
struct Shared {
    number: usize,
    token: AtomicBool,
    has_ended: AtomicBool,
    /// Written whenever the thread stops, for [`settle`] alone to synchronise with.
    rest: AtomicBool,
    state: Mutex<State>,
}

#[derive(Clone, Debug)]
enum State {
    Running,
    Stopped(Until, loom::thread::Thread, &'static Location<'static>),
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Until {
    Unparked(Option<Instant>),
    EndOf(usize),
    AllStop,
}

/// This thread.
pub fn current() -> Thread {
    let me: usize = world::me();
    world::with(|world| world.threads[me].clone())
}

/// Sleeps until the thread is unparked, or the model moves the clock to `deadline`.
#[track_caller]
pub fn park_until(deadline: Option<Instant>) {
    let me: Thread = current();
    if !me.0.token.swap(false, Acquire)
        && deadline.is_none_or(|deadline| world::unexplored(super::now) < deadline)
    {
        me.stop(Until::Unparked(deadline));
        me.0.token.swap(false, Acquire);
    }
}

/// Lets another thread run, as a loop that waits for one must.
#[track_caller]
pub fn yield_now() {
    world::note("yield", None);
    // A thread that yields to no one stays yielded in loom's eyes, and would be switched out later.
    if running() > 1 {
        loom::thread::yield_now();
    }
}

/// Starts a thread that runs `main` and then `last`.
#[track_caller]
pub fn spawn(
    _: Builder,
    main: impl FnOnce() + Send + 'static,
    last: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    Ok(start(|| {
        main();
        last();
    }))
}

/// Starts a thread. A model can have five, counting its first and the pool's.
#[track_caller]
pub fn start<T: Send + 'static>(main: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let handle: JoinHandle<T> = JoinHandle {
        thread: Thread::enrol(),
        result: Arc::default(),
    };
    let (me, result): (Thread, Arc<Mutex<_>>) = (handle.thread.clone(), handle.result.clone());
    world::note("start thread", Some(me.0.number as u64));
    let run = move || {
        world::set_me(me.0.number);
        let value: T = main();
        *result.lock().expect("a panic ends the model") = Some(value);
        me.0.has_ended.store(true, Release);
        wake_each(|_, until| until == Until::EndOf(me.0.number));
        me.come_to_rest(State::Ended);
    };
    let builder: loom::thread::Builder = loom::thread::Builder::new().stack_size(STACK);
    builder.spawn(run).expect("loom's threads always start");
    handle
}

/// Waits until every other thread is parked, joining or has ended, and sees all that they did.
#[track_caller]
pub fn settle() {
    current().stop(Until::AllStop);
    for thread in all() {
        world::unexplored(|| thread.0.rest.newest(Acquire));
    }
}

/// How many threads have not ended, this one included.
pub fn threads_alive() -> usize {
    let is_alive = |thread: &&Thread| !matches!(thread.state(), State::Ended);
    all().iter().filter(is_alive).count()
}

pub(super) fn wake_those_due(now: Instant) {
    wake_each(|_, until| matches!(until, Until::Unparked(Some(deadline)) if deadline <= now));
}

impl Thread {
    /// Ends the thread's next or present park.
    #[track_caller]
    pub fn unpark(&self) {
        self.0.token.swap(true, Release);
        wake_each(|number, until| number == self.0.number && matches!(until, Until::Unparked(_)));
    }

    /// A model's threads have no names.
    pub fn name(&self) -> Option<&str> {
        None
    }

    pub(super) fn enrol() -> Self {
        let thread: Self = Self(Arc::new(Shared {
            number: world::with(|world| world.threads.len()),
            token: AtomicBool::new(false),
            has_ended: AtomicBool::new(false),
            rest: AtomicBool::new(false),
            state: Mutex::new(State::Running),
        }));
        world::with(|world| world.threads.push(thread.clone()));
        thread
    }

    #[track_caller]
    fn stop(&self, until: Until) {
        world::note("stop", None);
        self.come_to_rest(State::Stopped(
            until,
            loom::thread::current(),
            Location::caller(),
        ));
        // Where this thread has just woken itself, loom has kept the wake-up for it.
        loom::thread::park();
    }

    fn come_to_rest(&self, state: State) {
        world::unexplored(|| self.0.rest.store(true, Release));
        self.set_state(state);
        if running() == 0 {
            wake_each(|_, until| until == Until::AllStop);
            assert!(running() > 0, "deadlock:{}", list_stopped());
        }
    }

    fn state(&self) -> State {
        self.0.state.lock().expect("a panic ends the model").clone()
    }

    fn set_state(&self, state: State) {
        *self.0.state.lock().expect("a panic ends the model") = state;
    }
}

impl<T> JoinHandle<T> {
    /// Waits for the thread's end. It never fails, since a panic ends the model.
    #[track_caller]
    pub fn join(self) -> std::thread::Result<T> {
        while !self.thread.0.has_ended.newest(Relaxed) {
            current().stop(Until::EndOf(self.thread.0.number));
        }
        world::unexplored(|| self.thread.0.has_ended.newest(Acquire));
        let result: Option<T> = self.result.lock().expect("a panic ends the model").take();
        Ok(result.expect("the thread has ended"))
    }
}

fn all() -> Vec<Thread> {
    world::with(|world| world.threads.clone())
}

fn running() -> usize {
    let is_running = |thread: &&Thread| matches!(thread.state(), State::Running);
    all().iter().filter(is_running).count()
}

fn wake_each(is_over: impl Fn(usize, Until) -> bool) {
    for thread in all() {
        if let State::Stopped(until, sleeper, _) = thread.state()
            && is_over(thread.0.number, until)
        {
            thread.set_state(State::Running);
            sleeper.unpark();
        }
    }
}

fn list_stopped() -> String {
    let describe = |thread: &Thread| match thread.state() {
        State::Stopped(_, _, site) => format!(" thread {} waits at {site};", thread.0.number),
        _ => String::new(),
    };
    all().iter().map(describe).collect()
}
