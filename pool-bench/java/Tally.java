import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;

/** Proof that every task ran once, counted per thread as in src/tally.rs. */
final class Tally {
    // Each thread's figures sit in the middle of an array, clear of its neighbours' cache lines.
    private static final int COUNT = 16, IDS = 17, SINK = 18, LENGTH = 36;
    private static final long PATIENCE = 30_000_000_000L;
    private static final ConcurrentLinkedQueue<AtomicLongArray> SLOTS = new ConcurrentLinkedQueue<>();
    private static final ThreadLocal<AtomicLongArray> MINE = ThreadLocal.withInitial(() -> {
        AtomicLongArray slot = new AtomicLongArray(LENGTH);
        SLOTS.add(slot);
        return slot;
    });

    private long count;
    private long ids;

    /** Takes the totals of all threads. */
    Tally() {
        for (AtomicLongArray slot : SLOTS) {
            count += slot.getAcquire(COUNT);
            ids += slot.getOpaque(IDS);
        }
    }

    static void done(long id) {
        AtomicLongArray slot = MINE.get();
        slot.setPlain(IDS, slot.getPlain(IDS) + id);
        slot.setRelease(COUNT, slot.getPlain(COUNT) + 1);
    }

    /** Keeps the compiler from dropping the work that made a value. */
    static void keep(long value) {
        MINE.get().setOpaque(SINK, value);
    }

    /** Waits until the tasks numbered from 0 below {@code tasks} have run since this tally. */
    void await(long tasks) {
        long start = System.nanoTime();
        Tally now = new Tally();
        while (now.count - count < tasks && System.nanoTime() - start < PATIENCE) {
            LockSupport.parkNanos(50_000);
            now = new Tally();
        }
        if (now.count - count != tasks || now.ids - ids != tasks * (tasks - 1) / 2) {
            throw new AssertionError((now.count - count) + " runs, not one each of " + tasks + " tasks");
        }
    }
}
