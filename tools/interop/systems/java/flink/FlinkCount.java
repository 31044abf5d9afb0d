import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.util.ratelimit.RateLimiterStrategy;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/** Submits an endless job that counts its numbered records, and dies if count and number differ. */
final class FlinkCount {
    /** Arguments: {@code --configDir}, and the directory. */
    public static void main(String[] arguments) {
        Workload.main(() -> {
            var settings = GlobalConfiguration.loadConfiguration(arguments[1]);
            var flink = new StreamExecutionEnvironment(settings);
            var numbers = new DataGeneratorSource<>(n -> n, Long.MAX_VALUE, RateLimiterStrategy.perSecond(10), Types.LONG);
            flink.fromSource(numbers, WatermarkStrategy.noWatermarks(), "numbers")
                    .keyBy(n -> "all", Types.STRING)
                    .map(new Count())
                    .sinkTo(new DiscardingSink<>());
            flink.executeAsync("count");
        });
    }

    private static final class Count extends RichMapFunction<Long, Long> {
        private static final long serialVersionUID = 1;

        @Override
        public Long map(Long number) throws Exception {
            var count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
            Long before = count.value() == null ? 0 : count.value();
            // Ends the TaskManager, since Flink would answer an exception with a quiet restart.
            Workload.orFail(() -> Workload.checkEqual(before, number));
            count.update(before + 1);
            return number;
        }
    }
}
