import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.recipes.atomic.DistributedAtomicLong;
import org.apache.curator.framework.recipes.barriers.DistributedBarrier;
import org.apache.curator.framework.recipes.barriers.DistributedDoubleBarrier;
import org.apache.curator.framework.recipes.cache.CuratorCache;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.leader.LeaderSelector;
import org.apache.curator.framework.recipes.leader.LeaderSelectorListenerAdapter;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.framework.recipes.queue.DistributedQueue;
import org.apache.curator.framework.recipes.queue.QueueBuilder;
import org.apache.curator.framework.recipes.queue.QueueConsumer;
import org.apache.curator.framework.recipes.queue.QueueSerializer;
import org.apache.curator.framework.recipes.shared.SharedCount;
import org.apache.curator.framework.state.ConnectionState;
import org.apache.curator.framework.state.SessionConnectionStateErrorPolicy;
import org.apache.curator.retry.RetryForever;
import org.apache.curator.x.discovery.ServiceDiscovery;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.ServiceInstance;

/** Curator 5's recipes, each contended for by three sessions, beside the basics. */
final class CuratorRecipes {
    private static final int CLIENTS = CuratorBasics.CLIENTS;

    private final Workload workload;
    private final List<CuratorFramework> clients;

    /** Arguments: the hosts, and the session timeout. */
    public static void main(String[] arguments) {
        Workload.main(() -> {
            // By default a leader resigns as soon as its connection breaks.
            var policy = new SessionConnectionStateErrorPolicy();
            var basics = new CuratorBasics(CuratorBasics.builder(arguments).connectionStateErrorPolicy(policy));
            var recipes = new CuratorRecipes(basics);
            recipes.readWriteLock();
            recipes.leaderLatch();
            recipes.leaderSelector();
            recipes.barrier();
            recipes.cache();
            recipes.atomicLong();
            // Curator does not make these exact across a lost connection, so they run between faults.
            recipes.doubleBarrier();
            recipes.queue();
            recipes.sharedCount();
            recipes.discovery();
            basics.run();
        });
    }

    private CuratorRecipes(CuratorBasics basics) {
        workload = basics.workload;
        clients = basics.clients;
    }

    private void readWriteLock() {
        var room = new Room();
        workload.repeat("read-write lock", round -> Workload.together(CLIENTS, n -> {
            var lock = new InterProcessReadWriteLock(clients.get(n), "/read-write");
            if (n == round % CLIENTS) {
                CuratorBasics.holding(lock.writeLock(), room::visitAlone);
            } else {
                CuratorBasics.holding(lock.readLock(), room::visitAmongReaders);
            }
        }));
    }

    private void leaderLatch() throws Exception {
        var room = new Room();
        workload.atEachStep("leader latch, passed on", round -> Workload.together(CLIENTS, n -> {
            try (var latch = new LeaderLatch(clients.get(n), "/passed-latch")) {
                latch.start();
                latch.await();
                room.visitAlone();
            }
        }));

        List<LeaderLatch> latches = clients.stream().map(client -> new LeaderLatch(client, "/kept-latch")).toList();
        for (LeaderLatch latch : latches) {
            latch.start();
            latches.get(0).await();
        }
        workload.repeat("leader latch, kept", round -> Workload.checkEqual(
                List.of(latches.get(0)), latches.stream().filter(LeaderLatch::hasLeadership).toList()));
    }

    private void leaderSelector() {
        var room = new Room();
        workload.repeat("leader selector", round -> Workload.together(CLIENTS, n -> {
            var led = new CountDownLatch(1);
            var listener = new LeaderSelectorListenerAdapter() {
                @Override
                public void takeLeadership(CuratorFramework client) {
                    Workload.orFail(room::visitAlone);
                    led.countDown();
                }
            };
            try (var selector = new LeaderSelector(clients.get(n), "/selector", listener)) {
                selector.start();
                led.await();
                Workload.await("the leader to resign", () -> !selector.hasLeadership());
            }
        }));
    }

    private void barrier() {
        workload.repeat("barrier", round -> {
            var lifted = new AtomicBoolean();
            var waiting = new CountDownLatch(CLIENTS - 1);
            List<DistributedBarrier> barriers =
                    clients.stream().map(client -> new DistributedBarrier(client, "/barrier")).toList();
            // Each sets it, so that none reads from a member that has yet to learn of it.
            Workload.together(CLIENTS, n -> barriers.get(n).setBarrier());
            Workload.together(CLIENTS, n -> {
                if (n == 0) {
                    waiting.await();
                    // Gives the others a round trip's time to slip through.
                    clients.get(n).setData().forPath("/barrier");
                    lifted.set(true);
                    barriers.get(n).removeBarrier();
                } else {
                    waiting.countDown();
                    barriers.get(n).waitOnBarrier();
                    Workload.check(lifted.get(), "passed a barrier that stands");
                }
            });
        });
    }

