import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.Phaser;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** The workloads of src/work, step for step, on any ExecutorService. */
final class Workloads {
    private enum Body { Empty, Short, Sleep, Mixed }

    private interface Share { void submit(int from, int to); }

    private interface Step { void run() throws Exception; }

    private static final Body BODY = Body.valueOf(System.getProperty("body"));
    private static final int SUBMITTERS = Integer.getInteger("submitters");
    static final int BATCH = Integer.getInteger("batch");
    private static final int SHORT = 470;

    private final ExecutorService pool;

    Workloads(ExecutorService pool) throws Exception {
        this.pool = pool;
        if (!System.getProperty("shape").equals("Cached")) {
            // Starts every worker.
            holding(() -> { });
        }
    }

    Map<String, Double> round(int tasks, long gap) throws Exception {
        switch (Bench.WORK) {
            case "Burst": return burst(tasks);
            case "Handles": return timed(tasks, () -> handles(tasks));
            case "Nested": return timed(tasks, () -> plant(0, tasks));
            case "Waves": return timed(tasks, () -> waves(tasks));
            case "Backlog": return timed(tasks, () -> backlog(tasks));
            case "Lifecycle": return timed(tasks, () -> lifecycle(tasks));
            case "Paced": return paced(tasks, gap);
            case "Memory": return memory(tasks);
            case "Race": return races(tasks);
            case "Timers": return Timers.cancelled(tasks);
            case "Lateness": return Timers.lateness((ScheduledExecutorService) pool, tasks, gap);
            default: throw new IllegalArgumentException("no workload " + Bench.WORK);
        }
    }

    private Map<String, Double> burst(int tasks) throws Exception {
        Tally before = new Tally();
        long start = fromSubmitters(tasks, this::queue);
        before.await(tasks);
        return perTask(start, tasks);
    }

    private void queue(int from, int to) {
        for (int n = from; n < to; n++) {
            long id = n;
            pool.execute(() -> run(BODY, id));
        }
    }

    private void handles(int tasks) throws Exception {
        Future<?>[] handles = new Future<?>[BATCH];
        for (int from = 0; from < tasks; from += BATCH) {
            int count = Math.min(BATCH, tasks - from);
            for (int n = 0; n < count; n++) {
                long id = from + n;
                handles[n] = pool.submit(() -> answer(id));
            }
            for (int n = 0; n < count; n++) {
                if ((Long) handles[n].get() != from + n) {
                    throw new AssertionError("a task gave another's result");
                }
            }
        }
    }

    private Map<String, Double> races(int tasks) throws Exception {
        long start = System.nanoTime();
        for (int from = 0; from < tasks; from += BATCH) {
            List<Callable<Long>> entrants = new ArrayList<>(BATCH);
            for (int n = 0; n < BATCH; n++) {
                long id = from + n;
                entrants.add(() -> id);
            }
            long winner = pool.invokeAny(entrants);
            if (winner < from || winner >= from + BATCH) {
                throw new AssertionError("the winner is of another race");
            }
        }
        return perTask(start, tasks);
    }

    private void plant(int id, int nodes) {
        pool.execute(() -> {
            for (int child = 2 * id + 1; child < Math.min(2 * id + 3, nodes); child++) {
                plant(child, nodes);
            }
            Tally.done(id);
        });
    }

    private void waves(int tasks) throws Exception {
        for (int from = 0; from < tasks; from += BATCH) {
            int count = Math.min(BATCH, tasks - from);
            CountDownLatch latch = new CountDownLatch(count);
            for (int n = 0; n < count; n++) {
                long id = from + n;
                pool.execute(() -> {
                    run(Body.Short, id);
                    latch.countDown();
                });
            }
            latch.await();
        }
    }

    private void backlog(int tasks) throws Exception {
        for (int next = 0; next < tasks; next += BATCH) {
            int from = next;
            holding(() -> queue(from, Math.min(from + BATCH, tasks)));
        }
    }

    private static void lifecycle(int tasks) throws Exception {
        for (int n = 0; n < tasks; n++) {
            long id = n;
            ExecutorService pool = Bench.build();
            pool.submit(() -> answer(id)).get();
            pool.shutdown();
            pool.awaitTermination(1, TimeUnit.MINUTES);
        }
    }

