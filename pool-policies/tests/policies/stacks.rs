use std::hint::black_box;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Condvar, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use pool_core::{ThreadPool, cancel};
use pool_policies::dump::{Dump, Stack};
use pool_queues::LinkedQueue;
use pool_testkit::{Latch, PATIENCE, eventually, watchdog};

fn pool(workers: usize) -> ThreadPool {
    let pool = ThreadPool::builder(LinkedQueue::unbounded()).core_size(workers);
    // Longer than the kernel keeps, and cut by it in the middle of a character.
    pool.name("éééééééééé").build().unwrap()
}

#[inline(never)]
fn outer_call(wait: &mut dyn FnMut()) {
    inner_call(black_box(wait));
    black_box(());
}

#[inline(never)]
fn inner_call(wait: &mut dyn FnMut()) {
    wait();
    black_box(());
}

/// Whether the stack is complete, and has the two calls above next to each other.
fn shows_both_calls(stack: &Stack) -> bool {
    let Stack::Blocked {
        frames,
        is_complete: true,
    } = stack
    else {
        return false;
    };
    let is =
        |at: usize, name: &str| (frames[at].function.as_ref()).is_some_and(|it| it.ends_with(name));
    (1..frames.len()).any(|at| is(at - 1, "inner_call") && is(at, "outer_call"))
}

/// Dumps a worker that is in `wait`, and then calls `release`.
#[track_caller]
fn check(mut wait: impl FnMut() + Send + 'static, release: impl FnOnce()) {
    let _watchdog = watchdog();
    let (pool, (started, start)) = (pool(1), mpsc::channel());
    let task = move || {
        started.send(()).unwrap();
        outer_call(&mut wait);
    };
    pool.execute(task).unwrap();
    start.recv().unwrap();
    let mut stack = Stack::Running;
    // On its way to the wait, the task may block on a page fault or a lock.
    let found = (0..200).any(|_| {
        eventually(|| {
            stack = Dump::of(&pool).workers.remove(0).stack;
            stack != Stack::Running
        });
        shows_both_calls(&stack)
    });
    release();
    assert!(found, "{stack}");
    assert!(!stack.to_string().contains("run_plain"), "{stack}");
}

fn sockets() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let writer = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let reader = listener.accept().unwrap().0;
    reader.set_read_timeout(Some(2 * PATIENCE)).unwrap();
    (reader, writer)
}

#[test]
fn unwinds_a_sleep() {
    let (alive, ended) = mpsc::channel::<()>();
    let wait = move || {
        while ended.try_recv() == Err(mpsc::TryRecvError::Empty) {
            thread::sleep(Duration::from_millis(100));
        }
    };
    check(wait, || drop(alive));
}

#[test]
fn unwinds_a_std_mutex() {
    static LOCK: Mutex<()> = Mutex::new(());
    let guard = LOCK.lock();
    check(|| drop(LOCK.lock()), || drop(guard));
}

#[test]
fn unwinds_a_parking_lot_mutex() {
    static LOCK: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let guard = LOCK.lock();
    check(|| drop(LOCK.lock()), || drop(guard));
}

#[test]
fn unwinds_a_std_condvar() {
    static DONE: Mutex<bool> = Mutex::new(false);
    static CHANGED: Condvar = Condvar::new();
    let wait = || drop(CHANGED.wait_while(DONE.lock().unwrap(), |done| !*done));
    check(wait, || {
        *DONE.lock().unwrap() = true;
        CHANGED.notify_all();
    });
}

#[test]
fn unwinds_a_parking_lot_condvar() {
    let latch = Latch::new(1);
    let held = latch.clone();
    check(move || held.wait(), || latch.count_down());
}

#[test]
fn unwinds_a_channel() {
    let (sender, receiver) = mpsc::channel::<()>();
    check(move || assert!(receiver.recv().is_err()), || drop(sender));
}

#[test]
fn unwinds_a_thread_join() {
    let (sender, receiver) = mpsc::channel::<()>();
    let mut thread = Some(thread::spawn(move || assert!(receiver.recv().is_err())));
    check(
        move || thread.take().unwrap().join().unwrap(),
        || drop(sender),
    );
}

#[test]
fn unwinds_a_task_join() {
    let (other, (sender, receiver)) = (pool(1), mpsc::channel::<()>());
    let mut task = other.submit(move || assert!(receiver.recv().is_err())).ok();
    check(
        move || task.take().unwrap().join().unwrap(),
        || drop(sender),
    );
}

#[test]
fn unwinds_a_timed_read_under_a_large_frame() {
    let (mut reader, writer) = sockets();
    let wait = move || assert_eq!(reader.read(black_box(&mut [0; 100_000])).unwrap(), 0);
    check(wait, || drop(writer));
}

#[test]
fn a_stack_too_deep_to_show_is_marked() {
    #[inline(never)]
    fn descend(depth: usize, latch: &Latch) {
        match depth {
            0 => latch.wait(),
            _ => descend(black_box(depth - 1), latch),
        }
        black_box(());
    }
    let _watchdog = watchdog();
    let (pool, latch) = (pool(1), Latch::new(1));
    let held = latch.clone();
    pool.execute(move || descend(1000, &held)).unwrap();
    eventually(|| Dump::of(&pool).to_string().contains("could not be unwound"));
    latch.count_down();
}

#[test]
fn spinning_and_idle_workers_get_no_frames() {
    let _watchdog = watchdog();
    let pool = pool(2);
    pool.execute(|| while !cancel::is_requested() {}).unwrap();
    pool.prestart(2).unwrap();
    eventually(|| {
        let stacks: Vec<_> = (Dump::of(&pool).workers.into_iter().map(|it| it.stack)).collect();
        stacks.contains(&Stack::Running) && stacks.contains(&Stack::Idle)
    });
    pool.shutdown_now();
}

#[test]
fn timed_reads_go_through_a_thousand_dumps_without_failing() {
    const READERS: usize = 4;
    let _watchdog = watchdog();
    let (pool, started) = (pool(READERS), Latch::new(READERS));
    let _tracking = pool.track_tasks();
    let (mut writers, mut readers) = (Vec::new(), Vec::new());
    for _ in 0..READERS {
        let ((mut reader, writer), started) = (sockets(), started.clone());
        writer.set_nodelay(true).unwrap();
        writers.push(writer);
        // `read`, unlike `read_exact`, does not hide an interruption.
        let read_all = move || {
            let mut bytes = 0;
            started.count_down();
            outer_call(&mut || {
                while reader.read(&mut [0]).unwrap() == 1 {
                    bytes += 1;
                }
            });
            bytes
        };
        readers.push(pool.submit(read_all).unwrap());
    }
    started.wait();
    let mut unwound = 0;
    for round in 0..1000 {
        // So that dumps also meet readers that are waking up or going back to wait.
        writers[round % READERS].write_all(&[1]).unwrap();
        let workers = Dump::of(&pool).workers;
        unwound += workers
            .iter()
            .filter(|it| shows_both_calls(&it.stack))
            .count();
    }
    drop(writers);
    for reader in readers {
        assert_eq!(reader.join().unwrap(), 1000 / READERS);
    }
    assert!(unwound >= 1000, "only {unwound} stacks were read");
}
