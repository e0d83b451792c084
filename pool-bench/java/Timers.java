import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** The workloads of src/work/timers.rs, step for step. */
final class Timers {
    private static final long FAR = TimeUnit.HOURS.toNanos(1);
    private static final long LEAD = TimeUnit.MILLISECONDS.toNanos(10);
    private static final long SCATTER = 7919;
    private static final long GAP = Long.getLong("gap") * 1000;

    static Map<String, Double> cancelled(int tasks) throws Exception {
        // A collection that met a million live timers would take longer than the whole round.
        System.gc();
        ScheduledExecutorService pool = (ScheduledExecutorService) Bench.build();
        Future<?>[] timers = new Future<?>[Math.min(Workloads.BATCH, tasks)];
        Tally before = new Tally();
        long start = System.nanoTime();
        for (int from = 0; from < tasks; from += timers.length) {
            int count = Math.min(timers.length, tasks - from);
            for (int n = 0; n < count; n++) {
                long id = from + n;
                long delay = FAR + GAP * (id * SCATTER % tasks);
                timers[n] = pool.schedule(() -> Tally.done(id), delay, TimeUnit.NANOSECONDS);
            }
            for (int n = 0; n < count; n++) {
                timers[n].cancel(false);
            }
        }
        pool.schedule(() -> Tally.done(0), 0, TimeUnit.NANOSECONDS);
        before.await(1);
        Map<String, Double> sample = Workloads.perTask(start, tasks);
        pool.shutdownNow();
        pool.awaitTermination(1, TimeUnit.MINUTES);
        return sample;
    }

    /** With no gap, as in the warm-up, every timer is due at once. */
    static Map<String, Double> lateness(ScheduledExecutorService pool, int tasks, long gap) {
        long[] due = new long[tasks], started = new long[tasks];
        Tally before = new Tally();
        long first = System.nanoTime() + (gap > 0 ? LEAD : 0);
        for (int n = 0; n < tasks; n++) {
            int id = n;
            due[id] = first + gap * (id * SCATTER % tasks);
            pool.schedule(() -> {
                started[id] = System.nanoTime();
                Tally.done(id);
            }, due[id] - System.nanoTime(), TimeUnit.NANOSECONDS);
        }
        LockSupport.parkNanos(first + gap * tasks - System.nanoTime());
        before.await(tasks);
        Arrays.setAll(started, id -> started[id] - due[id]);
        return Map.of(
                "late_p50", Workloads.percentile(started, 0.5),
                "late_p99", Workloads.percentile(started, 0.99));
    }
}
