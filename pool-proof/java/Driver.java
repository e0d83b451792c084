import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Field;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.*;

/**
 * Takes the steps on standard input on a real ThreadPoolExecutor, and prints what it sees once each
 * has settled. It is never told what the Rust pool did.
 */
public final class Driver {
    public static void main(String[] args) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        Driver driver = null;
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            if (words[0].equals("Pool")) {
                driver = new Driver(words);
            } else {
                String answer = driver.call(words);
                driver.settle();
                System.out.println(answer + "|" + driver.view());
            }
        }
    }

    private final Thread caller = Thread.currentThread();
    private final List<Gated> tasks = new ArrayList<>();
    private final List<Thread> threads = new CopyOnWriteArrayList<>();
    private final Map<Thread, Gated> atGate = new ConcurrentHashMap<>();
    /** Tasks given to a hand-off queue whose taker has yet to wake up. */
    private final AtomicInteger inHandOff = new AtomicInteger();
    /** Cancelled futures that a worker took from the queue, which Java counts as completed. */
    private final AtomicInteger husks = new AtomicInteger();
    private final boolean removesOnCancel;
    private final boolean isUnbounded;
    private final ThreadPoolExecutor pool;
    /** Cancelled futures that this driver took out of the queue, where Java would have kept them. */
    private int removed;
    private int retries;

    /** Pool QUEUE CAPACITY CORE MAX KEEP_ALIVE_DAYS POLICY */
    private Driver(String[] words) {
        int capacity = Integer.parseInt(words[2]);
        BlockingQueue<Runnable> queue = switch (words[1]) {
            case "Linked" -> new LinkedBlockingQueue<>(capacity);
            case "Array" -> new ArrayBlockingQueue<>(capacity);
            case "Synchronous" -> new HandOff();
            case "Priority" -> new PriorityBlockingQueue<>(1, Comparator
                    .comparingInt((Runnable task) -> -gated(task).priority)
                    .thenComparingInt(task -> gated(task).number));
            default -> throw new IllegalArgumentException(words[1]);
        };
        RejectedExecutionHandler policy = switch (words[6]) {
            case "Abort" -> new ThreadPoolExecutor.AbortPolicy();
            case "CallerRuns" -> new ThreadPoolExecutor.CallerRunsPolicy();
            case "Discard" -> new ThreadPoolExecutor.DiscardPolicy();
            case "DiscardOldest" -> new ThreadPoolExecutor.DiscardOldestPolicy();
            default -> throw new IllegalArgumentException(words[6]);
        };
        removesOnCancel = !words[1].equals("Array");
        isUnbounded = capacity == Integer.MAX_VALUE;
        RejectedExecutionHandler limited = (task, executor) -> {
            // A real overflow could strike inside the executor's own code, and damage it.
            if (++retries > 100) throw new StackOverflowError();
            policy.rejectedExecution(task, executor);
        };
        pool = new ThreadPoolExecutor(Integer.parseInt(words[3]), Integer.parseInt(words[4]),
                Long.parseLong(words[5]), TimeUnit.DAYS, queue, this::newThread, limited) {
            @Override
            protected <T> RunnableFuture<T> newTaskFor(Runnable task, T value) {
                return new Wrapper<>((Gated) task, value);
            }

            @Override
            protected void beforeExecute(Thread thread, Runnable task) {
                if (task instanceof Future<?> future && future.isCancelled()) husks.incrementAndGet();
            }
        };
    }

    private String call(String[] words) {
        int first = words.length > 1 ? Integer.parseInt(words[1]) : 0;
        switch (words[0]) {
            case "Execute", "Submit" -> submit(first, words[0].equals("Submit"));
            case "Release", "Panic" -> tasks.get(first).release(words[0].equals("Panic"));
            case "Cancel" -> {
                Future<?> future = tasks.get(first).future;
                boolean took = future != null && future.cancel(true);
                if (took && removesOnCancel && pool.remove((Runnable) future)) removed++;
                return "Took(" + took + ")";
            }
            case "Resize" -> {
                return resize(first, Integer.parseInt(words[2]));
            }
            case "Prestart" -> {
                return "Started(" + pool.prestartAllCoreThreads() + ")";
            }
            case "Shutdown" -> pool.shutdown();
            case "ShutdownNow" -> {
                List<Integer> plain = new ArrayList<>();
                for (Runnable task : pool.shutdownNow()) {
                    gated(task).body = "Returned";
                    if (task instanceof Gated it) plain.add(it.number);
                }
                return "Returned(" + plain + ")";
            }
            default -> throw new IllegalArgumentException(words[0]);
        }
        return "Nothing";
    }

    private void submit(int priority, boolean hasFuture) {
        Gated task = new Gated(tasks.size(), priority);
        tasks.add(task);
        retries = 0;
        try {
            if (hasFuture) task.future = pool.submit(task);
            else pool.execute(task);
        } catch (RejectedExecutionException rejected) {
            task.body = "Refused";
        } catch (StackOverflowError endless) {
            task.body = "StackOverflow";
        }
    }

    /** Java takes two calls, so a pool that is never used says whether the pair is allowed. */
    private String resize(int core, int max) {
        try {
            new ThreadPoolExecutor(core, max, 0, TimeUnit.DAYS, new SynchronousQueue<>());
        } catch (IllegalArgumentException invalid) {
            return "Took(false)";
        }
        if (isUnbounded && max > Math.max(core, 1)) return "WouldTake";
        if (max < pool.getCorePoolSize()) pool.setCorePoolSize(core);
        pool.setMaximumPoolSize(max);
        pool.setCorePoolSize(core);
        return "Took(true)";
    }

    /** Waits until two looks in a row find the same threads, each dead, at a gate or idle. */
    private void settle() {
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(60);
        for (String last = null, now; (now = look()) == null || !now.equals(last); last = now) {
            if (now == null) LockSupport.parkNanos(20_000);
            if (System.nanoTime() - deadline > 0) throw new AssertionError("the pool never settled");
        }
    }

    private String look() {
        StringBuilder seen = new StringBuilder();
        for (Thread thread : threads) {
            Gated task = atGate.get(thread);
            if (task != null && !task.isReleased) seen.append(task.number);
            else if (thread.getState() == Thread.State.TERMINATED) seen.append("dead");
            else if (task == null && isIdle(thread)) seen.append("idle");
            else return null;
            seen.append(' ');
        }
        return seen.toString();
    }

    /** A thread that has been woken still looks parked, so this first rules out reasons to wake. */
    private boolean isIdle(Thread thread) {
        if (thread.isInterrupted() || !pool.getQueue().isEmpty() || inHandOff.get() != 0) return false;
        Object blocker = LockSupport.getBlocker(thread);
        boolean isInQueue = blocker instanceof Condition
                || blocker != null && blocker.getClass().getName().contains("Transfer");
        Thread.State state = thread.getState();
        return isInQueue && (state == Thread.State.WAITING || state == Thread.State.TIMED_WAITING);
    }

    private String view() throws Exception {
        Field ctl = ThreadPoolExecutor.class.getDeclaredField("ctl");
        ctl.setAccessible(true);
        String[] states = {"Running", "Shutdown", "Stop", "Tidying", "Terminated"};
        String state = states[(((AtomicInteger) ctl.get(pool)).get() >> 29) + 1];
        Set<Gated> queued = new HashSet<>();
        pool.getQueue().forEach(task -> queued.add(gated(task)));
        StringJoiner fates = new StringJoiner(" ");
        for (Gated task : tasks) fates.add(task.fate(queued.contains(task)));
        return state + " workers " + pool.getPoolSize() + " largest " + pool.getLargestPoolSize()
                + " active " + pool.getActiveCount() + " queued " + pool.getQueue().size()
                + "|" + pool.getCompletedTaskCount() + "|" + husks + "|" + removed + "|" + fates;
    }

    private Thread newThread(Runnable worker) {
        Thread thread = new Thread(worker);
        thread.setDaemon(true);
        thread.setUncaughtExceptionHandler((dying, error) -> {
            if (!(error instanceof Scripted)) error.printStackTrace();
        });
        threads.add(thread);
        return thread;
    }

    private static Gated gated(Runnable task) {
        return task instanceof Wrapper<?> wrapper ? wrapper.task : (Gated) task;
    }

    private static final class Scripted extends RuntimeException {}

    private static final class Wrapper<T> extends FutureTask<T> {
        final Gated task;

        Wrapper(Gated task, T value) {
            super(task, value);
            this.task = task;
        }
    }

    private final class HandOff extends SynchronousQueue<Runnable> {
        @Override
        public boolean offer(Runnable task) {
            boolean isTaken = super.offer(task);
            if (isTaken) inHandOff.incrementAndGet();
            return isTaken;
        }

        @Override
        public Runnable take() throws InterruptedException {
            return taken(super.take());
        }

        @Override
        public Runnable poll(long time, TimeUnit unit) throws InterruptedException {
            return taken(super.poll(time, unit));
        }

        private Runnable taken(Runnable task) {
            if (task != null) inHandOff.decrementAndGet();
            return task;
        }
    }

    private final class Gated implements Runnable {
        final int number;
        final int priority;
        final Semaphore gate = new Semaphore(0);
        Future<?> future;
        /** Null until it starts, or is refused or returned. */
        volatile String body;
        volatile boolean isReleased;
        volatile boolean panics;

        Gated(int number, int priority) {
            this.number = number;
            this.priority = priority;
        }

        @Override
        public void run() {
            Thread thread = Thread.currentThread();
            if (thread == caller) {
                body = "RanOnCaller";
                return;
            }
            body = "Running";
            atGate.put(thread, this);
            gate.acquireUninterruptibly();
            body = thread.isInterrupted() ? "RanSignalled" : "Ran";
            atGate.remove(thread);
            if (panics) throw new Scripted();
        }

        void release(boolean panics) {
            this.panics = panics;
            isReleased = true;
            gate.release();
        }

        String fate(boolean isQueued) throws InterruptedException {
            String handle = handle();
            // A cancelled FutureTask lets go of its task, wherever the future itself is.
            boolean isUnrun = body == null || body.equals("Returned");
            if (isUnrun && handle.equals("Cancelled")) return "Dropped/Cancelled";
            return (body != null ? body : isQueued ? "Queued" : "Dropped") + "/" + handle;
        }

        private String handle() throws InterruptedException {
            if (future == null) return "Absent";
            if (!future.isDone()) return "Open";
            try {
                future.get();
                return "Value";
            } catch (CancellationException cancelled) {
                return "Cancelled";
            } catch (ExecutionException failed) {
                return "Panicked";
            }
        }
    }
}
