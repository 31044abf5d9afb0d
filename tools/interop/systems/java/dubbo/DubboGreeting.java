import org.apache.dubbo.config.ApplicationConfig;
import org.apache.dubbo.config.ProtocolConfig;
import org.apache.dubbo.config.ReferenceConfig;
import org.apache.dubbo.config.RegistryConfig;
import org.apache.dubbo.config.ServiceConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;
import org.apache.dubbo.rpc.cluster.ClusterInvoker;

/** A Dubbo service. Its provider and its consumer both take the registry's URL as their argument. */
public final class DubboGreeting {
    public static final class PoliteGreeter implements Greeter {
        @Override
        public String greet(String name) {
            return "Hello, " + name;
        }
    }

    static final class Provider {
        public static void main(String[] arguments) {
            var service = new ServiceConfig<Greeter>();
            service.setInterface(Greeter.class);
            service.setRef(new PoliteGreeter());
            application("provider", arguments[0])
                    .protocol(new ProtocolConfig("dubbo", 2088))
                    .service(service)
                    .start()
                    .await();
        }
    }

    /** Calls the provider at each step, and at the end must learn that it has left. */
    static final class Consumer {
        public static void main(String[] arguments) {
            Workload.main(() -> {
                var reference = new ReferenceConfig<Greeter>();
                reference.setInterface(Greeter.class);
                reference.setCheck(false);
                reference.setTimeout(60_000);
                application("consumer", arguments[0]).reference(reference).start();
                Greeter greeter = reference.get();
                Workload.await("the provider to be listed", () -> providersListed(reference) == 1);

                var workload = new Workload();
                workload.atEachStep("call", n -> Workload.checkEqual("Hello, " + n, greeter.greet("" + n)));
                workload.run(0);
                Workload.await("the provider to leave the list", () -> providersListed(reference) == 0);
            });
        }

        /** What the registry has told this consumer. A failed call would only show a broken connection. */
        @SuppressWarnings("deprecation") // Dubbo keeps this view for tests.
        private static int providersListed(ReferenceConfig<Greeter> reference) {
            return ((ClusterInvoker<?>) reference.getInvoker()).getDirectory().getAllInvokers().size();
        }
    }

    private static DubboBootstrap application(String name, String registry) {
        var application = new ApplicationConfig(name);
        application.setQosEnable(false);
        return DubboBootstrap.getInstance().application(application).registry(new RegistryConfig(registry));
    }
}
