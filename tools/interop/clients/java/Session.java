import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.Op;
import org.apache.zookeeper.OpResult;
import org.apache.zookeeper.WatchedEvent;
import org.apache.zookeeper.Watcher.Event.EventType;
import org.apache.zookeeper.ZooDefs.Ids;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.data.Stat;

/** The session that tests/test_clients.py describes. Arguments: the hosts and an empty node. */
public final class Session {
    private final BlockingQueue<WatchedEvent> events = new LinkedBlockingQueue<>();
    private final ZooKeeper zk;

    private Session(String hosts) throws IOException {
        zk = new ZooKeeper(hosts, 60_000, event -> {
            if (event.getType() != EventType.None) {
                events.add(event);
            }
        });
    }

    public static void main(String[] args) throws IOException, InterruptedException, KeeperException {
        new Session(args[0]).run(args[1]);
    }

    private void run(String root) throws InterruptedException, KeeperException {
        String config = root + "/config";
        String member = root + "/member";
        zk.create(config, bytes("one"), Ids.OPEN_ACL_UNSAFE, CreateMode.PERSISTENT);
        read(config);
        zk.getChildren(root, true);

        List<OpResult> results = zk.multi(List.of(
                Op.check(config, 0),
                Op.setData(config, bytes("two"), 0),
                Op.create(member, bytes(""), Ids.OPEN_ACL_UNSAFE, CreateMode.EPHEMERAL_SEQUENTIAL)));
        member = ((OpResult.CreateResult) results.get(2)).getPath();
        System.out.println("multi made " + member);
        printEvent();
        printEvent();
        try {
            zk.multi(List.of(Op.delete(member, -1), Op.check(config, 0)));
        } catch (KeeperException.BadVersionException expected) {
            System.out.println("multi met a bad version");
        }

        read(config);
        zk.exists(root + "/later", true);
        System.out.println("waiting");
        printEvent();
        read(config);
        zk.create(root + "/later", bytes(""), Ids.OPEN_ACL_UNSAFE, CreateMode.PERSISTENT);
        printEvent();
        if (zk.exists(member, false).getEphemeralOwner() == zk.getSessionId()) {
            System.out.println("still owns " + member);
        }
        zk.close();
    }

    private void read(String path) throws InterruptedException, KeeperException {
        Stat stat = new Stat();
        String data = new String(zk.getData(path, true, stat), UTF_8);
        System.out.println("read " + data + " at version " + stat.getVersion());
    }

    private void printEvent() throws InterruptedException {
        WatchedEvent event = events.take();
        System.out.println("event " + event.getType().getIntValue() + " " + event.getPath());
    }

    private static byte[] bytes(String text) {
        return text.getBytes(UTF_8);
    }
}
