import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Map;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;

/**
 * Java's pools as contenders. The job's fields (src/job.rs) arrive as system properties, and the
 * rounds follow src/protocol.rs.
 */
public final class Bench {
    static final String CONTENDER = System.getProperty("contender");
    static final String WORK = System.getProperty("work");
    static final int WORKERS = Integer.getInteger("workers");

    /** The warm-up lasts this long, and goes on until the code is hot or the limit is reached. */
    private static final long WARM_UP = 500_000_000, WARM_UP_LIMIT = 1_500_000_000;

    /** Twice the calls after which the optimising compiler takes a method. */
    private static final int HOT = 30_000;

    public static void main(String[] args) throws Exception {
        // A failure must end the process, whatever threads the pool still has.
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
        int tasks = Integer.getInteger("tasks");
        Workloads workloads = new Workloads(build());
        long gap = Long.getLong("gap") * 1000;
        if (!WORK.equals("Memory")) {
            // A paced job warms up unpaced, or its code would never become hot.
            warmUp(workloads, gap > 0 ? 2000 : Math.min(tasks / 10, 20_000));
        }
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
        while (requests.readLine() != null) {
            System.out.println(json(workloads.round(tasks, gap)));
        }
        System.exit(0);
    }

    static ExecutorService build() {
        String shape = System.getProperty("shape");
        switch (CONTENDER + " " + shape) {
            case "java-fjp Unbounded":
                return new ForkJoinPool(WORKERS, ForkJoinPool.defaultForkJoinWorkerThreadFactory, null, true);
            case "java-tpe Unbounded":
                return Executors.newFixedThreadPool(WORKERS);
            case "java-tpe CallerRuns":
                return new ThreadPoolExecutor(WORKERS, WORKERS, 0, TimeUnit.SECONDS,
                        new ArrayBlockingQueue<>(Integer.getInteger("slots")),
                        new ThreadPoolExecutor.CallerRunsPolicy());
            case "java-tpe Cached":
                return Executors.newCachedThreadPool();
            case "java-stpe Unbounded":
            case "java-stpe-remove Unbounded":
                ScheduledThreadPoolExecutor scheduler = new ScheduledThreadPoolExecutor(WORKERS);
                scheduler.setRemoveOnCancelPolicy(CONTENDER.endsWith("remove"));
                return scheduler;
            default:
                throw new IllegalArgumentException(CONTENDER + " has no shape " + shape);
        }
    }

    /** Many small rounds get whole methods compiled, where a long one only gets loops replaced. */
    private static void warmUp(Workloads workloads, int tasks) throws Exception {
        long start = System.nanoTime();
        for (long ran = 0; System.nanoTime() - start < (ran < HOT ? WARM_UP_LIMIT : WARM_UP); ran += tasks) {
            workloads.round(tasks, 0);
        }
    }

    private static String json(Map<String, Double> sample) {
        return sample.entrySet().stream()
                .map(figure -> "\"" + figure.getKey() + "\":" + figure.getValue())
                .collect(Collectors.joining(",", "{", "}"));
    }
}
