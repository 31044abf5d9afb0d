import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.Callable;

/**
 * Activities that use a system in rounds and check what it does, directed by {@code site.py}.
 * An exception in any thread of ours ends the program with a failure.
 */
final class Workload {
    interface Task {
        void run() throws Exception;
    }

    interface Numbered {
        void run(int number) throws Exception;
    }

    private static final class Activity {
        final String name;
        final Numbered round;
        volatile int rounds;

        Activity(String name, Numbered round) {
            this.name = name;
            this.round = round;
        }

        void playRound() throws Exception {
            try {
                round.run(rounds);
            } catch (Exception | AssertionError failure) {
                throw new Exception(name + " failed in round " + rounds, failure);
            }
            rounds++;
        }
    }

    private final List<Activity> repeated = new ArrayList<>();
    private final List<Activity> stepped = new ArrayList<>();
    private volatile boolean stopping;

    /** Runs a whole program, and then ends the threads that its libraries have left. */
    static void main(Task program) {
        orFail(program);
        Runtime.getRuntime().halt(0);
    }

    /** Adds an activity that goes on all the time, so that every fault strikes in its midst. */
    void repeat(String name, Numbered round) {
        repeated.add(new Activity(name, round));
    }

    /** Adds an activity that has one round in each step, when the repeated ones work again. */
    void atEachStep(String name, Numbered round) {
        stepped.add(new Activity(name, round));
    }

    /** Takes a step for each line of the input, and returns at its end. */
    void run(int pauseMs) throws Exception {
        List<Thread> threads = new ArrayList<>();
        for (Activity activity : repeated) {
            threads.add(spawn(() -> {
                while (!stopping) {
                    activity.playRound();
                    Thread.sleep(pauseMs);
                }
            }));
        }
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (int step = 1; input.readLine() != null; step++) {
            takeStep();
            report("step " + step + " is done");
        }
        stopping = true;
        join(threads);
        for (var activities : List.of(repeated, stepped)) {
            activities.forEach(activity -> report(activity.name + ": " + activity.rounds + " rounds"));
        }
    }

    private void takeStep() throws Exception {
        for (Activity activity : repeated) {
            // The round that is under way may have done its work before this step began.
            int goal = activity.rounds + 2;
            await(activity.name + " to go on", () -> activity.rounds >= goal);
        }
        for (Activity activity : stepped) {
            activity.playRound();
        }
    }

    /** Runs the task in that many threads at once, and waits for all. */
    static void together(int threads, Numbered task) throws InterruptedException {
        List<Thread> started = new ArrayList<>();
        for (int n = 0; n < threads; n++) {
            int number = n;
            started.add(spawn(() -> task.run(number)));
        }
        join(started);
    }

    static void await(String what, Callable<Boolean> condition) throws Exception {
        long deadline = System.nanoTime() + Duration.ofMinutes(3).toNanos();
        while (!condition.call()) {
            check(System.nanoTime() < deadline, "waited three minutes for " + what);
            Thread.sleep(10);
        }
    }

    static void check(boolean condition, String otherwise) {
        if (!condition) {
            throw new AssertionError(otherwise);
        }
    }

    static void checkEqual(Object expected, Object found) {
        check(Objects.equals(expected, found), "expected " + expected + ", found " + found);
    }

    static void checkThrows(Class<? extends Exception> expected, Task task) throws Exception {
        try {
            task.run();
        } catch (Exception thrown) {
            if (expected.isInstance(thrown)) {
                return;
            }
            throw thrown;
        }
        throw new AssertionError("expected " + expected.getSimpleName());
    }

    /** For checks in callbacks, whose exceptions a library would only log. */
    static void orFail(Task task) {
        try {
            task.run();
        } catch (Throwable failure) {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    private static Thread spawn(Task task) {
        var thread = new Thread(() -> orFail(task));
        thread.start();
        return thread;
    }

    private static void join(List<Thread> threads) throws InterruptedException {
        for (Thread thread : threads) {
            thread.join();
        }
    }

    private static void report(String news) {
        System.err.println("workload: " + news);
    }
}
