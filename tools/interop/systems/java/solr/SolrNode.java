import java.nio.file.Path;
import org.apache.solr.embedded.JettyConfig;
import org.apache.solr.embedded.JettySolrRunner;

/** A Solr node in Solr's own embedded Jetty, at home in the working directory. Argument: its port. */
final class SolrNode {
    public static void main(String[] arguments) throws Exception {
        var jetty = JettyConfig.builder().setPort(Integer.parseInt(arguments[0])).build();
        new JettySolrRunner(Path.of("").toAbsolutePath().toString(), jetty).start();
    }
}
