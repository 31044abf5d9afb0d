import java.io.IOException;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.HdfsConfiguration;

/** Writes files and reads them back, and at the end reads them all again. */
final class HdfsFiles {
    public static void main(String[] arguments) {
        Workload.main(() -> {
            FileSystem hdfs = FileSystem.get(new HdfsConfiguration());
            var written = new AtomicInteger();
            var workload = new Workload();
            workload.repeat("write and read a file", n -> {
                try (var file = hdfs.create(new Path("/files/" + n))) {
                    file.writeUTF("file " + n);
                }
                checkFile(hdfs, n);
                written.incrementAndGet();
            });
            workload.run(500);
            for (int n = 0; n < written.get(); n++) {
                checkFile(hdfs, n);
            }
        });
    }

    private static void checkFile(FileSystem hdfs, int n) throws IOException {
        try (var file = hdfs.open(new Path("/files/" + n))) {
            Workload.checkEqual("file " + n, file.readUTF());
        }
    }
}
