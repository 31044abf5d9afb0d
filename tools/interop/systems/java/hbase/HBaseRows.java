import java.io.IOException;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;

/** Puts rows and gets them, and at the end gets them all again. New tables show that a master works. */
final class HBaseRows {
    private static final byte[] FAMILY = Bytes.toBytes("family");
    private static final byte[] COLUMN = Bytes.toBytes("column");

    public static void main(String[] arguments) {
        Workload.main(() -> {
            Connection hbase = ConnectionFactory.createConnection(HBaseConfiguration.create());
            Table rows = createTable(hbase, "rows");
            var written = new AtomicInteger();
            var workload = new Workload();
            workload.repeat("put and get", n -> {
                putAndGet(rows, n);
                written.incrementAndGet();
            });
            workload.atEachStep("create a table", n -> putAndGet(createTable(hbase, "table" + n), n));
            workload.run(100);
            for (int n = 0; n < written.get(); n++) {
                checkRow(rows, n);
            }
        });
    }

    private static Table createTable(Connection hbase, String name) throws IOException {
        var table = TableDescriptorBuilder.newBuilder(TableName.valueOf(name))
                .setColumnFamily(ColumnFamilyDescriptorBuilder.of(FAMILY))
                .build();
        hbase.getAdmin().createTable(table);
        return hbase.getTable(table.getTableName());
    }

    private static void putAndGet(Table table, int n) throws IOException {
        table.put(new Put(Bytes.toBytes(n)).addColumn(FAMILY, COLUMN, Bytes.toBytes("row " + n)));
        checkRow(table, n);
    }

    private static void checkRow(Table table, int n) throws IOException {
        byte[] value = table.get(new Get(Bytes.toBytes(n))).getValue(FAMILY, COLUMN);
        Workload.checkEqual("row " + n, Bytes.toString(value));
    }
}
