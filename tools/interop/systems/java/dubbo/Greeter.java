/** The interface that Dubbo's provider and consumer share. */
public interface Greeter {
    String greet(String name);
}