    private void doubleBarrier() {
        workload.atEachStep("double barrier", round -> {
            var arrived = new AtomicInteger();
            var finished = new AtomicInteger();
            Workload.together(CLIENTS, n -> {
                var barrier = new DistributedDoubleBarrier(clients.get(n), "/double-barrier/" + round, CLIENTS);
                arrived.incrementAndGet();
                barrier.enter();
                Workload.checkEqual(CLIENTS, arrived.get());
                finished.incrementAndGet();
                barrier.leave();
                Workload.checkEqual(CLIENTS, finished.get());
            });
        });
    }

    private void queue() throws Exception {
        Set<String> taken = ConcurrentHashMap.newKeySet();
        var items = new Items(taken);
        List<DistributedQueue<String>> queues = clients.stream()
                .map(client -> QueueBuilder.builder(client, items, items, "/queue").buildQueue())
                .toList();
        for (var queue : queues) {
            queue.start();
        }
        workload.atEachStep("queue", round -> {
            Workload.together(CLIENTS * 5, n -> queues.get(n % CLIENTS).put(round + "/" + n));
            Workload.await("every item", () -> taken.size() == (round + 1) * CLIENTS * 5);
        });
    }

    private record Items(Set<String> taken) implements QueueConsumer<String>, QueueSerializer<String> {
        @Override
        public void consumeMessage(String item) {
            Workload.orFail(() -> Workload.check(taken.add(item), item + " was taken twice"));
        }

        @Override
        public void stateChanged(CuratorFramework client, ConnectionState state) {}

        @Override
        public byte[] serialize(String item) {
            return item.getBytes();
        }

        @Override
        public String deserialize(byte[] bytes) {
            return new String(bytes);
        }
    }

    private void sharedCount() throws Exception {
        List<SharedCount> counts = clients.stream().map(client -> new SharedCount(client, "/count", 0)).toList();
        for (SharedCount count : counts) {
            count.start();
        }
        workload.atEachStep("shared count", round -> Workload.together(CLIENTS, n -> {
            SharedCount count = counts.get(n);
            Workload.await("an increment", () -> {
                var seen = count.getVersionedValue();
                return count.trySetCount(seen, seen.getValue() + 1);
            });
            Workload.await("all increments", () -> count.getCount() == (round + 1) * CLIENTS);
        }));
    }

    private void atomicLong() {
        Set<Long> drawn = ConcurrentHashMap.newKeySet();
        workload.repeat("atomic long", round -> Workload.together(CLIENTS, n -> {
            var result = new DistributedAtomicLong(clients.get(n), "/long", new RetryForever(5)).increment();
            Workload.check(result.succeeded() && drawn.add(result.postValue()), "a number was drawn twice");
        }));
    }

    private void cache() {
        var cache = CuratorCache.build(clients.get(CLIENTS - 1), "/cached");
        cache.start();
        workload.repeat("cache", round -> Workload.together(CLIENTS, n -> {
            String path = "/cached/" + n + "/leaf";
            clients.get(n).create().orSetData().creatingParentsIfNeeded().forPath(path, CuratorBasics.bytes(round));
            Workload.await(path + " in the cache", () -> CuratorBasics.holds(cache.get(path).orElse(null), round));
            clients.get(n).delete().quietly().forPath(path);
            Workload.await(path + " to leave the cache", () -> cache.get(path).isEmpty());
        }));
    }

    private void discovery() throws Exception {
        List<ServiceDiscovery<Void>> registries = clients.stream()
                .map(client -> ServiceDiscoveryBuilder.builder(Void.class).client(client).basePath("/services").build())
                .toList();
        for (var registry : registries) {
            registry.start();
        }
        var known = registries.get(0).serviceCacheBuilder().name("web").build();
        known.start();
        workload.atEachStep("service discovery", round -> Workload.together(CLIENTS, n -> {
            var instance = ServiceInstance.<Void>builder().name("web").address("127.0.0.1").port(8000 + n).build();
            registries.get(n).registerService(instance);
            Workload.await("an instance to be found", () -> known.getInstances().contains(instance));
            registries.get(n).unregisterService(instance);
            Workload.await("an instance to leave", () -> !known.getInstances().contains(instance));
        }));
    }
}
