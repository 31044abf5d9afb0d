import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.concurrent.CompletableFuture;
import org.apache.zookeeper.CreateMode;
import org.apache.zookeeper.KeeperException;
import org.apache.zookeeper.KeeperException.Code;
import org.apache.zookeeper.ZooDefs.Ids;
import org.apache.zookeeper.ZooKeeper;
import org.apache.zookeeper.data.Stat;

/** Makes one call of ZooKeeper's library for each line of input. Its argument is the timeout. */
public final class Driver {
    private final int timeoutMs;
    private ZooKeeper zk;

    private Driver(int timeoutMs) {
        this.timeoutMs = timeoutMs;
    }

    public static void main(String[] args) throws IOException, InterruptedException {
        Driver driver = new Driver(Integer.parseInt(args[0]));
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            try {
                System.out.println(driver.call(line.split(" ")));
            } catch (KeeperException failure) {
                System.out.println(failure.getMessage());
            }
        }
    }

    private Object call(String[] words) throws IOException, InterruptedException, KeeperException {
        switch (words[0]) {
            case "mark" -> {
                return "end of reply";
            }
            case "create" -> {
                CreateMode mode = CreateMode.valueOf(words[3]);
                return zk.create(words[1], words[2].getBytes(UTF_8), Ids.OPEN_ACL_UNSAFE, mode);
            }
            case "exists" -> {
                return zk.exists(words[1], Boolean.parseBoolean(words[2])) != null;
            }
            case "getChildren" -> {
                return zk.getChildren(words[1], Boolean.parseBoolean(words[2]));
            }
            case "getData" -> {
                Stat stat = new Stat();
                byte[] data = zk.getData(words[1], Boolean.parseBoolean(words[2]), stat);
                return new String(data, UTF_8) + " " + stat.getVersion();
            }
            case "setData" -> zk.setData(words[1], words[2].getBytes(UTF_8), Integer.parseInt(words[3]));
            case "delete" -> zk.delete(words[1], -1);
            case "sync" -> sync(words[1]);
            case "connect" -> zk = new ZooKeeper(words[1], timeoutMs, e -> System.out.println("\n" + e));
            case "close" -> {
                if (zk != null) {
                    zk.close();
                }
            }
            default -> throw new IllegalArgumentException("unknown command " + words[0]);
        }
        return "ok";
    }

    private void sync(String path) throws KeeperException {
        CompletableFuture<Code> result = new CompletableFuture<>();
        zk.sync(path, (code, echo, context) -> result.complete(Code.get(code)), null);
        if (result.join() != Code.OK) {
            throw KeeperException.create(result.join(), path);
        }
    }
}