    private Map<String, Double> paced(int tasks, long gap) throws Exception {
        long[] called = new long[tasks], returned = new long[tasks], started = new long[tasks];
        Tally before = new Tally();
        long cpu = cpuTime();
        fromSubmitters(tasks, (from, to) -> {
            for (int n = from; n < to; n++) {
                int id = n;
                pause(gap);
                called[id] = System.nanoTime();
                pool.execute(() -> {
                    started[id] = System.nanoTime();
                    Tally.done(id);
                });
                returned[id] = System.nanoTime();
            }
        });
        before.await(tasks);
        cpu = cpuTime() - cpu;
        Arrays.setAll(returned, id -> returned[id] - called[id]);
        Arrays.setAll(started, id -> started[id] - called[id]);
        return Map.of(
                "cpu", (double) cpu / tasks,
                "start_p50", percentile(started, 0.5),
                "start_p99", percentile(started, 0.99),
                "start_p999", percentile(started, 0.999),
                "submit_p99", percentile(returned, 0.99),
                "submit_p999", percentile(returned, 0.999));
    }

    /** Growth of the live heap: the collector's spare room is not held against Java. */
    private Map<String, Double> memory(int tasks) throws Exception {
        Tally before = new Tally();
        long[] growth = new long[1];
        holding(() -> {
            long empty = liveHeap();
            for (int n = 0; n < tasks; n++) {
                long id = n, twin = n;
                pool.execute(() -> Tally.done(id & twin));
            }
            growth[0] = liveHeap() - empty;
        });
        before.await(tasks);
        return Map.of("bytes", (double) growth[0] / tasks);
    }

    private void holding(Step meanwhile) throws Exception {
        // Not a Phaser: a ForkJoinPool would start spare threads for workers that wait on one.
        CountDownLatch held = new CountDownLatch(Bench.WORKERS);
        Semaphore gate = new Semaphore(0);
        for (int n = 0; n < Bench.WORKERS; n++) {
            pool.execute(() -> {
                held.countDown();
                gate.acquireUninterruptibly();
            });
        }
        held.await();
        meanwhile.run();
        gate.release(Bench.WORKERS);
    }

    /** Gives each submitter its share of the ids, and returns when the first of them began. */
    private static long fromSubmitters(int tasks, Share share) throws Exception {
        Phaser ready = new Phaser(SUBMITTERS);
        long[] starts = new long[SUBMITTERS];
        Thread[] others = new Thread[SUBMITTERS - 1];
        for (int next = SUBMITTERS - 1; next >= 0; next--) {
            int n = next;
            Runnable submitter = () -> {
                ready.arriveAndAwaitAdvance();
                starts[n] = System.nanoTime();
                share.submit((int) ((long) tasks * n / SUBMITTERS), (int) ((long) tasks * (n + 1) / SUBMITTERS));
            };
            if (n == 0) {
                submitter.run();
            } else {
                others[n - 1] = new Thread(submitter);
                others[n - 1].start();
            }
        }
        for (Thread other : others) {
            other.join();
        }
        return Arrays.stream(starts).min().getAsLong();
    }

    private static Map<String, Double> timed(int tasks, Step submit) throws Exception {
        Tally before = new Tally();
        long start = System.nanoTime();
        submit.run();
        before.await(tasks);
        return perTask(start, tasks);
    }

    static Map<String, Double> perTask(long start, int tasks) {
        return Map.of("time", (double) (System.nanoTime() - start) / tasks);
    }

    static double percentile(long[] values, double share) {
        Arrays.sort(values);
        return values[(int) Math.ceil(values.length * share) - 1];
    }

    private static Long answer(long id) {
        Tally.done(id);
        return id;
    }

    private static void run(Body body, long id) {
        if (body == Body.Sleep) {
            LockSupport.parkNanos(1_000_000);
        } else if (body == Body.Mixed && id % 1024 == 0) {
            churn(id, 100 * SHORT);
        } else if (body == Body.Short || body == Body.Mixed && id % 16 == 0) {
            churn(id, SHORT);
        }
        Tally.done(id);
    }

    private static void churn(long seed, int steps) {
        long x = seed | 1;
        for (int step = 0; step < steps; step++) {
            x ^= x << 13;
            x ^= x >>> 7;
            x ^= x << 17;
        }
        Tally.keep(x);
    }

    private static void pause(long gap) {
        if (gap >= 200_000) {
            LockSupport.parkNanos(gap);
        } else if (gap > 0) {
            for (long start = System.nanoTime(); System.nanoTime() - start < gap; ) {
                Thread.onSpinWait();
            }
        }
    }

    /** The CPU time of Java's threads. The process's own clock ticks only every 10 ms. */
    private static long cpuTime() {
        ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        long total = 0;
        for (long id : threads.getAllThreadIds()) {
            total += Math.max(0, threads.getThreadCpuTime(id));
        }
        return total;
    }

    private static long liveHeap() {
        System.gc();
        return ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed();
    }
}
