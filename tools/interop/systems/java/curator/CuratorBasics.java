import java.util.ArrayList;
import java.util.List;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.cache.ChildData;
import org.apache.curator.framework.recipes.cache.NodeCache;
import org.apache.curator.framework.recipes.cache.PathChildrenCache;
import org.apache.curator.framework.recipes.locks.InterProcessLock;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryNTimes;
import org.apache.zookeeper.KeeperException;

/** What most users of Curator do, in calls that every version since 2.12 has. */
final class CuratorBasics {
    static final int CLIENTS = 3;

    final Workload workload = new Workload();
    final List<CuratorFramework> clients = new ArrayList<>();
    final CuratorFramework writer;
    final CuratorFramework reader;

    /** Arguments: the hosts, and the session timeout. */
    public static void main(String[] arguments) {
        Workload.main(() -> new CuratorBasics(builder(arguments)).run());
    }

    static CuratorFrameworkFactory.Builder builder(String[] arguments) {
        return CuratorFrameworkFactory.builder()
                .connectString(arguments[0])
                .sessionTimeoutMs(Integer.parseInt(arguments[1]))
                .retryPolicy(new RetryNTimes(200, 100))
                .namespace("app");
    }

    CuratorBasics(CuratorFrameworkFactory.Builder builder) throws Exception {
        for (int n = 0; n < CLIENTS; n++) {
            CuratorFramework client = builder.build();
            client.start();
            client.blockUntilConnected();
            clients.add(client);
        }
        writer = clients.get(0);
        reader = clients.get(1);
    }

    void run() throws Exception {
        List<Long> sessions = sessions();
        mutex();
        subscriptions();
        // A create or a versioned update that is retried may meet its own first attempt.
        workload.atEachStep("trees and namespaces", this::trees);
        workload.atEachStep("versioned update", this::versionedUpdate);
        workload.run(10);
        Workload.checkEqual(sessions, sessions());
    }

    static void holding(InterProcessLock lock, Workload.Task task) throws Exception {
        lock.acquire();
        task.run();
        lock.release();
    }

    static byte[] bytes(int number) {
        return Integer.toString(number).getBytes();
    }

    static boolean holds(ChildData node, int number) {
        return node != null && new String(node.getData()).equals(Integer.toString(number));
    }

    private List<Long> sessions() throws Exception {
        List<Long> sessions = new ArrayList<>();
        for (CuratorFramework client : clients) {
            sessions.add(client.getZookeeperClient().getZooKeeper().getSessionId());
        }
        return sessions;
    }

    private void mutex() {
        var room = new Room();
        workload.repeat("mutex", round -> Workload.together(CLIENTS,
                n -> holding(new InterProcessMutex(clients.get(n), "/mutex"), room::visitAlone)));
    }

    @SuppressWarnings("deprecation") // In Curator 5, where they are still much used.
    private void subscriptions() throws Exception {
        writer.create().creatingParentsIfNeeded().forPath("/watched/data");
        writer.create().forPath("/watched/children");
        var data = new NodeCache(reader, "/watched/data");
        var children = new PathChildrenCache(reader, "/watched/children", true);
        data.start();
        children.start();
        workload.repeat("data subscription", round -> {
            writer.setData().forPath("/watched/data", bytes(round));
            Workload.await("the new data", () -> holds(data.getCurrentData(), round));
        });
        workload.atEachStep("child subscription", round -> {
            String child = writer.create().forPath("/watched/children/" + round, bytes(round));
            Workload.await("the new child", () -> holds(children.getCurrentData(child), round));
            writer.delete().guaranteed().forPath(child);
            Workload.await("the child to go", () -> children.getCurrentData().isEmpty());
        });
    }

    private void trees(int round) throws Exception {
        writer.create().creatingParentsIfNeeded().forPath("/tree/a/b/c", bytes(round));
        writer.create().creatingParentsIfNeeded().forPath("/tree/d/e");
        CuratorFramework outside = writer.usingNamespace(null);
        Workload.checkEqual("" + round, new String(outside.getData().forPath("/app/tree/a/b/c")));
        Workload.checkEqual(null, outside.checkExists().forPath("/tree"));
        Workload.checkThrows(KeeperException.NotEmptyException.class, () -> writer.delete().forPath("/tree"));
        writer.delete().guaranteed().deletingChildrenIfNeeded().forPath("/tree");
        Workload.checkEqual(null, writer.checkExists().forPath("/tree"));
    }

    private void versionedUpdate(int round) throws Exception {
        String path = writer.create().forPath("/versioned-" + round);
        Workload.checkEqual(1, writer.setData().withVersion(0).forPath(path, bytes(1)).getVersion());
        Workload.checkThrows(KeeperException.BadVersionException.class,
                () -> reader.setData().withVersion(0).forPath(path, bytes(2)));
        Workload.checkEqual("1", new String(reader.getData().forPath(path)));
    }
}
