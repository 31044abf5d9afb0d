import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/** What a distributed lock protects. A visit fails if it meets someone who should not be there. */
final class Room {
    private final ReentrantReadWriteLock door = new ReentrantReadWriteLock();

    void visitAlone() throws InterruptedException {
        visit(door.writeLock());
    }

    void visitAmongReaders() throws InterruptedException {
        visit(door.readLock());
    }

    private static void visit(Lock lock) throws InterruptedException {
        Workload.check(lock.tryLock(), "two hold the lock at once");
        // Stays long enough for an intruder to show.
        Thread.sleep(5);
        lock.unlock();
    }
}
