import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.IntegerDeserializer;
import org.apache.kafka.common.serialization.IntegerSerializer;

/**
 * Produces numbered messages, and at the end must consume each once and in order.
 * New topics show that a controller works.
 */
final class KafkaMessages {
    private static final String TOPIC = "numbers";
    /** Each broker leads one, so that the death of either moves a partition. */
    private static final int PARTITIONS = 2;

    /** Argument: the brokers' addresses. */
    public static void main(String[] arguments) {
        Workload.main(() -> {
            Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0]);
            Admin admin = Admin.create(settings);
            admin.createTopics(List.of(new NewTopic(TOPIC, PARTITIONS, (short) 2))).all().get();
            var producer = new KafkaProducer<>(settings, new IntegerSerializer(), new IntegerSerializer());
            var acknowledged = new AtomicInteger();

            var workload = new Workload();
            workload.repeat("produce", n -> {
                producer.send(new ProducerRecord<>(TOPIC, n % PARTITIONS, n, n)).get();
                acknowledged.incrementAndGet();
            });
            workload.atEachStep("create a topic", n -> {
                admin.createTopics(List.of(new NewTopic("topic" + n, 1, (short) 1))).all().get();
                producer.send(new ProducerRecord<>("topic" + n, n)).get();
            });
            workload.run(20);
            for (int partition = 0; partition < PARTITIONS; partition++) {
                consume(settings, partition, acknowledged.get());
            }
        });
    }

    private static void consume(Map<String, Object> settings, int number, int produced) {
        try (var consumer = new KafkaConsumer<>(settings, new IntegerDeserializer(), new IntegerDeserializer())) {
            var partition = new TopicPartition(TOPIC, number);
            consumer.assign(List.of(partition));
            consumer.seekToBeginning(List.of(partition));
            long end = consumer.endOffsets(List.of(partition)).get(partition);
            int next = number;
            while (consumer.position(partition) < end) {
                for (var message : consumer.poll(Duration.ofSeconds(1))) {
                    Workload.checkEqual(next, message.value());
                    next += PARTITIONS;
                }
            }
            Workload.check(next >= produced, "the messages from " + next + " on are lost");
        }
    }
}
