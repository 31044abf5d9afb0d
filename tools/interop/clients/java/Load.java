import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.KeeperException.Code;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.data.Stat;

/**
 * The Java side of interop/timing. For each line {@code ADDRESS sync|async read|write SECONDS} it
 * loads the children of /values, and prints the answers a second. A wrong answer ends it.
 */
public final class Load {
    private static final String PARENT = "/values";

    private Load() {}

    public static void main(String[] args) {
        try {
            serve(new BufferedReader(new InputStreamReader(System.in, UTF_8)));
        } catch (IOException | InterruptedException | KeeperException | RuntimeException failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    private static void serve(BufferedReader orders)
            throws IOException, InterruptedException, KeeperException {
        Map<String, ZooKeeper> sessions = new HashMap<>();
        for (String line = orders.readLine(); line != null; line = orders.readLine()) {
            String[] words = line.split(" ");
            if (!sessions.containsKey(words[0])) {
                sessions.put(words[0], new ZooKeeper(words[0], 120_000, event -> {}));
            }
            ZooKeeper zk = sessions.get(words[0]);
            List<Node> nodes = new ArrayList<>();
            for (String name : zk.getChildren(PARENT, false)) {
                nodes.add(new Node(zk, PARENT + "/" + name, words[2].equals("write")));
            }
            System.out.println(rate(nodes, words[1].equals("async"), Double.parseDouble(words[3])));
        }
    }

    private static double rate(List<Node> nodes, boolean async, double seconds)
            throws InterruptedException, KeeperException {
        long began = System.nanoTime();
        long deadline = began + (long) (seconds * 1e9);
        if (async) {
            nodes.forEach(node -> node.askUntil(deadline));
            nodes.forEach(node -> node.finished.join());
        } else {
            for (int turn = 0; System.nanoTime() - deadline < 0; turn++) {
                nodes.get(turn % nodes.size()).askAndWait();
            }
        }
        long elapsed = System.nanoTime() - began;
        return nodes.stream().mapToLong(node -> node.answers).sum() * 1e9 / elapsed;
    }

    /** Has at most one request in flight, so the window is the number of nodes. */
    private static final class Node {
        private final CompletableFuture<Void> finished = new CompletableFuture<>();
        private final ZooKeeper zk;
        private final String path;
        private final boolean writes;
        private final byte[] value;
        private int version;
        private long answers;

        Node(ZooKeeper zk, String path, boolean writes) throws InterruptedException, KeeperException {
            this.zk = zk;
            this.path = path;
            this.writes = writes;
            value = String.format("%100s", path).getBytes(UTF_8);
            version = zk.exists(path, false).getVersion();
        }

        void askAndWait() throws InterruptedException, KeeperException {
            Stat stat = writes ? zk.setData(path, value, version) : new Stat();
            if (!accept(writes ? value : zk.getData(path, false, stat), stat)) {
                throw wrongAnswer(Code.OK);
            }
        }

        void askUntil(long deadline) {
            if (System.nanoTime() - deadline >= 0) {
                finished.complete(null);
            } else if (writes) {
                zk.setData(path, value, version,
                        (code, at, context, stat) -> answered(code, value, stat, deadline), null);
            } else {
                zk.getData(path, false,
                        (code, at, context, data, stat) -> answered(code, data, stat, deadline), null);
            }
        }

        private void answered(int code, byte[] data, Stat stat, long deadline) {
            if (code == Code.OK.intValue() && accept(data, stat)) {
                askUntil(deadline);
            } else {
                // The client would swallow what a callback throws.
                finished.completeExceptionally(wrongAnswer(Code.get(code)));
            }
        }

        private boolean accept(byte[] data, Stat stat) {
            answers++;
            version += writes ? 1 : 0;
            return Arrays.equals(data, value) && stat.getVersion() == version;
        }

        private IllegalStateException wrongAnswer(Code code) {
            return new IllegalStateException("a wrong answer for " + path + ", with code " + code);
        }
    }
}
