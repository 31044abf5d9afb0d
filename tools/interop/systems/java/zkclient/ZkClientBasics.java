import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicReference;
import org.I0Itec.zkclient.IZkChildListener;
import org.I0Itec.zkclient.IZkDataListener;
import org.I0Itec.zkclient.ZkClient;
import org.I0Itec.zkclient.ZkConnection;
import org.I0Itec.zkclient.exception.ZkBadVersionException;
import org.I0Itec.zkclient.exception.ZkNoNodeException;
import org.I0Itec.zkclient.exception.ZkNodeExistsException;
import org.apache.zookeeper.data.Stat;

/** What users of ZkClient do. It has no namespaces or locks: they use a chroot, and write their own. */
final class ZkClientBasics {
    private static final int CLIENTS = 3;

    private final Workload workload = new Workload();
    private final List<ZkConnection> connections = new ArrayList<>();
    private final List<ZkClient> clients = new ArrayList<>();
    private final ZkClient chrooted;
    private final ZkClient writer;
    private final ZkClient reader;

    /** Arguments: the hosts, and the session timeout. */
    public static void main(String[] arguments) {
        Workload.main(() -> new ZkClientBasics(arguments[0], Integer.parseInt(arguments[1])).run());
    }

    private ZkClientBasics(String hosts, int timeoutMs) {
        for (int n = 0; n < CLIENTS; n++) {
            clients.add(connect(hosts, timeoutMs));
        }
        writer = clients.get(0);
        reader = clients.get(1);
        writer.createPersistent("/app");
        // It sets no watch: under a chroot, ZooKeeper's client 3.3.1 loses them when it reconnects.
        chrooted = connect(hosts + "/app", timeoutMs);
    }

    private ZkClient connect(String hosts, int timeoutMs) {
        var connection = new ZkConnection(hosts, timeoutMs);
        connections.add(connection);
        return new ZkClient(connection);
    }

    private List<Long> sessions() {
        return connections.stream().map(connection -> connection.getZookeeper().getSessionId()).toList();
    }

    private void run() throws Exception {
        List<Long> sessions = sessions();
        lock();
        dataSubscription();
        childSubscription();
        workload.repeat("trees and chroot", this::trees);
        // A versioned update that is retried may meet its own first attempt.
        workload.atEachStep("versioned update", this::versionedUpdate);
        workload.run(10);
        Workload.checkEqual(sessions, sessions());
    }

    /** Whoever has the oldest node holds the lock. Every call in it can safely be retried. */
    private void lock() {
        var room = new Room();
        writer.createPersistent("/lock");
        workload.repeat("lock", round -> Workload.together(CLIENTS, n -> {
            ZkClient client = clients.get(n);
            String name = round + "-" + n;
            var changes = new Semaphore(0);
            IZkChildListener listener = (path, children) -> changes.release();
            client.subscribeChildChanges("/lock", listener);
            long ticket = queueUp(client, name);
            while (client.getChildren("/lock").stream().anyMatch(other -> ticket(client, other) < ticket)) {
                changes.acquire();
            }
            client.unsubscribeChildChanges("/lock", listener);
            room.visitAlone();
            client.delete("/lock/" + name);
        }));
    }

    private static long queueUp(ZkClient client, String name) {
        try {
            client.createEphemeral("/lock/" + name);
        } catch (ZkNodeExistsException retried) {
            // The first attempt succeeded, and its reply was lost.
        }
        return ticket(client, name);
    }

    private static long ticket(ZkClient client, String name) {
        var stat = new Stat();
        try {
            client.readData("/lock/" + name, stat);
            return stat.getCzxid();
        } catch (ZkNoNodeException gone) {
            return Long.MAX_VALUE;
        }
    }

    private void dataSubscription() {
        var seen = new AtomicReference<Object>();
        reader.createPersistent("/data");
        reader.subscribeDataChanges("/data", new IZkDataListener() {
            @Override
            public void handleDataChange(String path, Object data) {
                seen.set(data);
            }

            @Override
            public void handleDataDeleted(String path) {
                seen.set(null);
            }
        });
        workload.repeat("data subscription", round -> {
            writer.writeData("/data", round);
            Workload.await("the new data", () -> Integer.valueOf(round).equals(seen.get()));
        });
    }

    private void childSubscription() {
        var seen = new AtomicReference<List<String>>();
        reader.createPersistent("/children");
        reader.subscribeChildChanges("/children", (path, children) -> seen.set(children));
        workload.repeat("child subscription", round -> {
            writer.createPersistent("/children/" + round, true);
            Workload.await("the new child", () -> List.of("" + round).equals(seen.get()));
            writer.delete("/children/" + round);
            Workload.await("the child to go", () -> seen.get().isEmpty());
        });
    }

    private void trees(int round) throws Exception {
        chrooted.createPersistent("/tree/a/b/" + round, true);
        chrooted.createPersistent("/tree/c/d", true);
        Workload.await("the tree under the chroot", () -> reader.exists("/app/tree/a/b/" + round));
        // It gives up, and says so, if a retried delete finds that its first attempt succeeded.
        Workload.await("a whole recursive delete", () -> chrooted.deleteRecursive("/tree"));
        Workload.check(!chrooted.exists("/tree"), "the tree is still there");
    }

    private void versionedUpdate(int round) throws Exception {
        String path = "/versioned-" + round;
        writer.createPersistent(path, 0);
        Workload.checkThrows(ZkBadVersionException.class, () -> reader.writeData(path, -1, 7));
        Workload.together(CLIENTS, n -> {
            Workload.await("the node", () -> clients.get(n).exists(path));
            clients.get(n).<Integer>updateDataSerialized(path, count -> count + 1);
        });
        Workload.await("every increment", () -> Integer.valueOf(CLIENTS).equals(writer.readData(path)));
    }
}
